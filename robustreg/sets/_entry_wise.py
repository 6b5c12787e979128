"""|Δᵢⱼ| ≤ absoluteⱼ + relativeⱼ|Xᵢⱼ|."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, entry, formula, total
from robustreg._support.arguments import is_zero, per_feature, times
from robustreg._support.matrices import dense
from robustreg._support.types import Array, PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.norms import L1, Linf
from robustreg.sets._set import KnownSet, UncertaintySet, exceeding
from robustreg.sets.effects import Effect, Reach, Relative
from robustreg.sets.noise import Noise


class EntryWise(KnownSet):
    """Each reading may be wrong on its own: |Δᵢⱼ| ≤ absoluteⱼ + relativeⱼ|Xᵢⱼ|.

    Parameters
    ----------
    absolute : float, array-like of shape (n_features,) or mapping, default 0
        An error in the column's units, such as half the last digit that was recorded.
    relative : float, array-like of shape (n_features,) or mapping, default 0
        An error as a fraction of the reading, such as 0.02.

    Examples
    --------
    >>> EntryWise(absolute=0.5, relative=0.1).contains([[1.5]], X=[[10]])
    True
    """

    _source = "each entry can take its worst sign on its own"

    def __init__(self, absolute: PerFeatureLike = 0.0, relative: PerFeatureLike = 0.0) -> None:
        self.absolute = per_feature(absolute, "EntryWise: absolute")
        self.relative = per_feature(relative, "EntryWise: relative")

    def _bind(self, layout: Layout) -> UncertaintySet:
        if layout.X is None and not is_zero(self.relative):
            raise SpecificationError("EntryWise: relative errors depend on the readings. Give X.")
        return EntryWise(
            layout.features.resolve(self.absolute, "EntryWise: absolute"),
            layout.features.resolve(self.relative, "EntryWise: relative"),
        )

    def _times(self, factor: float) -> UncertaintySet:
        return EntryWise(times(factor, self.absolute), times(factor, self.relative))

    def _effects(self, layout: Layout | None) -> list[Effect]:
        fixed: list[Effect] = [Reach(norm=Linf(), reach=L1(self.absolute))]
        if is_zero(self.relative):
            return fixed
        readings = None if layout is None or layout.X is None else abs(layout.X)
        relative = Relative(norm=Linf(), fractions=self.relative, readings=readings)
        return [relative] if is_zero(self.absolute) else [*fixed, relative]

    def _noise(self, layout: Layout) -> list[Noise]:
        squares = self.absolute**2
        if layout.X is not None and not is_zero(self.relative):
            readings = abs(layout.X)
            squares = squares + self.relative * (
                2 * self.absolute * (layout.shares @ readings)
                + self.relative * (layout.shares @ readings**2)
            )
        return [Noise.independent(np.sqrt(squares), layout.features.size)]

    def _widths(self, layout: Layout) -> Array:
        shape = layout.n_rows, layout.features.size
        readings = np.zeros(shape) if layout.X is None else np.abs(dense(layout.X))
        return self.absolute + self.relative * readings

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        widths = self._widths(layout)
        return [delta <= widths, delta >= -widths, response == 0]

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        return np.inf if response.any() else exceeding(np.abs(delta), self._widths(layout))

    def _statement(self) -> Formula:
        reading = formula("|Xᵢⱼ|", r"\lvert X_{ij}\rvert").times(entry("b", self.relative))
        terms = [(self.absolute, entry("c", self.absolute)), (self.relative, reading)]
        width = total(term for values, term in terms if not is_zero(values))
        return formula("|Δᵢⱼ| ≤ <width>", r"\lvert\Delta_{ij}\rvert\le <width>", width=width)
