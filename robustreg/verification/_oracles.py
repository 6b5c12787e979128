"""Linear optimization over a set, from its definition and never from its reach.

An oracle maximizes uᵀ(e − Δ·coef) over the set's disturbances Δ of X and e of y. In general that
is a conic solve with a variable for each entry of Δ. The library's own definitions limit each
column, row or entry separately, and then so can the search.

Rows are given by a `Layout` whose `kept` may name a weighted row twice.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Any

import numpy as np

from robustreg._conic.body import Body
from robustreg._data.data import Layout
from robustreg._support.limits import Limit
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.sets import EntryWise, ResponseNoise, RowWise, UncertaintySet, set_ops
from robustreg.sets.effects import Piece
from robustreg.sets.set_ops import ColumnSet, ScaledSet, SizeSupport, exceeding

SEARCHED_ENTRIES = Limit(
    2_000, "variables (rows × columns) in each of many conic solves", "Verify on fewer rows"
)
SEMIDEFINITE_ORDER = Limit(
    64, "rows in a semidefinite constraint of each of many conic solves", "Verify on fewer rows"
)
TESTED_ENTRIES = Limit(20_000_000, "entries in a dense array", "Verify on fewer rows")


class Unlimited(Exception):
    """The set can move the residuals without limit."""


@dataclass(frozen=True, eq=False)
class Push:
    """How a member of the set moves the residuals. The member is built only if it is wanted."""

    shift: Array
    pieces: Callable[[], list[Piece]]


Pusher = Callable[[Array, Layout], Push]


class Oracle:
    """The oracle of any set, by conic solves over its definition."""

    is_structured = False
    """Whether a push costs next to nothing."""

    is_box = False
    """Whether each row is disturbed regardless of the others."""

    def __init__(self, region: Any, layout: Layout, readings: Any) -> None:
        self.region, self.layout, self.readings = region, layout, readings
        self.n_features = layout.features.size

    def against(self, coef: Array) -> Pusher:
        """The function that gives the best push for each u."""
        n, body, known = self.layout.n_rows, self._body, {}

        def push(u: Array, rows: Layout) -> Push:
            if (key := u.tobytes()) not in known:
                known[key] = _farthest(body, np.r_[-np.outer(u, coef).ravel(), 0 * u])
            piece = Piece(known[key][:-n].reshape(n, -1), np.eye(len(coef)), np.zeros(n))
            return Push(piece.shift(coef), lambda: [piece])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        """By what fraction the sum of `pieces` exceeds the definition."""
        TESTED_ENTRIES.check(rows.n_rows * self.n_features, f"Membership of {self.region!r}")
        delta = sum((p.toarray() for p in pieces), np.zeros((rows.n_rows, self.n_features)))
        return set_ops.excess(
            self.region, delta, _response(pieces, rows), self._with_readings(rows)
        )

    def unlimited(self) -> Array:
        """A mask of the features whose error is known to have no limit."""
        return np.zeros(self.n_features, bool)

    def _refuse_unlimited(self, coef: Array) -> None:
        """A solver would overlook a tiny coefficient, but any is enough for unlimited harm."""
        if coef[self.unlimited()].any():
            raise Unlimited

    def _with_readings(self, rows: Layout) -> Layout:
        return replace(rows, X=rows.keep(self.readings))

    @cached_property
    def _body(self) -> Body:
        who = f"Searching {self.region!r}"
        SEARCHED_ENTRIES.check(self.layout.n_rows * self.n_features, who)
        body = set_ops.body(self.region, self.layout)
        SEMIDEFINITE_ORDER.check(max(body.cones.dims.psd, default=0), who)
        if body.is_empty():
            raise SpecificationError(
                f"uncertainty: {self.region!r} is empty. Loosen its definition."
            )
        return body


class ColumnOracle(Oracle):
    """Given its size zⱼ, column j does most along one vector, so only z needs a conic solve."""

    region: ColumnSet
    is_structured = True

    def against(self, coef: Array) -> Pusher:
        self._refuse_unlimited(coef)
        right = np.sign(coef) * self._best_sizes(np.abs(coef))

        def push(u: Array, rows: Layout) -> Push:
            left = norm_ops.atom(set_ops.ruler(self.region, rows), u)
            return Push(left * (right @ coef), lambda: [Piece.of_features(-left, right)])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        if (factors := _rank_one(pieces)) is None:
            return super().excess(pieces, rows)
        left, right = factors
        return (
            set_ops.gauge(
                self.region, norm_ops.value(set_ops.ruler(self.region, rows), left) * np.abs(right)
            )
            - 1
        )

    def unlimited(self) -> Array:
        return norm_ops.pinned(self._extents, self.n_features)

    def _best_sizes(self, gains: Array) -> Array:
        # A solver's noise in a size that must be zero would not be in the set.
        gains = np.where(norm_ops.free(self._extents, self.n_features), 0, gains)
        return _farthest(self._body, gains).clip(0) * (gains > 0) if gains.any() else gains

    @cached_property
    def _extents(self) -> SizeSupport:
        """It finds, from the definition, which sizes must be zero and which have no limit."""
        return SizeSupport(self.region)

    @cached_property
    def _body(self) -> Body:
        return Body(
            lambda z: [z >= 0, *set_ops.allowed(self.region, z)], self.n_features, repr(self.region)
        )


class RowOracle(Oracle):
    """Given its size, every row does most along the same vector of the norm's unit ball."""

    region: RowWise
    is_structured = True

    @property
    def is_box(self) -> bool:  # type: ignore[override]
        return self.region.order == np.inf

    def against(self, coef: Array) -> Pusher:
        self._refuse_unlimited(coef)
        region, right = self.region, _farthest(norm_ops.ball(self.region.norm, len(coef)), coef)
        right = np.where(norm_ops.pinned(region.norm, len(coef)), 0, right)

        def push(u: Array, rows: Layout) -> Push:
            left = set_ops.radii(region, rows) * (
                np.sign(u) if self.is_box else norm_ops.atom(set_ops.mean(region, rows), u)
            )
            return Push(left * (right @ coef), lambda: [Piece.of_features(-left, right)])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        if (factors := _rank_one(pieces)) is None:
            return super().excess(pieces, rows)
        sizes = np.abs(factors[0]) * norm_ops.value(self.region.norm, factors[1])
        size = sizes if self.is_box else norm_ops.value(set_ops.mean(self.region, rows), sizes)
        return exceeding(size, set_ops.radii(self.region, rows))

    def unlimited(self) -> Array:
        return norm_ops.free(self.region.norm, self.n_features)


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


