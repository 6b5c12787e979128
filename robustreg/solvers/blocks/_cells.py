"""Folding more tied rows than a band can hold into a few hundred cells.

A fit that passes through very many rows is optimal if each can be given a slope, between its least
and its largest, so that the gradient vanishes. Folding a cell gives its rows one slope, which is
enough if the cells follow how the slopes must vary. They do so in two ways. Bins of a score follow
the trend that a sample's slopes had. Within a bin, rows go by their largest whitened coordinate
and its sign, which leaves room to correct the sample's error in every direction.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit

from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array
from robustreg.solvers.blocks._band import Pieces

_MOST_BINS = 16

_GUESSES = 16
"""A guess is a multiple of 1 over this, since only equal ones can be folded in memory."""

_OFF_EDGE = 1e-6
"""An edge lies this far below a row's score, so that rounding cannot part equal rows."""

_UNSEEN = 1e-12
"""The variance that is assumed for standardized columns, in directions where a sample has none."""


def is_degenerate(n_tied: int, n_columns: int) -> bool:
    """Whether far more pieces tie than at an ordinary vertex, which has one for each unknown."""
    return n_tied > 2 * (1 + n_columns)


class Placed(NamedTuple):
    """For each tied piece: its cell, its guessed slope as a share of the way from the least to the
    largest, and how much a sample needs it."""

    numbers: Array
    shares: Array
    doubts: Array


@dataclass(frozen=True, eq=False)
class Cells:
    """A rule that gives a tied row its cell, and a guess at its slope.

    Attributes
    ----------
    center, whitening
        The coordinates are (X − center)·whitening.
    trend
        The score is [X, 1]·trend. Its logistic function is the guess.
    edges
        Those of the score's bins.
    """

    center: Array
    whitening: Array
    trend: Array
    edges: Array

    @classmethod
    def fitted(cls, tied: Pieces, u: Array, units: Array, most_rows: int) -> "Cells":
        """The rule for a sample of tied pieces, whose slopes in a dual vector were u.

        The cells fold into at most `most_rows` rows.
        """
        X, (low, high), size = tied.rows[:, :-1], tied.slopes.T, len(units)
        if not is_degenerate(len(tied), size):
            return cls(np.zeros(size), np.diag(1 / units), np.zeros(size + 1), np.zeros(0))
        shares = (high - low) / (high - low).sum()
        center, whitening = _whitening(X, shares, units)
        white = np.c_[(X - center) @ whitening, np.ones(len(X))]
        found = _logistic_fit(white, ((u - low) / (high - low)).clip(0, 1), shares)
        coef, scores = whitening @ found[:-1], white @ found
        # Rows that lie far along the trend keep an extreme slope, and need no finer cells.
        weights = shares * expit(scores) * expit(-scores)
        n_bins = min(most_rows // (4 * size), _MOST_BINS)
        levels = np.arange(1, n_bins) / n_bins
        edges = np.quantile(scores, levels, weights=weights, method="inverted_cdf")
        trend = np.r_[coef, found[-1] - center @ coef]
        return cls(center, whitening, trend, edges - _OFF_EDGE)

    def __len__(self) -> int:
        return 2 * len(self.center) * (len(self.edges) + 1)

    def placed(self, tied: Pieces) -> Placed:
        X = tied.rows[:, :-1]
        scores, Z = X @ self.trend[:-1] + self.trend[-1], (X - self.center) @ self.whitening
        largest, bins = np.abs(Z).argmax(axis=1), np.searchsorted(self.edges, scores)
        numbers = 2 * (bins * Z.shape[1] + largest) + (Z[np.arange(len(Z)), largest] > 0)
        leverages = np.maximum(np.einsum("ij,ij->i", Z, Z) / Z.shape[1], 1)
        shares = (_GUESSES * expit(scores)).round() / _GUESSES
        return Placed(numbers, shares, leverages / (1 + np.abs(scores)))

    def sums(self, tied: Pieces, numbers: Array) -> Array:
        """The sums of high·[X, y − kink, 1] over each cell, and then those of low·[…]."""
        at = np.r_[numbers + len(self), numbers], np.tile(np.arange(len(tied)), 2)
        members = sp.csr_array((tied.slopes.T.ravel(), at), (2 * len(self), len(tied)))
        return np.c_[members @ tied.rows, members.sum(axis=1)]


def _whitening(X: Array, shares: Array, units: Array) -> tuple[Array, Array]:
    """The mean, and the symmetric whitening, under which a rare level stays one coordinate."""
    center = shares @ X
    variances, axes = np.linalg.eigh(weighted_gram((X - center) / units, shares))
    return center, axes / np.sqrt(variances.clip(_UNSEEN)) @ axes.T / units[:, None]


def _logistic_fit(A: Array, targets: Array, shares: Array) -> Array:
    """A ridge keeps the fit no sharper than this many rows can tell."""
    ridge = (A.shape[1] / len(A)) ** 2

    def loss(x: Array) -> tuple[float, Array]:
        z = A @ x
        value = shares @ (np.logaddexp(0, z) - targets * z) + ridge * (x @ x) / 2
        return value, shares * (expit(z) - targets) @ A + ridge * x

    def hessian(x: Array) -> Array:
        p = expit(A @ x)
        return weighted_gram(A, shares * p * (1 - p)) + ridge * np.eye(len(x))

    start = np.zeros(A.shape[1])
    return minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=ridge / 10).x
