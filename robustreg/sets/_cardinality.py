"""‖δⱼ‖ ≤ radiiⱼ and Σ ‖δⱼ‖/radiiⱼ ≤ k."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, entry, formula
from robustreg._support.arguments import number, per_feature, times
from robustreg._support.types import Array, PerFeatureLike
from robustreg.norms import L1, L2, Norm, TopK
from robustreg.sets._columns import ColumnSet
from robustreg.sets._set import exceeding


class Cardinality(ColumnSet):
    """At most k features are wrong: ‖δⱼ‖ ≤ radiiⱼ and Σ ‖δⱼ‖/radiiⱼ ≤ k.

    The reach is the sum of the k largest radiiⱼ|coefⱼ|.

    Parameters
    ----------
    k : float
        How many features may be hit in full. It may be fractional.
    radii : float, array-like of shape (n_features,) or mapping
        The limit for each column.
    norm : Norm, default L2()
        What measures a column of the disturbance.
    per_sample : bool, default False
        Whether sizes are for one reading and not totals, as for `FeatureWise`.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Section III.

    Examples
    --------
    >>> Cardinality(2, 1.0).reach()([3, -1, 2])
    5.0
    """

    _source = "Xu, Caramanis and Mannor, Section III"

    def __init__(
        self, k: float, radii: PerFeatureLike, norm: Norm = L2(), *, per_sample: bool = False
    ) -> None:
        self.k = number(k, "Cardinality: k", at_least=0)
        self.radii = per_feature(radii, "Cardinality: radii")
        self._measure_by(norm, per_sample)

    def _resolve(self, features: Axis) -> Self:
        return self._with(radii=features.resolve(self.radii, "Cardinality: radii"))

    def _times(self, factor: float) -> Self:
        return self._with(radii=times(factor, self.radii))

    def _allowed(self, z: cp.Expression) -> list[cp.Constraint]:
        hit = cp.Variable(z.size, nonneg=True)
        return [z <= cp.multiply(self.radii, hit), hit <= 1, cp.sum(hit) <= min(self.k, z.size)]

    def _gauge(self, sizes: Array) -> float:
        hit = sizes / np.where(self.radii > 0, self.radii, np.inf)
        return 1 + max(exceeding(sizes, self.radii), exceeding(hit.sum(), self.k))

    @cached_property
    def _reach(self) -> Norm:
        return TopK(self.k, self.radii) if self.k else L1(0)

    def _condition(self, size: Formula) -> Formula:
        latex = r"<size>\le <c>,\ \sum_j \frac{<size>}{<c>}\le <k>"
        parts = {"size": size.grouped(), "c": entry("c", self.radii)}
        return formula("<size> ≤ <c>, Σ (<size>)/<c> ≤ <k>", latex, k=self.k, **parts)
