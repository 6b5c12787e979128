"""y itself moves by a vector e with ‖e‖ ≤ radius."""

from __future__ import annotations

from typing import Self

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import number
from robustreg._support.types import Array
from robustreg.norms import L2, Norm, norm_ops
from robustreg.sets._columns import MeasuredSet
from robustreg.sets._set import UncertaintySet, exceeding
from robustreg.sets.effects import Effect, Response
from robustreg.sets.noise import Noise


class ResponseNoise(MeasuredSet):
    """y may be wrong: it moves by a vector e with ‖e‖ ≤ radius.

    Parameters
    ----------
    radius : float
        How far y may move.
    norm : Norm, default L2()
        What measures e.
    per_sample : bool, default False
        Whether sizes are for one reading and not totals, as for `FeatureWise`.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Corollary 3.

    Examples
    --------
    >>> ResponseNoise(5).contains([[0], [0]], response=[3, 4])
    True
    """

    _source = "Xu, Caramanis and Mannor, Corollary 3"
    _moves_response = True

    def __init__(self, radius: float, norm: Norm = L2(), *, per_sample: bool = False) -> None:
        self.radius = number(radius, "ResponseNoise: radius", at_least=0)
        self._measure_by(norm, per_sample)

    def _bind(self, layout: Layout) -> UncertaintySet:
        self._row_norm(layout)
        return self._totals(layout.n_samples)

    def _times(self, factor: float) -> Self:
        return self._with(radius=factor * self.radius)

    def _effects(self, layout: Layout | None) -> list[Effect]:
        return [
            Response(norm=self._row_norm(layout), radius=self.radius, per_sample=self.per_sample)
        ]

    def _noise(self, layout: Layout) -> list[Noise]:
        return []

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        size, definitions = norm_ops.form(self._weighted_norm(layout), response)
        return [size <= self.radius, *definitions, delta == 0]

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        if delta.any():
            return np.inf
        return exceeding(norm_ops.value(self._weighted_norm(layout), response), self.radius)

    def _statement(self) -> Formula:
        size = self._size_formula(formula("e"))
        return formula("<size> ≤ <radius>", r"<size>\le <radius>", size=size, radius=self.radius)
