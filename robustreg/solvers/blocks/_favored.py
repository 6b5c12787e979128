"""Rows that decide a fit, although their leverages would seldom have them drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers.blocks._frame import Rows, State

_MISSED = 0.25
"""Near misses add this share to a sample."""

_TIED = 0.25
"""A row ties within this share of the scale, since the vertex is only estimated."""

_NO_LOSS = 30
"""A row with a wider margin has a loss below 1e-13."""

_ROOM = 0.5
"""The narrow margins may take this share of a sample."""

_SURE = 3
"""A row with this chance is still certain to be drawn if a sample overflows threefold."""


class Favored(Protocol):
    def chances(self, rows: Rows, size: int) -> Array:
        """What is added to each row's chance in a sample of this size."""


@dataclass(frozen=True, eq=False)
class NearMisses:
    """The rows that a `vertex` nearly fits.

    If most rows near Huber's fit tie at the vertex, these few others decide the scale.
    """

    vertex: Point
    scale: float
    total: float = 1.0

    @classmethod
    def of(cls, vertex: Point, scale: float, rows: Rows) -> "NearMisses":
        """`rows` stand for all."""
        return cls(vertex, scale, cls(vertex, scale)._masses(rows).sum() or np.inf)

    def chances(self, rows: Rows, size: int) -> Array:
        return _MISSED * size * self._masses(rows)

    def _masses(self, rows: Rows) -> Array:
        sizes = np.abs(rows.residuals(self.vertex)) / self.scale
        return rows.loss.layout.shares * (sizes > _TIED) / sizes.clip(min=1) / self.total


@dataclass(frozen=True, eq=False)
class NarrowMargins:
    """All the rows that have a logistic loss at any of some `states`, whatever their weights.

    The draws then hold the whole loss, so their minimum is a tight bound. Earlier states keep the
    rows that spoiled a step from spoiling another, as in constraint generation.
    """

    states: tuple[State, ...]

    @classmethod
    def of(cls, states: Sequence[State], rows: Rows, counts: Array, size: int) -> "NarrowMargins":
        """As many states as there is room for, the last first. Each row stands for its count."""
        kept, is_narrow = [], np.zeros(len(counts), bool)
        for state in reversed(states):
            joined = is_narrow | (rows.margins(*state) < _NO_LOSS)
            if counts @ joined < _ROOM * size:
                kept.append(state)
                is_narrow = joined
        return cls(tuple(kept))

    def chances(self, rows: Rows, size: int) -> Array:
        margins = np.reshape([rows.margins(*state) for state in self.states], (-1, len(rows.y)))
        return np.where((margins < _NO_LOSS).any(axis=0), _SURE, 0.0)
