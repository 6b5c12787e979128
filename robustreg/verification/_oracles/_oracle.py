"""The oracle of any set: a conic solve with a variable for each entry of Δ."""

from collections import deque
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
from robustreg.sets import (
    UncertaintySet,
    set_ops,
)
from robustreg.sets.piece import Piece

SEARCHED_ENTRIES = Limit(
    2_000, "variables (rows × columns) in each of many conic solves", "Verify on fewer rows"
)
SEMIDEFINITE_ORDER = Limit(
    64, "rows in a semidefinite constraint of each of many conic solves", "Verify on fewer rows"
)
TESTED_ENTRIES = Limit(20_000_000, "entries in a dense array", "Verify on fewer rows")

_REMEMBERED = 500
"""How many of the members that it has found a conic oracle keeps."""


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

    is_offset = False
    """Whether all the rows are disturbed alike, so that there are only two extreme pushes."""

    order: int | None = None
    """For a set of distributions, which may split a row's mass, the order of the transport cost."""

    def __init__(self, region: Any, layout: Layout, readings: Any) -> None:
        self.region, self.layout, self.readings = region, layout, readings
        self.n_features = layout.features.size
        self._members: deque[Array] = deque(maxlen=_REMEMBERED)

    def against(self, coef: Array) -> Pusher:
        """The function that gives the best push for each u."""
        n, body, known = self.layout.n_rows, self._body, {}

        def push(u: Array, rows: Layout) -> Push:
            if (key := u.tobytes()) not in known:
                known[key] = farthest(body, np.r_[-np.outer(u, coef).ravel(), 0 * u])
                self._members.append(known[key][:-n].reshape(n, -1))
            piece = Piece(known[key][:-n].reshape(n, -1), np.eye(len(coef)), np.zeros(n))
            return Push(piece.shift(coef), lambda: [piece])

        return push

    def recalled(self, coef: Array) -> list[Array]:
        """How the members that earlier searches found, for any fit, move the residuals."""
        return [-delta @ coef for delta in self._members]

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        """By what fraction the sum of `pieces` exceeds the definition."""
        TESTED_ENTRIES.check(rows.n_rows * self.n_features, f"Membership of {self.region!r}")
        delta = sum((p.toarray() for p in pieces), np.zeros((rows.n_rows, self.n_features)))
        with_readings = replace(rows, X=rows.keep(self.readings))
        return set_ops.excess(self.region, delta, total_response(pieces, rows), with_readings)

    def unlimited(self) -> Array:
        """A mask of the features whose error is known to have no limit."""
        return np.zeros(self.n_features, bool)

    def _refuse_unlimited(self, coef: Array) -> None:
        """A solver would overlook a tiny coefficient, but any is enough for unlimited harm."""
        if coef[self.unlimited()].any():
            raise Unlimited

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


@singledispatch
def oracle_for(region: UncertaintySet, layout: Layout, readings: Any) -> Oracle:
    """The oracle of one term of a sum. `readings` is X with all of the user's rows."""
    return Oracle(region, layout, readings)


def farthest(body: Body, direction: Array) -> Array:
    found = body.farthest(direction)
    if found.is_ray:
        raise Unlimited
    return found.point


def rank_one(pieces: list[Piece]) -> tuple[Array, Array] | None:
    """The two vectors, if the disturbance is their outer product and nothing more."""
    if len(pieces) != 1 or len((piece := pieces[0]).right) != 1:
        return None
    is_plain = piece.relative_to is None and not piece.response.any()
    return (piece.left[:, 0], piece.right[0]) if is_plain else None


def total_response(pieces: list[Piece], rows: Layout) -> Array:
    return sum((piece.response for piece in pieces), np.zeros(rows.n_rows))
