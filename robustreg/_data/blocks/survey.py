"""What the first pass learns: the moments of the rows, and a sample of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from robustreg._data.blocks.slab import Slab
from robustreg._support.types import EPSILON, Array

SUMMED = 256
"""Sums over millions of rows round about this many times as much as one entry does."""

_GRAM_SUFFICES = 1e-4
"""Below this eigenvalue, a Gram matrix of unit columns has lost too many digits, and QR is used."""

_TINY = np.finfo(float).tiny

_SAMPLE_ENTRIES, _FEWEST_ROWS = 1_000_000, 5
"""A sample has at least this many entries, and this many rows for each column."""

_LARGE_ENTRIES, _ENOUGH_ROWS = 8_000_000, 20
"""It has this many rows for each column, as far as these entries allow."""

OUTLYING = 4
"""Rows with over this many times the mean leverage are drawn more often. They make up at most
about the reciprocal of it in the sample."""

SKETCHED, _RIDGE = 8, 1e-9
"""A sketch has this many columns. The ridge lets unit columns be dependent."""


@dataclass(frozen=True, eq=False)
class Moments:
    """The weight and the mean of some rows, and a factor R whose RᵀR is their scatter matrix.

    Merging is the tall-skinny QR of Demmel, Grigori, Hoemmen and Langou (2012), with the update of
    Chan, Golub and LeVeque (1983) for the means. A constant column stays exactly zero in R.

    `remainder` is what rounding took from the mean. Without it, columns with large offsets would
    lose their exact dependences in a merge.
    """

    weight: float
    mean: Array
    factor: Array
    remainder: Array | float = 0.0

    @classmethod
    def of(cls, rows: Array, weights: Array) -> "Moments":
        """`rows` is overwritten."""
        first, weight = rows[0].copy(), float(weights.sum())
        rows -= first
        mean = weights @ rows / weight
        rows -= mean
        if (weights != 1).any():
            rows *= np.sqrt(weights)[:, None]
        gram = rows.T @ rows
        lengths = np.sqrt(gram.diagonal())
        unit = gram / np.outer(lengths + (lengths == 0), lengths + (lengths == 0))
        np.fill_diagonal(unit, 1)
        try:
            np.linalg.cholesky(unit - _GRAM_SUFFICES * np.eye(len(unit)))
        except np.linalg.LinAlgError:
            return cls(weight, mean, _triangular(rows))._moved(first)
        return cls(weight, mean, np.linalg.cholesky(unit).T * lengths)._moved(first)

    @classmethod
    def merged(cls, parts: Sequence["Moments"]) -> "Moments":
        if len(parts) == 1:
            return parts[0]
        means = np.array([part.mean - parts[0].mean + part.remainder for part in parts])
        between = cls.of(means, np.array([part.weight for part in parts]))
        stacked = np.vstack([between.factor, *(part.factor for part in parts)])
        return cls(between.weight, between.mean, _triangular(stacked))._moved(parts[0].mean)

    def _moved(self, offset: Array) -> "Moments":
        mean = offset + self.mean
        return replace(self, mean=mean, remainder=offset - mean + self.mean)

    def scaled(self, weight: float, units: Array) -> "Moments":
        """The moments if the weights are multiplied by `weight`, and the columns divided."""
        factor = weight**0.5 * self.factor / units
        return Moments(weight * self.weight, self.mean / units, factor, self.remainder / units)

    def leverages(self, slab: Slab) -> Array:
        """About those of some of the rows, over the number of unknowns.

        They are exact for uncorrelated columns, such as rare levels nearly are. A sketch finds the
        rows that break a relation between columns (Drineas and others, 2012).
        """
        inverses, sketch = self._inverses
        deviations = np.subtract(slab.X, self.mean[:-1], out=slab.pool.empty_like(slab.X))
        sketched = deviations @ sketch
        deviations *= deviations
        squares = np.maximum(deviations @ inverses, np.einsum("ij,ij->i", sketched, sketched))
        return slab.weights * (1 / self.weight + squares) / (1 + len(inverses))

    @cached_property
    def _inverses(self) -> tuple[Array, Array]:
        """1 over X's scatters, and a few random columns S whose SSᵀ is on average the inverse."""
        scatters = np.square(self.factor[:, :-1]).sum(axis=0)
        inverses = np.divide(1, scatters, out=np.zeros(len(scatters)), where=scatters > _TINY)
        unit = self.factor[:, :-1] * np.sqrt(inverses)
        lower = np.linalg.cholesky(unit.T @ unit + _RIDGE * np.eye(len(inverses)))
        normals = np.random.default_rng(0).normal(size=(len(inverses), SKETCHED))
        sketch = solve_triangular(lower, normals, trans="T", lower=True)
        return inverses, sketch * np.sqrt(inverses / SKETCHED)[:, None]

    def rows(self) -> tuple[Array, Array]:
        """Deviations from the mean, and their weights, that have these moments."""
        deviations = np.sqrt(len(self.factor) / self.weight) * np.r_[self.factor, -self.factor]
        return deviations, np.full(len(deviations), self.weight / len(deviations))


