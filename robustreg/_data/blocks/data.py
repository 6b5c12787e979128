"""X, y and the weights in blocks, with what one pass has learned of them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.blocks.slab import Slab, slabs
from robustreg._data.blocks.sources import Distributed, Mapped, Source
from robustreg._data.blocks.survey import SUMMED, Folds, Survey
from robustreg._data.data import Data, Layout
from robustreg._data.design import ROUNDING, Design, design_of
from robustreg._data.labels import check_two
from robustreg._data.tables import Table, check_not_vanishing, is_lazy
from robustreg._support.limits import Limit
from robustreg._support.types import Array
from robustreg.errors import SolverError, SpecificationError

T = TypeVar("T")

COLUMNS = Limit(5_000, "columns in blocks", "Select fewer columns, or load the data into memory")

_SMALL_MAP = 4_000_000
"""A memory map of up to this many entries is simply copied."""

_SLABS_HELD = 8


def is_blocked(X: Any) -> bool:
    return is_lazy(X) or (isinstance(X, np.memmap) and X.ndim == 2 and X.size > _SMALL_MAP)


@dataclass(frozen=True, eq=False)
class PartLayout(Layout):
    """Some rows that are, or stand for, a part of the data. n is that of the whole."""

    total: float = 0.0
    is_whole: bool = True
    sample: Layout | None = None
    is_summary = True

    @property
    def as_given(self) -> Layout:
        return self.sample or self

    @cached_property
    def n_samples(self) -> float:
        return self.total

    @cached_property
    def has_whole_weights(self) -> bool:
        return self.is_whole


class BlockData:
    """The user's collections. Nothing is read until `survey` is asked for.

    Under a `margin` loss y holds two labels, which a pass sees as ±1. With `folds`, the survey is
    made by fold and class, there may be more classes, and a pass sees their codes.
    """

    def __init__(
        self, X: Any, y: Any, weights: Any, margin: bool, folds: Folds | None = None
    ) -> None:
        if y is None:
            raise SpecificationError("y is None. Give a response for each row of X.")
        if X.ndim != 2:
            raise SpecificationError(f"X has {X.ndim} dimensions. Give a table of two.")
        if np.isnan(X.shape[1]):
            raise SpecificationError(
                "X has an unknown number of columns. Call X.compute_chunk_sizes() first."
            )
        names = tuple(X.columns) if hasattr(X, "columns") else None
        self.features = Axis(int(X.shape[1]), names, "X")
        if not self.features.size:
            raise SpecificationError("X has no columns. Give some.")
        COLUMNS.check(self.features.size, "X")
        self.X, self.y, self.weights, self.margin, self.folds = X, y, weights, margin, folds

    @cached_property
    def _source(self) -> Source:
        return (Distributed if is_lazy(self.X) else Mapped)(self.X, self.y, self.weights)

    @cached_property
    def _first_pass(self) -> tuple[int, Survey]:
        work = partial(if_counted, partial(Survey.of, self.folds))
        checksum, survey = self._run(work, Survey.merged, np.inf, None)
        if survey is None:
            raise SpecificationError("X has no rows with a weight. Give some.")
        moments, sample = survey.moments, survey.sample
        # Squares that vanish leave no trace in the factor, but do in the mean or the sample.
        seen = np.vstack([moments.factor, moments.mean, np.c_[sample.X, sample.y]])
        check_not_vanishing(seen[:, :-1], "X", self.features)
        check_not_vanishing(seen[:, -1:], "y", None)
        if self.margin and self.folds is None:
            check_two(np.array(sorted(survey.labels.values())))
        return checksum, survey

    @property
    def survey(self) -> Survey:
        return self._first_pass[1]

    @property
    def classes(self) -> Array | None:
        return np.array(sorted(self.survey.labels.values())) if self.margin else None

    @property
    def sample(self) -> Slab:
        return _signed(self.survey.sample, self._positive)

    def run(
        self,
        work: Callable[[Slab], T],
        merge: Callable[[Sequence[T]], T],
        deadline: float = np.inf,
        *,
        every_row: bool = False,
    ) -> T:
        """One pass: `work` on each slab of the rows that have a weight, merged in their order."""
        chosen = work if every_row else partial(if_counted, work)
        checksum, found = self._run(chosen, merge, deadline, self._positive)
        if checksum != self._first_pass[0]:
            raise SolverError(
                "The data changed between two passes over it, so nothing can be certified. Give "
                "data that reads the same, in the same order, every time: write it to files, or "
                "persist it."
            )
        return found

    def check_unchanged(self) -> None:
        """One pass, for its checksum alone."""
        self.run(lambda slab: 0, lambda parts: 0)

    @cached_property
    def summary(self) -> Data:
        """A few weighted rows with the data's first and second moments, to bind declarations to."""
        survey = self.survey
        deviations, weights = survey.moments.rows()
        rows, axis = survey.moments.mean + deviations, Axis(len(weights), None, "X", "row")
        labels = np.resize([-1.0, 1.0], len(rows)) if self.margin else None
        X, y = rows[:, :-1], rows[:, -1] if labels is None else labels
        whole = survey.moments.weight, survey.has_whole_weights
        slab = self.sample
        signs = slab.y if self.margin else None
        sample = Layout(self.features, Axis(len(slab.y)), slab.X, slab.weights, None, signs)
        layout = PartLayout(self.features, axis, X, weights, None, labels, *whole, sample)
        return Data(Table(X, self.features, axis), y, weights, layout, self.classes)

    def centered_summary(self, *, on_medians: bool = False) -> tuple[Design, Array, float]:
        """`summary` as a centred design and y, and y's mean. No mean is added and taken off.

        With `on_medians`, the design's `means` are the sample's medians, by which passes centre the
        rows. Its own rows then have the data's covariances, but give no predictions.
        """
        moments = self.survey.moments
        deviations, weights = moments.rows()
        varies = np.sqrt(weights @ deviations**2 / moments.weight) > ROUNDING * np.abs(moments.mean)
        X, means = (deviations * varies)[:, :-1], moments.mean[:-1]
        if on_medians:
            means = np.where(varies[:-1], np.median(self.sample.X, axis=0), means)
        design = design_of(X, weights, True, rounded_at=self.rounded_at, shift=means)
        return design, deviations[:, -1], float(moments.mean[-1])

    @cached_property
    def rounded_at(self) -> Array:
        """For each column, the size whose rounding error a sum over the rows has."""
        moments = self.survey.moments
        spread = np.linalg.norm(moments.factor, axis=0) / np.sqrt(moments.weight)
        return np.hypot(SUMMED * spread, moments.mean)[:-1]

    @property
    def _positive(self) -> float | None:
        """The code of the later class."""
        labels = self.survey.labels
        return max(labels, key=labels.__getitem__) if labels and self.folds is None else None

    def _run(
        self, work: Any, merge: Any, deadline: float, positive: float | None
    ) -> tuple[int, Any]:
        merge = partial(_merged, merge)
        return self._source.run(
            partial(_on_block, work, merge, self.features, self.margin, positive), merge, deadline
        )


def _on_block(
    work: Any,
    merge: Any,
    features: Axis,
    margin: bool,
    positive: float | None,
    *block_and_deadline: Any,
) -> tuple[int, Any]:
    place, X, y, weights, deadline = block_and_deadline
    found: list[tuple[int, Any]] = []
    for slab in slabs(place, X, y, weights, features, margin):
        if time.monotonic() > deadline:
            raise TimeoutError
        found = found if len(found) < _SLABS_HELD else [merge(found)]
        found.append((slab.checksum(), work(_signed(slab, positive))))
    return merge(found)


def _merged(merge: Any, parts: Sequence[tuple[int, Any]]) -> tuple[int, Any]:
    """Checksums add. A part with no rows has None."""
    values = [value for _, value in parts if value is not None]
    return sum(checksum for checksum, _ in parts), merge(values) if values else None


def if_counted(work: Callable[[Slab], T], slab: Slab) -> T | None:
    return work(slab.counted()) if slab.weights.any() else None


def _signed(slab: Slab, positive: float | None) -> Slab:
    return slab if positive is None else replace(slab, y=np.where(slab.y == positive, 1.0, -1.0))
