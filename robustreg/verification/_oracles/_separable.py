"""Oracles of the sets that limit each column, row or entry separately."""

from functools import cached_property
from typing import Any

import numpy as np

from robustreg._conic.body import Body
from robustreg._data.data import Layout
from robustreg._support.types import Array
from robustreg.norms import norm_ops
from robustreg.sets import EntryWise, ResponseNoise, RowWise, Wasserstein, set_ops
from robustreg.sets.piece import Piece
from robustreg.sets.set_ops import ColumnSet, SizeSupport, exceeding
from robustreg.verification._oracles._oracle import (
    Oracle,
    Push,
    Pusher,
    farthest,
    oracle_for,
    rank_one,
    total_response,
)


@oracle_for.register(ColumnSet)
class ColumnOracle(Oracle):
    """Given its size zⱼ, column j does most along one vector, so only z needs a conic solve."""

    region: ColumnSet
    is_structured = True

    def against(self, coef: Array) -> Pusher:
        self._refuse_unlimited(coef)
        right = np.sign(coef) * self._best_sizes(np.abs(coef))

        def push(u: Array, rows: Layout) -> Push:
            left = norm_ops.atom(set_ops.weighted_norm(self.region, rows), u)
            return Push(left * (right @ coef), lambda: [Piece.of_features(-left, right)])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        if (factors := rank_one(pieces)) is None:
            return super().excess(pieces, rows)
        left, right = factors
        length = norm_ops.value(set_ops.weighted_norm(self.region, rows), left)
        return set_ops.gauge(self.region, length * np.abs(right)) - 1

    def unlimited(self) -> Array:
        return norm_ops.pinned(self._extents, self.n_features)

    def _best_sizes(self, gains: Array) -> Array:
        # A solver's noise in a size that must be zero would not be in the set.
        gains = np.where(norm_ops.free(self._extents, self.n_features), 0, gains)
        return farthest(self._body, gains).clip(0) * (gains > 0) if gains.any() else gains

    @cached_property
    def _extents(self) -> SizeSupport:
        """It finds, from the definition, which sizes must be zero and which have no limit."""
        return SizeSupport(self.region)

    @cached_property
    def _body(self) -> Body:
        return Body(
            lambda z: [z >= 0, *set_ops.allowed(self.region, z)], self.n_features, repr(self.region)
        )


@oracle_for.register(RowWise)
class RowOracle(Oracle):
    """Given its size, every row does most along the same vector of the norm's unit ball."""

    region: RowWise
    is_structured = True

    @property
    def is_box(self) -> bool:  # type: ignore[override]
        return self.region.order == np.inf

    def against(self, coef: Array) -> Pusher:
        self._refuse_unlimited(coef)
        region, right = self.region, farthest(norm_ops.ball(self.region.norm, len(coef)), coef)
        right = np.where(norm_ops.pinned(region.norm, len(coef)), 0, right)

        def push(u: Array, rows: Layout) -> Push:
            left = set_ops.radii(region, rows) * (
                np.sign(u) if self.is_box else norm_ops.atom(set_ops.mean(region, rows), u)
            )
            return Push(left * (right @ coef), lambda: [Piece.of_features(-left, right)])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        if (factors := rank_one(pieces)) is None:
            return super().excess(pieces, rows)
        sizes = np.abs(factors[0]) * norm_ops.value(self.region.norm, factors[1])
        size = sizes if self.is_box else norm_ops.value(set_ops.mean(self.region, rows), sizes)
        return exceeding(size, set_ops.radii(self.region, rows))

    def unlimited(self) -> Array:
        return norm_ops.free(self.region.norm, self.n_features)


@oracle_for.register(Wasserstein)
class TransportOracle(RowOracle):
    """Once each part of a sample is a row of its own, the definition is that of `RowWise`."""

    def __init__(self, region: Wasserstein, layout: Layout, readings: Any) -> None:
        super().__init__(RowWise(region.radius, region.norm, region.order), layout, readings)
        self.order = region.order


@oracle_for.register(EntryWise)
class EntryOracle(Oracle):
    """Each entry goes to the end of its own interval."""

    region: EntryWise
    is_structured = is_box = True

    def against(self, coef: Array) -> Pusher:
        fixed, shares = self.region.absolute * np.sign(coef), self.region.relative * np.sign(coef)
        moved = fixed @ coef + self._magnitudes @ (shares * coef)

        def push(u: Array, rows: Layout) -> Push:
            def pieces() -> list[Piece]:
                relative = Piece.of_features(-np.sign(u), shares, rows.keep(self._magnitudes))
                return [Piece.of_features(-np.sign(u), fixed), relative]

            return Push(np.sign(u) * rows.keep(moved), pieces)

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        """A bound on each column's entries settles most members without forming Δ."""
        used = np.zeros((2, self.n_features))
        for piece in pieces:
            is_relative = piece.relative_to is not None
            has_other_scale = (
                is_relative and (piece.relative_to != rows.keep(self._magnitudes)).sum()
            )
            if has_other_scale or piece.response.any():
                return super().excess(pieces, rows)
            used[int(is_relative)] += np.abs(piece.left).max(axis=0) @ np.abs(piece.right)
        bound = max(map(exceeding, used, (self.region.absolute, self.region.relative)))
        return bound if bound <= set_ops.MEMBERSHIP else super().excess(pieces, rows)

    @cached_property
    def _magnitudes(self) -> Any:
        return abs(self.readings)


@oracle_for.register(ResponseNoise)
class ResponseOracle(Oracle):
    """y moves to the edge of its ball."""

    region: ResponseNoise
    is_structured = True

    def against(self, coef: Array) -> Pusher:
        def push(u: Array, rows: Layout) -> Push:
            moved = self.region.radius * norm_ops.atom(set_ops.weighted_norm(self.region, rows), u)
            nothing = np.zeros((len(u), 0)), np.zeros((0, len(coef)))
            return Push(moved, lambda: [Piece(*nothing, moved)])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        moves_X = any(piece.left.any() and piece.right.any() for piece in pieces)
        return set_ops.excess(self.region, np.array([moves_X]), total_response(pieces, rows), rows)