@dataclass(frozen=True)
class Folds:
    """Each row falls into one of `size` folds, at random and in the same way in every pass."""

    size: int = 1
    seed: int = 0

    def of(self, slab: Slab) -> Array:
        return (self.size * slab.uniforms(1 + self.seed)).astype(int)  # Seed 0 draws the sample.


@dataclass(frozen=True, eq=False)
class Drawn:
    """A priority sample (Duffield, Lund and Thorup, 2007), which has a row of every class.

    It favours rows of high leverage or weight, so that it has the rare levels of a factor. Each row
    has a uniform number in `draws`, and is here because that was below its entry of `chances`.
    """

    rows: Slab
    draws: Array
    chances: Array

    @classmethod
    def of(cls, slab: Slab) -> "Drawn":
        return cls(slab, slab.uniforms(), np.ones(len(slab.y)))

    @cached_property
    def weighted(self) -> Slab:
        """The rows, of which the favoured ones weigh less."""
        shares = self.chances.min(initial=1.0) / self.chances
        return replace(self.rows, weights=self.rows.weights * shares)

    @classmethod
    def merged(
        cls,
        parts: Sequence["Drawn"],
        moments: Moments,
        n_rows: int,
        classes: Collection[float],
        size: int,
    ) -> "Drawn":
        """The moments are those of all the `n_rows` rows that the parts were drawn from."""
        draws = np.concatenate([part.draws for part in parts])
        chances = np.concatenate([part.chances for part in parts])
        if size < len(draws):
            leverages = np.concatenate([moments.leverages(part.rows) for part in parts])
            favours = np.maximum(n_rows * leverages / OUTLYING, 1)
            chances = np.minimum(chances, favours * np.partition(draws / favours, size)[size])
        # The row that sets the threshold is left out, however the product above was rounded.
        is_kept = draws < chances * (1 - 4 * EPSILON * (chances < 1))
        codes = np.concatenate([part.rows.y for part in parts])
        for code in set(classes) & set(np.unique(codes) if classes else ()):
            is_kept[np.where(codes == code, draws, np.inf).argmin()] = True
        chosen = np.split(is_kept, np.cumsum([len(part.draws) for part in parts[:-1]], dtype=int))
        kept = [part.rows.rows(rows) for part, rows in zip(parts, chosen, strict=True)]
        X, y, weights = (
            np.concatenate([getattr(s, n) for s in kept]) for n in ("X", "y", "weights")
        )
        return cls(Slab(X, y, weights, (0, 0), {}), draws[is_kept], chances[is_kept])


@dataclass(frozen=True, eq=False)
class Survey:
    """The moments of [X, y], and a sample of the rows.

    `strata` has the moments of each fold and class, by the fold's number and the class's code.
    """

    strata: dict[tuple[int, float], Moments]
    n_rows: int
    has_whole_weights: bool
    labels: dict[float, Any]
    drawn: Drawn

    @property
    def sample(self) -> Slab:
        return self.drawn.weighted

    @cached_property
    def moments(self) -> Moments:
        return Moments.merged(list(self.strata.values()))

    @classmethod
    def of(cls, folds: Folds | None, slab: Slab) -> "Survey":
        """Without `folds`, all the rows are one stratum."""
        strata, (n_rows, n_columns) = _strata(folds, slab), slab.X.shape
        # The second size is enough for a row that is alone in its level to be certain of its place.
        size = max(round(slab.share * _sample_size(n_columns)), 2 * OUTLYING * (1 + n_columns))
        moments = Moments.merged(list(strata.values()))
        drawn = Drawn.merged([Drawn.of(slab)], moments, n_rows, slab.labels, size)
        is_whole = bool((slab.weights == slab.weights.round()).all())
        return cls(strata, n_rows, is_whole, slab.labels, drawn)

    @classmethod
    def merged(cls, parts: Sequence["Survey"]) -> "Survey":
        keys = sorted({key for part in parts for key in part.strata})
        strata = {k: Moments.merged([p.strata[k] for p in parts if k in p.strata]) for k in keys}
        n_rows, moments = sum(part.n_rows for part in parts), Moments.merged(list(strata.values()))
        labels = {code: label for part in parts for code, label in part.labels.items()}
        size = _sample_size(len(moments.mean) - 1)
        return cls(
            strata,
            n_rows,
            all(part.has_whole_weights for part in parts),
            labels,
            Drawn.merged([part.drawn for part in parts], moments, n_rows, labels, size),
        )


def _sample_size(n_columns: int) -> int:
    enough = min(_ENOUGH_ROWS * n_columns, _LARGE_ENTRIES // n_columns)
    return max(_SAMPLE_ENTRIES // max(n_columns, 20), enough, _FEWEST_ROWS * n_columns)


def _strata(folds: Folds | None, slab: Slab) -> dict[tuple[int, float], Moments]:
    rows = slab.pool.empty_like(slab.X, extra_columns=1)
    rows[:, :-1], rows[:, -1] = slab.X, slab.y
    if folds is None:
        return {(0, 0.0): Moments.of(rows, slab.weights)}
    numbers, codes = folds.of(slab), slab.y * bool(slab.labels)
    return {
        key: Moments.of(rows[chosen], slab.weights[chosen])
        for key in product(range(folds.size), slab.labels or [0.0])
        if (chosen := (numbers == key[0]) & (codes == key[1])).any()
    }


def _triangular(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))
