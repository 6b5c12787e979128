"""What the first pass learns: the moments of the rows, and a sample of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._data.blocks.slab import Slab
from robustreg._support.types import Array

SUMMED = 256
"""Sums over millions of rows round about this many times as much as one entry does."""

_GRAM_SUFFICES = 1e-4
"""Below this eigenvalue, a Gram matrix of unit columns has lost too many digits, and QR is used."""

_SAMPLE_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Moments:
    """The weight and the mean of some rows, and a factor R whose RᵀR is their scatter matrix.

    Merging is the tall-skinny QR of Demmel, Grigori, Hoemmen and Langou (2012), with the update of
    Chan, Golub and LeVeque (1983) for the means. A constant column stays exactly zero in R.
    """

    weight: float
    mean: Array
    factor: Array

    @classmethod
    def of(cls, rows: Array, weights: Array) -> "Moments":
        """`rows` is overwritten."""
        first, weight = rows[0].copy(), float(weights.sum())
        rows -= first
        mean = weights @ rows / weight
        rows -= mean
        rows *= np.sqrt(weights)[:, None]
        gram = rows.T @ rows
        lengths = np.sqrt(gram.diagonal())
        unit = gram / np.outer(lengths + (lengths == 0), lengths + (lengths == 0))
        np.fill_diagonal(unit, 1)
        try:
            np.linalg.cholesky(unit - _GRAM_SUFFICES * np.eye(len(unit)))
        except np.linalg.LinAlgError:
            return cls(weight, first + mean, _triangular(rows))
        return cls(weight, first + mean, np.linalg.cholesky(unit).T * lengths)

    @classmethod
    def merged(cls, parts: Sequence["Moments"]) -> "Moments":
        if len(parts) == 1:
            return parts[0]
        between = cls.of(np.array([p.mean for p in parts]), np.array([p.weight for p in parts]))
        stacked = np.vstack([between.factor, *(part.factor for part in parts)])
        return cls(between.weight, between.mean, _triangular(stacked))

    def rows(self) -> tuple[Array, Array]:
        """Deviations from the mean, and their weights, that have these moments."""
        deviations = np.sqrt(len(self.factor) / self.weight) * np.r_[self.factor, -self.factor]
        return deviations, np.full(len(deviations), self.weight / len(deviations))


@dataclass(frozen=True, eq=False)
class Survey:
    """The moments of [X, y], and the rows that drew the least of one random number each."""

    moments: Moments
    n_rows: int
    has_whole_weights: bool
    labels: dict[float, Any]
    sample: Slab
    draws: Array

    @classmethod
    def of(cls, slab: Slab) -> "Survey":
        moments = Moments.of(np.column_stack([slab.X, slab.y]), slab.weights)
        is_whole = bool((slab.weights == slab.weights.round()).all())
        return cls(moments, len(slab.y), is_whole, slab.labels, slab, slab.uniforms())

    @classmethod
    def merged(cls, parts: Sequence["Survey"]) -> "Survey":
        draws, n_columns = np.concatenate([p.draws for p in parts]), parts[0].sample.X.shape[1]
        size = min(max(_SAMPLE_ENTRIES // max(n_columns, 20), 5 * n_columns), len(draws))
        largest = np.partition(draws, size - 1)[size - 1]
        kept = [part.sample.rows(part.draws <= largest) for part in parts]
        X, y, weights = (
            np.concatenate([getattr(s, n) for s in kept]) for n in ("X", "y", "weights")
        )
        labels = {code: label for part in parts for code, label in part.labels.items()}
        return cls(
            Moments.merged([part.moments for part in parts]),
            sum(part.n_rows for part in parts),
            all(part.has_whole_weights for part in parts),
            dict(list(labels.items())[:3]),
            Slab(X, y, weights, (0, 0), {}),
            draws[draws <= largest],
        )


def _triangular(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))
