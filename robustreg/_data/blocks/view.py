"""The same blocks with other weights, units or classes, which take no first pass of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from robustreg._data.blocks.data import BlockData, if_counted
from robustreg._data.blocks.slab import Slab
from robustreg._data.blocks.survey import Drawn, Folds, Survey
from robustreg._support.types import Array

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class View:
    """A change to each slab of data that was surveyed by fold and class.

    Attributes
    ----------
    units
        What the columns are divided by.
    class_factors, fold_factors
        What the weights are multiplied by, for each class's code and for each of the `folds`.
    positive
        The code of the class that becomes +1, while the rest become −1.
    """

    units: Array
    class_factors: dict[float, float] = field(default_factory=dict)
    positive: float | None = None
    folds: Folds = field(default_factory=Folds)
    fold_factors: Array | None = None

    def __call__(self, slab: Slab) -> Slab:
        """The changed rows that still have a weight. There may be none."""
        weights = slab.weights.copy()
        if self.fold_factors is not None:
            weights *= self.fold_factors[self.folds.of(slab)]
        for code, factor in self.class_factors.items():
            weights[slab.y == code] *= factor
        y = slab.y if self.positive is None else np.where(slab.y == self.positive, 1.0, -1.0)
        kept = replace(slab, y=y, weights=weights).counted()
        return kept if (self.units == 1).all() else replace(kept, X=kept.X / self.units)

    def applied(self, work: Callable[[Slab], T], slab: Slab) -> T | None:
        return if_counted(work, slab.seen_by(self))


class Viewed(BlockData):
    """`whole` through a view that keeps all the folds."""

    def __init__(self, whole: BlockData, view: View) -> None:
        super().__init__(whole.X, whole.y, whole.weights, whole.margin, whole.folds)
        self.whole, self.view = whole, view

    @cached_property
    def survey(self) -> Survey:
        survey, view, units = self.whole.survey, self.view, np.r_[self.view.units, 1]
        strata = {
            key: moments.scaled(factor, units)
            for key, moments in survey.strata.items()
            if (factor := view.class_factors.get(key[1], 1.0))
        }
        is_whole = survey.has_whole_weights and all(f % 1 == 0 for f in view.class_factors.values())
        labels = {-1.0: -1.0, 1.0: 1.0} if self.margin else {}
        return Survey(strata, survey.n_rows, is_whole, labels, Drawn.of(view(survey.sample)))

    def run(
        self,
        work: Callable[[Slab], T],
        merge: Callable[[Sequence[T]], T],
        deadline: float = np.inf,
        *,
        every_row: bool = False,
    ) -> T:
        assert not every_row, "A view leaves out the rows of weight zero."
        viewed: Callable[[Slab], Any] = partial(self.view.applied, work)
        return self.whole.run(viewed, merge, deadline)
