"""All that can be computed of a norm from its CVXPY form alone."""

from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space as orthogonal_complement
from scipy.linalg import orth

from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SolverError, SpecificationError

if TYPE_CHECKING:
    from robustreg.norms._norm import Norm

FLAT = 1e-7
"""Free directions are found numerically. A cosine this small with one of them counts as zero."""

_AXIOM_TOLERANCE = 1e-5
"""The probe looks for a function of the wrong kind, not for a solver's last digits."""


def unit_ball(norm: "Norm", size: int) -> Body:
    def constraints(x: cp.Variable) -> list[cp.Constraint]:
        expression, definitions = norm._form(x)
        return [expression <= 1, *definitions]

    return Body(constraints, size, f"the unit ball of {norm!r}")


def value(norm: "Norm", x: Array) -> float:
    length = np.abs(x).max() or 1.0
    expression, constraints = norm._form(cp.Constant(x / length))
    if constraints or expression.variables():
        return norm._ball(len(x)).gauge(x)[0]
    return length * conic.value_of(expression).item()


def atom(norm: "Norm", g: Array) -> Array:
    if not g.any():
        return np.zeros(len(g))
    farthest = norm._ball(len(g)).farthest(g, orthogonal_to=norm._flat(len(g)))
    if farthest.is_ray:
        raise SolverError(f"The unit ball of {norm!r} is unbounded along {brief(farthest.point)}.")
    return np.where(norm._free(len(g)), 0.0, farthest.point)


def prox(norm: "Norm", v: Array, step: float) -> Array:
    if norm._is_bounded_along(v) and norm._dual_value(v) <= step:
        return np.zeros(len(v))
    length, x = np.abs(v).max(), cp.Variable(len(v))
    expression, constraints = norm._form(step / length * x)
    conic.minimum(expression + cp.sum_squares(x - v / length) / 2, constraints, "a prox")
    return np.where(norm._pinned(len(v)), 0, length * conic.value_of(x))


def null_space(norm: "Norm", size: int) -> tuple[Array, Array]:
    """A mask of the free features, and an orthonormal basis of the other free directions.

    The unit ball is unbounded exactly along those directions. So each solve in a direction that
    favours none of them finds a new one, or shows that none is left.
    """
    ball, rng = norm._ball(size), np.random.default_rng(0)
    rays = np.zeros((size, 0))  # In the ball's own units, where lengths are comparable.
    while rays.shape[1] < size:
        direction = rng.standard_normal(size) / ball.units
        farthest = ball.farthest(direction, orthogonal_to=rays / ball.units[:, None])
        if not farthest.is_ray:
            break
        ray = farthest.point / ball.units
        rays = np.c_[rays, ray / np.linalg.norm(ray)]
    free = np.abs((rays**2).sum(axis=1) - 1) < FLAT
    if free.sum() == rays.shape[1]:
        return free, np.zeros((size, 0))
    others = rays @ orthogonal_complement(rays[free]) if free.any() else rays
    return free, orth(others * ball.units[:, None])


def check_axioms(norm: "Norm", size: int) -> None:
    """Refuse a user's convex function that is not a norm, such as a sum of squares.

    The compiler moves factors in and out of norms freely, so it would solve another problem.
    """

    def at(point: Array) -> float:
        expression, constraints = norm._form(cp.Constant(point))
        return conic.minimum(expression, constraints, repr(norm))

    norm._form(cp.Variable(size))
    rng = np.random.default_rng(0)
    x = rng.standard_normal(size) * norm._ball(size).units
    here = at(x)
    axioms = {
        "R(0) = 0": (at(0 * x), 0.0),
        "R(x) = R(-x)": (at(-x), here),
        "R(100x) = 100·R(x)": (at(100 * x) / 100, here),
        "R(x/100) = R(x)/100": (at(x / 100) * 100, here),
    }
    if norm.is_absolute:
        # Any two features differ in some bit of their positions, and so in one of these patterns.
        flips = [(-1) ** (np.arange(size) >> bit & 1) for bit in range(size.bit_length())]
        furthest = max((at(signs * x) for signs in flips), key=lambda there: abs(there - here))
        axioms["R(x) = R(x with other signs), though it is declared absolute"] = (furthest, here)
    slack = _AXIOM_TOLERANCE * (1 + abs(here) if np.isfinite(here) else 1)
    for axiom, (left, right) in axioms.items():
        if left != right and not abs(left - right) <= slack:
            is_about_signs = "absolute" in axiom
            remedy = "Do not declare it so." if is_about_signs else "Give a norm, not its square."
            raise SpecificationError(
                f"{norm!r} does not satisfy {axiom}: at x = {brief(x.round(3))} the two sides come "
                f"to {left:.6g} and {right:.6g}. {remedy}"
            )
