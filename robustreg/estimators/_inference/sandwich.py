"""The covariance H⁻¹JH⁻¹ of estimates that solve Σᵢ wᵢ·slopeᵢ·xᵢ = 0.

H = Σ wᵢ·curvatureᵢ·xᵢxᵢᵀ is the derivative of that sum, and J is its variance (Huber, 1967). With
clusters, J adds up each cluster's terms before it squares them (Liang and Zeger, 1986).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from robustreg._data.design import Design
from robustreg._support.matrices import beside, dense, weighted_gram
from robustreg._support.types import Array, Matrix

_GRAM_RESOLVES = 1e-6
"""Columns are orthogonalized if their Gram matrix has eigenvalues in a smaller ratio than this."""

_SINGULAR = 1e-10
"""In orthonormal columns, H is singular if its eigenvalues are in a smaller ratio than this."""

_MAIN = 1e-3
"""A parameter is named if it has this share of the largest part in a direction."""

_BLOCK_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Sampling:
    """How the rows were drawn.

    Attributes
    ----------
    weights
        The positive weight of each row in the fit. Unless they are counts, their mean is 1.
    are_counts
        Whether a row of weight 3 is three independent observations, and not one.
    clusters
        Each row's cluster, numbered from 0, or None.
    """

    weights: Array
    are_counts: bool
    clusters: Array | None

    @property
    def copies(self) -> Array:
        """How many observations each row is."""
        return self.weights if self.are_counts else np.ones(len(self.weights))

    @property
    def n_samples(self) -> float:
        return float(self.copies.sum())

    @property
    def n_clusters(self) -> int | None:
        return None if self.clusters is None else int(self.clusters.max()) + 1

    @cached_property
    def totals(self) -> Matrix:
        """The matrix S for which the variance of Σ wᵢtᵢ is estimated by ‖S·t‖²."""
        if self.clusters is None:
            return sp.diags_array(self.weights / np.sqrt(self.copies), format="csr")
        return sp.csr_array((self.weights, (self.clusters, np.arange(len(self.weights)))))


def correction(n_samples: float, n_clusters: int | None, n_parameters: int) -> float:
    """The usual factor for small samples: HC1, or CR1 with clusters."""
    factor = n_samples / (n_samples - n_parameters)
    if n_clusters is None:
        return factor
    return factor * (n_samples - 1) / n_samples * n_clusters / (n_clusters - 1)


class SingularError(Exception):
    """H has no inverse. `parameters` are the positions of those that it leaves undetermined."""

    def __init__(self, parameters: Array) -> None:
        self.parameters = parameters


class ColumnBasis:
    """Well-conditioned columns that span the intercept and X. They are sparse if they can be.

    Attributes
    ----------
    columns
        The n × p matrix Z.
    to_parameters
        The p × p matrix T for which Z·θ is the fit with (intercept, coef) = T·θ.
    """

    def __init__(self, design: Design, fit_intercept: bool, weights: Array) -> None:
        self._weights, self._shares = weights, weights / weights.sum()
        columns, back = design.matrix() / design.units, np.diag(1 / design.units)
        self._units = design.units
        if fit_intercept:
            columns = beside([np.ones((len(weights), 1)), columns])
            shift = (design.offset - design.means) / design.units
            back = np.block([[np.ones((1, 1)), shift], [np.zeros((len(back), 1)), back]])
            self._units = np.r_[1.0, design.units]
        squares, directions = np.linalg.eigh(weighted_gram(columns, self._shares))
        if squares[0] > _GRAM_RESOLVES * squares[-1]:
            self._whitening = directions / np.sqrt(squares)
        else:
            roots = np.sqrt(self._shares)[:, None]
            orthonormal, triangle = np.linalg.qr(roots * dense(columns))
            columns, back = orthonormal / roots, solve_triangular(triangle, back.T, trans="T").T
            self._whitening = np.eye(len(back))
        self.columns = sp.csr_array(columns) if sp.issparse(columns) else columns
        self.to_parameters = back

    @property
    def size(self) -> int:
        return len(self.to_parameters)

    def hessian(self, curvature: Array, ratios: Array | None = None) -> Array:
        """H. A concomitant scale acts as one more column, of `ratios`."""
        columns = self.columns if ratios is None else beside([self.columns, ratios[:, None]])
        return weighted_gram(columns, self._weights * curvature)

    def inverse(self, hessian: Array) -> Array:
        """The first p rows of H⁻¹."""
        whitening, lift = self._whitening, np.eye(self.size)
        if len(hessian) > self.size:
            cross = hessian[-1, :-1]
            through_scale = cross / hessian[-1, -1]
            hessian = hessian[:-1, :-1] - np.outer(cross, through_scale)
            lift = np.c_[lift, -through_scale]
        values, directions = np.linalg.eigh(whitening.T @ hessian @ whitening)
        directions = whitening @ directions
        if (is_null := values <= _SINGULAR * values[-1]).any():
            raise SingularError(self._moved_by(directions[:, is_null]))
        return (directions / values) @ directions.T @ lift

    def _moved_by(self, directions: Array) -> Array:
        """The positions of the parameters that change along some columns of `directions`."""
        moves = np.linalg.norm(self.to_parameters @ directions, axis=1) * self._units
        return np.flatnonzero(moves > _MAIN * moves.max())

    def scores(self, slope: Array, scale_slope: Array | None = None) -> Matrix:
        """Each row's term of the estimating equations, unweighted."""
        scores = sp.diags_array(slope) @ self.columns
        return scores if scale_slope is None else beside([scores, -scale_slope[:, None]])

    def blocks(self) -> Iterator[tuple[slice, Matrix]]:
        """Rows in blocks that are small enough to multiply by a dense p × p matrix."""
        step = max(_BLOCK_ENTRIES // self.size, 1)
        for start in range(0, len(self._weights), step):
            yield slice(start, start + step), self.columns[start : start + step]

    def leverages(self, inverse: Array, curvature: Array) -> Array:
        """The diagonal of the hat matrix, for one unit of each row's weight."""
        inverse = inverse[:, : self.size]
        parts = [((rows @ inverse) * dense(rows)).sum(axis=1) for _, rows in self.blocks()]
        return curvature * np.concatenate(parts)

    @property
    def influence(self) -> Array:
        """Z times this is how much each row moves each parameter in least squares, up to scale."""
        influence = self._whitening @ (self.to_parameters @ self._whitening).T
        return influence / np.linalg.norm(influence, axis=0)

    def effective_sizes(self, sampling: Sampling) -> Array:
        """For each parameter, about how many independent units its estimate rests on.

        If the units add vᵢ to its variance in least squares, this is (Σvᵢ)²/Σvᵢ² (Satterthwaite,
        1946). An indicator of k rows among many gets about k.
        """
        influence, groups = self.influence, sp.csc_array(sampling.totals)
        first, second, by_cluster = 0, 0, 0
        for at, rows in self.blocks():
            if sampling.clusters is None:
                parts = (rows @ influence * (self._weights / sampling.copies)[at, None]) ** 2
                first = first + sampling.copies[at] @ parts
                second = second + sampling.copies[at] @ parts**2
            else:
                by_cluster = by_cluster + groups[:, at].power(2) @ (rows @ influence) ** 2
        if sampling.clusters is not None:
            first, second = np.sum(by_cluster, axis=0), np.sum(np.square(by_cluster), axis=0)
        return np.square(first) / second


def empirical_covariance(breads: list[Array], scores: list[Matrix], sampling: Sampling) -> Array:
    """The joint covariance of several fits. Each has a bread T·H⁻¹, and the scores of its rows."""
    totals = [sampling.totals @ each for each in scores]
    pairs = list(zip(breads, totals, strict=True))
    return np.block([[a @ dense(s.T @ t) @ b.T for b, t in pairs] for a, s in pairs])


def modelled_covariance(breads: list[Array], between: Array, meat: Array) -> Array:
    """The joint covariance if the fits' gradients have the covariance `between` ⊗ `meat`."""
    numbered = list(enumerate(breads))
    return np.block([[between[i, j] * a @ meat @ b.T for j, b in numbered] for i, a in numbered])