class ResponseOracle(Oracle):
    """y moves to the edge of its ball."""

    region: ResponseNoise
    is_structured = True

    def against(self, coef: Array) -> Pusher:
        def push(u: Array, rows: Layout) -> Push:
            moved = self.region.radius * norm_ops.atom(set_ops.ruler(self.region, rows), u)
            nothing = np.zeros((len(u), 0)), np.zeros((0, len(coef)))
            return Push(moved, lambda: [Piece(*nothing, moved)])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        moves_X = any(piece.left.any() and piece.right.any() for piece in pieces)
        return set_ops.excess(self.region, np.array([moves_X]), _response(pieces, rows), rows)


class ScaledOracle(Oracle):
    """A multiple of a set has the set's oracle."""

    def __init__(self, region: ScaledSet, layout: Layout, readings: Any) -> None:
        super().__init__(region, layout, readings)
        self._factor, self._inner = region.factor, oracle_for(region.region, layout, readings)
        self.is_structured = self._inner.is_structured or not region.factor
        self.is_box = self._inner.is_box

    def against(self, coef: Array) -> Pusher:
        if not self._factor:
            return lambda u, rows: Push(0 * u, list)
        inner = self._inner.against(coef)

        def push(u: Array, rows: Layout) -> Push:
            found = inner(u, rows)
            return Push(self._factor * found.shift, lambda: _times(self._factor, found.pieces()))

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        if not self._factor:
            return super().excess(pieces, rows) if pieces else 0.0
        return self._inner.excess(_times(1 / self._factor, pieces), rows)


@singledispatch
def oracle_for(region: UncertaintySet, layout: Layout, readings: Any) -> Oracle:
    """The oracle of one term of a sum. `readings` is X with all of the user's rows."""
    return Oracle(region, layout, readings)


oracle_for.register(ColumnSet, ColumnOracle)
oracle_for.register(RowWise, RowOracle)
oracle_for.register(EntryWise, EntryOracle)
oracle_for.register(ResponseNoise, ResponseOracle)
oracle_for.register(ScaledSet, ScaledOracle)


def _farthest(body: Body, direction: Array) -> Array:
    found = body.farthest(direction)
    if found.is_ray:
        raise Unlimited
    return found.point


def _rank_one(pieces: list[Piece]) -> tuple[Array, Array] | None:
    """The two vectors, if the disturbance is their outer product and nothing more."""
    if len(pieces) != 1 or len((piece := pieces[0]).right) != 1:
        return None
    is_plain = piece.relative_to is None and not piece.response.any()
    return (piece.left[:, 0], piece.right[0]) if is_plain else None


def _response(pieces: list[Piece], rows: Layout) -> Array:
    return sum((piece.response for piece in pieces), np.zeros(rows.n_rows))


def _times(factor: float, pieces: list[Piece]) -> list[Piece]:
    return [replace(p, left=factor * p.left, response=factor * p.response) for p in pieces]
