"""Folding more tied rows than a band can hold into a few cells for each column.

A fit that passes through very many rows is optimal if each can be given a slope, between its least
and its largest, so that the gradient vanishes. A logistic regression on the slopes that a sample
needed guesses them. Folding a cell gives its rows one slope, so each row is shared between the
cells of the two knots beside its guess: the knots' own slopes then give every row its guess. At
each knot, rows go by their largest whitened coordinate and its sign, which leaves room to correct
the guesses in every direction.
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

_MOST_KNOTS = 16

_GUESSES = 16
"""An estimate's guesses are multiples of 1 over this, since only equal ones fold in memory."""

_DEFENSIVE = 0.1
"""This share of a row's doubt falls only slowly with its score, in case the trend is wrong."""

_TILT = 1e-6
"""Dependent columns have equal coordinates. This parts them, or rounding would choose the cell."""

_UNSEEN = 1e-12
"""The variance that is assumed for standardized columns, in directions where a sample has none."""

_RIDGE = 1e-4
"""Times (unknowns/rows)², it keeps the trend finite. The cells must make up for its bias."""


def is_degenerate(n_tied: int, n_columns: int) -> bool:
    """Whether far more pieces tie than at an ordinary vertex, which has one for each unknown."""
    return n_tied > 2 * (1 + n_columns)


class Placed(NamedTuple):
    """For each tied piece: its part in each cell, its guessed slope as a share of the way from the
    least to the largest, and how much a sample needs it."""

    members: sp.csr_array
    shares: Array
    doubts: Array

    def sums(self, tied: Pieces, is_folded: Array | bool = True) -> Array:
        """The sums of high·[X, y − kink, 1] over each cell, and then those of low·[…]."""
        weights = sp.vstack([self.members.T * (is_folded * ends) for ends in tied.slopes.T[::-1]])
        return weights @ np.c_[tied.rows, np.ones(len(tied))]


@dataclass(frozen=True, eq=False)
class Cells:
    """A rule that gives a tied row its cells, and a guess at its slope.

    Attributes
    ----------
    center, whitening
        The coordinates are (X − center)·whitening.
    trend
        The score is [X, 1]·trend. Its logistic function is the guess.
    knots
        Some guesses, from 0 up to 1. One is enough if there is no trend.
    """

    center: Array
    whitening: Array
    trend: Array
    knots: Array

    @classmethod
    def fitted(cls, tied: Pieces, u: Array, units: Array, most_rows: int) -> "Cells":
        """The rule for a sample of tied pieces, whose slopes in a dual vector were u.

        The cells fold into at most `most_rows` rows.
        """
        X, (low, high), n_columns = tied.rows[:, :-1], tied.slopes.T, len(units)
        if not is_degenerate(len(tied), n_columns):
            trend = np.zeros(n_columns + 1)
            return cls(np.zeros(n_columns), np.diag(1 / units), trend, np.array([0.5]))
        # The `n_columns` largest jumps are clipped, so that the cells suit the other pieces.
        jumps = (high - low).clip(max=np.sort(high - low)[-1 - n_columns])
        shares = jumps / jumps.sum()
        center, whitening = _whitening(X, shares, units)
        white = np.c_[(X - center) @ whitening, np.ones(len(X))]
        found = _logistic_fit(white, ((u - low) / (high - low)).clip(0, 1), shares)
        coef, scores = whitening @ found[:-1], white @ found
        # Rows that lie far along the trend keep an extreme slope, and need no finer cells.
        weights = shares * expit(scores) * expit(-scores)
        levels = np.linspace(0, 1, min(most_rows // (4 * n_columns), _MOST_KNOTS))[1:-1]
        inner = np.quantile(expit(scores), levels, weights=weights, method="inverted_cdf")
        trend = np.r_[coef, found[-1] - center @ coef]
        return cls(center, whitening, trend, np.unique(np.r_[0, inner, 1]))

    def placed(self, tied: Pieces) -> Placed:
        X = tied.rows[:, :-1]
        scores, Z = X @ self.trend[:-1] + self.trend[-1], (X - self.center) @ self.whitening
        guesses, leverages = expit(scores), np.maximum(np.einsum("ij,ij->i", Z, Z) / Z.shape[1], 1)
        # A score counts relative to its error, since a row of high leverage sets its own.
        sureness = np.abs(scores) / np.sqrt(leverages)
        spreads = 2 * np.sqrt(expit(sureness) * expit(-sureness))
        doubts = leverages * ((1 - _DEFENSIVE) * spreads + _DEFENSIVE / (1 + sureness))
        return Placed(self._members(Z, guesses), (_GUESSES * guesses).round() / _GUESSES, doubts)

    def _members(self, Z: Array, guesses: Array) -> sp.csr_array:
        Z = (Z + _TILT) * (1 + _TILT * np.arange(Z.shape[1]))
        rows, largest, n_knots = np.arange(len(Z)), np.abs(Z).argmax(axis=1), len(self.knots)
        places = np.interp(guesses, self.knots, np.arange(n_knots))
        first = n_knots * (2 * largest + (Z[rows, largest] > 0))
        at = np.r_[first + np.floor(places), first + np.ceil(places)].astype(int)
        parts = np.r_[1 - places % 1, places % 1]
        return sp.csr_array((parts, (np.tile(rows, 2), at)), (len(Z), 2 * Z.shape[1] * n_knots))


def _whitening(X: Array, shares: Array, units: Array) -> tuple[Array, Array]:
    """The mean, and the symmetric whitening, under which a rare level stays one coordinate."""
    center = shares @ X
    variances, axes = np.linalg.eigh(weighted_gram((X - center) / units, shares))
    return center, axes / np.sqrt(variances.clip(_UNSEEN)) @ axes.T / units[:, None]


def _logistic_fit(A: Array, targets: Array, shares: Array) -> Array:
    ridge = _RIDGE * (A.shape[1] / len(A)) ** 2

    def loss(x: Array) -> tuple[float, Array]:
        z = A @ x
        value = shares @ (np.logaddexp(0, z) - targets * z) + ridge * (x @ x) / 2
        return value, shares * (expit(z) - targets) @ A + ridge * x

    def hessian(x: Array) -> Array:
        p = expit(A @ x)
        return weighted_gram(A, shares * p * (1 - p)) + ridge * np.eye(len(x))

    start = np.zeros(A.shape[1])
    return minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=ridge / 10).x
