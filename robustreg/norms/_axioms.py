"""A quick probe of a user's function, to see that it is a norm."""

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms._capabilities.values import Values

_AXIOM_TOLERANCE = 1e-5
"""The probe looks for a function of the wrong kind, not for a solver's last digits."""


def check_axioms(norm: Values, size: int) -> None:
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
