"""Oracles of the sets that are built from other sets."""

from dataclasses import replace
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._support.types import Array
from robustreg.sets import Offset, set_ops
from robustreg.sets.piece import Piece
from robustreg.sets.set_ops import ScaledSet
from robustreg.verification._oracles._oracle import Oracle, Push, Pusher, oracle_for


@oracle_for.register(ScaledSet)
class ScaledOracle(Oracle):
    """A multiple of a set has the set's oracle."""

    def __init__(self, region: ScaledSet, layout: Layout, readings: Any) -> None:
        super().__init__(region, layout, readings)
        self._factor, self._inner = region.factor, oracle_for(region.region, layout, readings)
        self.is_structured = self._inner.is_structured or not region.factor
        self.is_box = self._inner.is_box
        if region.factor:
            self.is_offset, self.order = self._inner.is_offset, self._inner.order

    def against(self, coef: Array) -> Pusher:
        if not self._factor:
            return lambda u, rows: Push(0 * u, list)
        inner = self._inner.against(coef)

        def push(u: Array, rows: Layout) -> Push:
            found = inner(u, rows)
            return Push(self._factor * found.shift, lambda: _times(self._factor, found.pieces()))

        return push

    def recalled(self, coef: Array) -> list[Array]:
        return [self._factor * shift for shift in self._inner.recalled(coef)]

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        if not self._factor:
            return super().excess(pieces, rows) if pieces else 0.0
        return self._inner.excess(_times(1 / self._factor, pieces), rows)


class OffsetOracle(Oracle):
    """With all rows equal, the data is one row that has the weight of them all."""

    region: Offset
    is_structured = is_offset = True

    def __init__(self, region: Offset, layout: Layout, readings: Any) -> None:
        super().__init__(region, layout, readings)
        row = np.zeros((1, self.n_features))
        self._row = Layout(layout.features, Axis(1), row, np.array([layout.n_samples]))
        self.inner = [oracle_for(term, self._row, row) for term in set_ops.summands(region.region)]

    def against(self, coef: Array) -> Pusher:
        found = [oracle.against(coef)(np.ones(1), self._row) for oracle in self.inner]
        pieces = (piece.toarray()[0] for push in found for piece in push.pieces())
        error = sum(pieces, np.zeros(len(coef)))

        def push(u: Array, rows: Layout) -> Push:
            left = np.full(len(u), -1.0 if u.sum() < 0 else 1.0)  # These sets are symmetric.
            return Push(-left * (error @ coef), lambda: [Piece.of_features(left, error)])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        if any(
            p.relative_to is not None or p.response.any() or np.ptp(p.left, 0).any() for p in pieces
        ):
            return super().excess(pieces, rows)
        error = sum((p.left[0] @ p.right for p in pieces), np.zeros(self.n_features))
        if len(self.inner) == 1:
            return self.inner[0].excess([Piece.of_features(np.ones(1), error)], self._row)
        return set_ops.excess(self.region.region, error[None], np.zeros(1), self._row)

    def unlimited(self) -> Array:
        return np.any([oracle.unlimited() for oracle in self.inner], axis=0)


@oracle_for.register(Offset)
def _offset_oracle(region: Offset, layout: Layout, readings: Any) -> Oracle:
    """A user's own definition may depend on the number of rows, so it is searched in full."""
    oracle = OffsetOracle(region, layout, readings)
    is_known = all(inner.is_structured for inner in oracle.inner)
    return oracle if is_known else Oracle(region, layout, readings)


def _times(factor: float, pieces: list[Piece]) -> list[Piece]:
    return [replace(p, left=factor * p.left, response=factor * p.response) for p in pieces]
