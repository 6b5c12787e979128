"""A model as the dense linear program that the simplex method solves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustreg._data.span import Span
from robustreg._support.matrices import typical, weighted_gram
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._outliers import clipped_models
from robustreg.solvers.simplex._vertex import Rows

_ZERO = 1e-13
"""A coefficient with less than this share of the largest effect is a zero at a tied vertex."""


def pinball_of(model: Model) -> tuple[float, Array] | None:
    """τ and a row w, if the loss is Σ wᵢ·ρ_τ(rᵢ) with 0 < τ < 1 and finite, positive weights."""
    if model.loss.margin or (slopes := model.loss.slopes) is None:
        return None
    low, high = slopes
    if not (np.isfinite(slopes).all() and (low < 0).all() and (high > 0).all()):
        return None
    taus = high / (high - low)
    return (float(taus[0]), (high - low)[None]) if np.ptp(taus) <= 4 * EPSILON * taus[0] else None


@dataclass(frozen=True, eq=False)
class LinearProgram:
    """The unknowns are the intercept, whitened free features, and standardized penalized ones.

    Constant columns, and those of infinite weight, have no unknown and keep a coefficient of 0.

    Attributes
    ----------
    size
        The unit of y and of the unknowns.
    prices
        The ℓ1 weight of each penalized feature.
    outlying
        The size beyond which a residual is an outlier, if y has any.
    """

    model: Model
    rows: Rows
    size: float
    tau: float
    weights: Array
    free: Array
    whitening: Array
    penalized: Array
    prices: Array
    X: Array
    outlying: float | None

    @classmethod
    def of(cls, model: Model) -> "LinearProgram | None":
        """None if the free columns have no clear rank, or there is nothing to fit."""
        design, pinball = model.design, pinball_of(model)
        prices = norm_ops.l1_weights(model.penalty, model.n_features)
        assert pinball is not None and prices is not None
        free = np.flatnonzero((prices == 0) & (design.spread > 0))
        penalized = np.flatnonzero((prices > 0) & (prices < np.inf) & (design.spread > 0))
        span = Span.of(design, free, model.layout.weights) if free.size else None
        if not (free.size or penalized.size) or (span is not None and not span.has_clear_rank):
            return None
        whitening = np.zeros((0, 0)) if span is None else span.whitening
        X, ones = design.toarray(), int(model.fit_intercept)
        n_free = ones + whitening.shape[1]
        A = np.ones((n_free + len(penalized), len(X)))
        np.matmul(whitening.T, X.T[free], out=A[ones:n_free])
        np.divide(X.T[penalized], design.spread[penalized, None], out=A[n_free:])
        size, clipped = typical(np.abs(model.y)), next(clipped_models(model), None)
        outlying = None if clipped is None else float(np.abs(clipped.y).max())
        columns = free, whitening, penalized, prices[penalized]
        return cls(model, Rows.of(A, model.y / size), size, *pinball, *columns, X, outlying)

    @property
    def n_free(self) -> int:
        return len(self.rows.A) - len(self.penalized)

    @cached_property
    def grams(self) -> Array:
        """The Gram matrix of the free unknowns under the one row of `weights`."""
        return weighted_gram(self.rows.A[: self.n_free].T, self.weights[0])[None]

    def unknowns(self, point: Point | None) -> Array:
        if point is None:
            return np.zeros(len(self.rows.A))
        spread = self.model.design.spread
        free = point.coef[self.free] * spread[self.free]
        if free.size:
            free = np.linalg.lstsq(self.whitening * spread[self.free, None], free)[0]
        level = [point.level] * self.model.fit_intercept
        return np.concatenate([level, free, (point.coef * spread)[self.penalized]]) / self.size

    def points(self, xs: Array) -> tuple[Array, Array]:
        """The coefficients and the level for each row of unknowns."""
        model, ones, xs = self.model, int(self.model.fit_intercept), self.size * xs
        coefs, spread = np.zeros((len(xs), model.n_features)), model.design.spread
        coefs[:, self.free] = xs[:, ones : self.n_free] @ self.whitening.T
        coefs[:, self.penalized] = xs[:, self.n_free :] / spread[self.penalized]
        largest = np.abs(xs).max(axis=1, initial=self.size, keepdims=True)
        coefs[np.abs(coefs) * spread <= _ZERO * largest] = 0
        return coefs, xs[:, 0] if ones else np.zeros(len(xs))
