"""‖δⱼ‖ ≤ radiiⱼ for each column j."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._render.formula import Formula, entry, formula
from robustreg._support.arguments import per_feature, times
from robustreg._support.types import Array, PerFeatureLike
from robustreg.norms import L1, L2, Norm, norm_ops
from robustreg.sets._columns import ColumnSet
from robustreg.sets._set import exceeding
from robustreg.sets.noise import Noise


class FeatureWise(ColumnSet):
    """Each column of X may be wrong on its own: ‖δⱼ‖ ≤ radiiⱼ. The reach is Σ radiiⱼ|coefⱼ|.

    Parameters
    ----------
    radii : float, array-like of shape (n_features,) or mapping
        A number, one for each feature, or a mapping from column names. Zero means exact.
    norm : Norm, default L2()
        What measures a column of the disturbance.
    per_sample : bool, default False
        If True, a radius is for one reading (for ℓ2, the root-mean-square error) and not a total
        over the rows.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Theorems 1 and 3.

    Examples
    --------
    >>> FeatureWise([0.5, 2.0]).reach()
    L1([0.5, 2.0])
    >>> FeatureWise(0.5, per_sample=True).reach(n_samples=100)
    L1(5.0)
    """

    _source = "Xu, Caramanis and Mannor, Theorems 1 and 3"

    def __init__(
        self, radii: PerFeatureLike, norm: Norm = L2(), *, per_sample: bool = False
    ) -> None:
        self.radii = per_feature(radii, "FeatureWise: radii")
        self._measure_by(norm, per_sample)

    def _resolve(self, features: Axis) -> Self:
        return self._with(radii=features.resolve(self.radii, "FeatureWise: radii"))

    def _times(self, factor: float) -> Self:
        return self._with(radii=times(factor, self.radii))

    def _noise(self, layout: Layout) -> list[Noise]:
        ones = norm_ops.value(self._weighted_norm(layout), np.ones(layout.n_rows))
        return [Noise.independent(self.radii / ones, layout.features.size)]

    def _allowed(self, z: cp.Expression) -> list[cp.Constraint]:
        return [z <= self.radii]

    def _gauge(self, sizes: Array) -> float:
        return 1 + exceeding(sizes, self.radii)

    @cached_property
    def _reach(self) -> Norm:
        return L1(self.radii)

    def _condition(self, size: Formula) -> Formula:
        return formula("<size> ≤ <c>", r"<size>\le <c>", size=size, c=entry("c", self.radii))
