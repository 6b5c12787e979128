"""All that can be computed of a set from its definition alone."""

from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._data.data import Layout
from robustreg._support.limits import Limit
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.sets.piece import Piece

if TYPE_CHECKING:
    from robustreg.sets._set import UncertaintySet

MEMBERSHIP = 1e-7
"""The fraction by which a disturbance may exceed its set, through rounding, and still be in it."""

DISTURBANCE_VARIABLES = Limit(
    20_000, "variables (rows × columns) in a conic solve", "Use fewer rows or columns"
)


def body(region: "UncertaintySet", layout: Layout) -> Body:
    """The set as a body of vectors: Δ row by row, and then the disturbance of y."""
    n, m = layout.n_rows, layout.features.size
    DISTURBANCE_VARIABLES.check(n * m, f"Optimizing over the definition of {region!r}")

    def constraints(flat: cp.Variable) -> list[cp.Constraint]:
        return region._define(cp.reshape(flat[:-n], (n, m), order="C"), flat[-n:], layout)

    return Body(constraints, n * m + n, repr(region))


def excess(region: "UncertaintySet", delta: Array, response: Array, layout: Layout) -> float:
    for shrunk in (1, 1 - MEMBERSHIP / 10):  # Plain evaluation settles most members.
        constraints = region._define(cp.Constant(shrunk * delta), cp.Constant(response), layout)
        if all(not c.variables() and conic.holds(c) for c in constraints):
            return 0.0
    return distance(region, delta, response, layout)


def distance(region: "UncertaintySet", delta: Array, response: Array, layout: Layout) -> float:
    return body(region, layout).distance(np.r_[delta.ravel(), response])


def realize(
    region: "UncertaintySet", pieces: list[Piece], coef: Array, layout: Layout
) -> list[Piece]:
    """Most sets hold the rank-one disturbances in `pieces`. For the others, search the set."""
    n, m = layout.n_rows, len(coef)
    delta = sum((piece.toarray() for piece in pieces), np.zeros((n, m)))
    if region._excess(delta, np.zeros(n), layout) <= MEMBERSHIP:
        return pieces
    members, wanted = body(region, layout), delta @ coef
    flat = cp.multiply(members.units, cp.Variable(members.size))
    found = cp.reshape(flat[:-n], (n, m), order="C")
    miss = cp.norm2((found @ coef - wanted) / (np.linalg.norm(wanted) or 1))
    if conic.minimum(miss, members.member_form(flat), f"a member of {region!r}") == np.inf:
        raise SpecificationError(f"uncertainty: {region!r} is empty. Loosen its definition.")
    return [Piece(conic.value_of(found), np.eye(m), np.zeros(n))]
