"""What an estimator knows of data in blocks after one pass."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.blocks import BlockData, Moments, View, Viewed, code_of
from robustreg._data.design import ROUNDING
from robustreg._data.tables import Table
from robustreg._support.types import Array
from robustreg.estimators._fitting.recipe import Recipe
from robustreg.estimators._input.folds import Split
from robustreg.estimators._input.sample import Sample


@dataclass(frozen=True, eq=False)
class BlockSample(Sample):
    """Rows in memory that stand in for `blocks`. Its size and spreads are those of all the rows.

    Under the ℓ2 and squared losses, they are a few rows for each fold that have its moments, and
    `folds` has their numbers. Otherwise they are a random sample in which each class has its true
    total weight.

    Attributes
    ----------
    codes, class_factors
        The code of each class in order, and what `class_weight` multiplies each code's weights by.
    """

    blocks: BlockData
    folds: Array | None = None
    codes: tuple[float, ...] = ()
    class_factors: dict[float, float] = field(default_factory=dict)

    @classmethod
    def summarized(cls, blocks: BlockData) -> "BlockSample":
        strata = blocks.survey.strata
        parts = [(moments.mean, *moments.rows()) for moments in strata.values()]
        rows = np.vstack([mean + deviations for mean, deviations, _ in parts])
        weights = [weights for *_, weights in parts]
        folds = np.repeat([fold for fold, _ in strata], list(map(len, weights)))
        axes = blocks.features, Axis(len(rows), None, "X", "row")
        return cls(rows[:, :-1], rows[:, -1], np.concatenate(weights), *axes, blocks, folds)

    @classmethod
    def drawn(cls, blocks: BlockData, estimator: Any) -> "BlockSample":
        """A classifier reads the drawn rows as it would any, and so sets its classes."""
        survey, slab = blocks.survey, blocks.survey.sample
        codes, weights = slab.y * blocks.margin, slab.weights.copy()
        for code in np.unique(codes):
            total = sum(part.weight for key, part in survey.strata.items() if key[1] == code)
            weights[codes == code] *= total / weights[codes == code].sum()
        axes = blocks.features, Axis(len(weights), None, "X", "row")
        if not blocks.margin:
            return cls(slab.X, slab.y, weights, *axes, blocks)
        distinct, first, positions = np.unique(codes, return_index=True, return_inverse=True)
        labels = np.array([survey.labels[code] for code in distinct])
        read = estimator._sample(Table(slab.X, *axes), labels[positions], weights)
        factors = dict(zip(distinct.tolist(), (read.counts / weights)[first].tolist(), strict=True))
        ordered = tuple(map(code_of, estimator.classes_))
        return cls(slab.X, read.y, read.weights, *axes, blocks, None, ordered, factors)

    @property
    def size(self) -> float:
        return self._moments.weight

    @property
    def is_weighted(self) -> bool:
        """Whether some row has a weight other than 0 and 1."""
        survey = self._weighted.survey
        return not survey.has_whole_weights or self.size != survey.n_rows

    def spread(self, centered: bool = True) -> Array:
        moments = self._moments
        spread, means = np.linalg.norm(moments.factor, axis=0) / self.size**0.5, moments.mean
        varying = spread * (spread > ROUNDING * np.abs(means))
        return (varying if centered else np.hypot(spread, means))[:-1]

    def take(self, rows: Array) -> Sample:
        return self.stand_in.take(rows)

    def merged(self) -> Sample:
        return self

    @property
    def stand_in(self) -> Sample:
        return Sample(self.X, self.y, self.weights, self.features, self.rows)

    @property
    def splits(self) -> list[Split]:
        """The folds of rows that are a summary."""
        folds = np.zeros(0) if self.folds is None else self.folds
        return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]

    def viewed(self, recipe: Recipe, units: Array) -> Viewed:
        """All the rows as the recipe's problem has them."""
        positive = None if recipe.positive is None else self.codes[recipe.positive]
        return Viewed(self.blocks, replace(self._weighted.view, units=units, positive=positive))

    @cached_property
    def _weighted(self) -> Viewed:
        assert self.blocks.folds is not None
        view = View(np.ones(self.features.size), self.class_factors, None, self.blocks.folds)
        return Viewed(self.blocks, view)

    @property
    def _moments(self) -> Moments:
        return self._weighted.survey.moments
