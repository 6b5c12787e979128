"""The order-mean of the rows' sizes ‖Δᵢ‖ is at most radius."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._render.formula import Formula, entry, formula
from robustreg._support.arguments import PerFeature, instance, number, per_feature, times
from robustreg._support.types import Array, PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.norms import L2, Lp, Norm, norm_ops
from robustreg.norms.norm_ops import weighted
from robustreg.sets._set import KnownSet, UncertaintySet, exceeding
from robustreg.sets.effects import Effect, Reach, sample_factor
from robustreg.sets.noise import Noise, spread_evenly


class RowWise(KnownSet):
    """Each sample may be wrong on its own: the `order`-mean of the sizes ‖Δᵢ‖ is at most radius.

    With the default order, every row's size is at most radius, and each residual can move by
    radius times the dual of `norm` at the coefficients.

    Parameters
    ----------
    radius : float, array-like of shape (n_samples,) or mapping
        A number, or with `order=inf` one for each row.
    norm : Norm, default L2()
        What measures a row of the disturbance.
    order : float, default inf
        1 limits the mean size, 2 the root-mean-square size, and infinity the largest.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Section III.

    Examples
    --------
    >>> RowWise(0.1).reach()
    0.1 * L2()
    """

    _source = "Xu, Caramanis and Mannor, Section III"

    def __init__(self, radius: PerFeatureLike, norm: Norm = L2(), order: float = np.inf) -> None:
        self.radius = per_feature(radius, "RowWise: radius")
        self.norm = instance(norm, Norm, "RowWise: norm", "a norm such as L2()")
        self.order = number(order, "RowWise: order", at_least=1, infinite=True)
        if self._is_by_row and self.order != np.inf:
            raise SpecificationError(
                f"RowWise: radius differs by row, but order is {order}. "
                "Give a single radius, or leave order at infinity."
            )

    @property
    def _is_by_row(self) -> bool:
        return not isinstance(self.radius, float)

    def _bind(self, layout: Layout) -> UncertaintySet:
        radius = layout.rows.resolve(self.radius, "RowWise: radius")
        return self._with(radius=radius, norm=norm_ops.bind(self.norm, layout.features))

    def _times(self, factor: float) -> UncertaintySet:
        return self._with(radius=times(factor, self.radius)) if factor else super()._times(factor)

    def _radii(self, layout: Layout | None) -> PerFeature:
        return layout.keep(self.radius) if layout and self._is_by_row else self.radius

    def _effects(self, layout: Layout | None) -> list[Effect]:
        ball, reach, radii = Lp(self.order), self.norm.dual(), self._radii(layout)
        if layout is None:
            if self._is_by_row:
                return [Reach(norm=ball, reach=reach, profile=radii)]
            return [Reach(norm=ball, reach=norm_ops.times(reach, radii), per_sample=True)]
        reach = norm_ops.bind(reach, Axis(layout.features.size))
        if not np.all(radii) and norm_ops.pinned(reach, layout.features.size).any():
            raise SpecificationError(
                f"RowWise: radius is 0 while norm, {self.norm!r}, leaves features unlimited. "
                "Give a positive radius, or leave those features out."
            )
        if np.ptp(radii) > 0:
            return [Reach(norm=ball, reach=reach, profile=radii)]
        radius = float(np.max(radii)) * sample_factor(ball, layout.n_samples)
        return [Reach(norm=ball, reach=norm_ops.times(reach, radius))]

    def _noise(self, layout: Layout) -> list[Noise] | None:
        radius = np.sqrt(np.sum(layout.shares * self._radii(layout) ** 2))
        return spread_evenly(radius, self.norm, layout.features.size)

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        sizes, constraints = cp.Variable(layout.n_rows), [response == 0]
        for row in range(layout.n_rows):
            size, definitions = norm_ops.form(self.norm, delta[row])
            constraints += [size <= sizes[row], *definitions]
        if self.order == np.inf:
            return [*constraints, sizes <= self._radii(layout)]
        return [*constraints, norm_ops.form(self._mean(layout), sizes)[0] <= self.radius]

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        sizes = np.array([*map(self.norm._value, delta)])
        size = sizes if self.order == np.inf else norm_ops.value(self._mean(layout), sizes)
        return np.inf if response.any() else exceeding(size, self._radii(layout))

    def _mean(self, layout: Layout) -> Norm:
        return weighted(Lp(self.order), layout.shares)

    def _statement(self) -> Formula:
        size = norm_ops.formula(self.norm, formula("Δᵢ", r"\Delta_i"))
        radius = entry("ε", self.radius, "i")
        if self.order != np.inf:
            latex = r"\bigl(\operatorname{mean}_i {<size>}^{<q>}\bigr)^{1/<q>}"
            size = formula("(meanᵢ <size>^<q>)^(1/<q>)", latex, size=size.grouped(), q=self.order)
        return formula("<size> ≤ <radius>", r"<size>\le <radius>", size=size, radius=radius)
