"""A convex function of one number, known only by its elementwise CVXPY form."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np

from robustreg._support.text import brief
from robustreg._support.types import EPSILON, Array
from robustreg.errors import SpecificationError
from robustreg.losses._balanced import balanced

_SIZES = 1.1 * 10.0 ** np.r_[-30:-6:4, -6:6:0.25, 6:31:4]
_PROBES = np.r_[-_SIZES[::-1], 0, _SIZES]
_POWERS_OF_TWO = 2.0 ** np.arange(-200, 200)

_FAR = 1e50
"""Beyond this, and up to its square, a function that grows linearly has reached its last slope."""

_INSIDE = 1 - 1e-12
"""Slopes are kept within this share of the last ones, so that a line falls behind f far out."""

_DIFFERENCE = EPSILON ** (1 / 3)
"""The relative step at which a central difference is most accurate."""

_MOST_STEPS = 600


class ScalarFunction:
    """f, checked to be elementwise, convex, finite everywhere and never negative."""

    def __init__(self, form: Callable[[cp.Expression], Any], label: str) -> None:
        self._form, self._label = form, label
        self._check_form()
        self._check_values()

    def values(self, t: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.reshape(self._form(cp.Constant(np.ravel(t))).value, np.shape(t))

    def slopes(self, t: Array) -> Array:
        x = cp.Variable(t.size)
        x.value = t.ravel()
        jacobian = None
        # At a fractional power of zero CVXPY has no gradient, and fails if that is part of a sum.
        with np.errstate(all="ignore"), suppress(TypeError):
            jacobian = self._form(x).grad[x]
        if jacobian is None:
            steps = _DIFFERENCE * np.maximum(np.abs(t), self.size_at(self.values(np.zeros(1))[0]))
            slopes = (self.values(t + steps) - self.values(t - steps)) / (2 * steps)
        else:
            slopes = jacobian if np.ndim(jacobian) == 0 else jacobian.diagonal()
        return np.clip(np.reshape(slopes, t.shape), *self.slope_range)

    def size_at(self, rise: float) -> float:
        """The least power of two t at which the mean of f(t) and f(−t) is `rise` above f(0)."""
        means = self.values(np.outer([-1, 1], np.r_[0, _POWERS_OF_TWO])).mean(axis=0)
        return float(_POWERS_OF_TWO[np.argmax(means[1:] - means[0] >= rise)])

    def balanced_form(self, t: cp.Expression, size: float) -> cp.Expression:
        """f(t), written so that a conic solver can take entries of about the given size."""
        return balanced(self._form(t), self._form(cp.Constant([-size, size])), t)

    @cached_property
    def slope_range(self) -> tuple[float, float]:
        near, far = self.values(np.outer([_FAR, _FAR**2], [-1, 1]))
        with np.errstate(invalid="ignore"):
            is_linear = np.isfinite(far) & (far / _FAR <= near / _INSIDE)
            low, high = np.where(is_linear, _INSIDE * (far - near).clip(0) / _FAR**2, np.inf)
        return -float(low), float(high)

    @cached_property
    def degree(self) -> float | None:
        """p, if f(c·t) = cᵖ·f(t) at every size that is tried."""
        values, doubled = self.values(np.outer([1, 2], _PROBES))
        at_one = self.values(np.outer([1, 2], [-1.0, 1])).sum(axis=1)
        with np.errstate(all="ignore"):
            p = np.round(np.log2(at_one[1] / at_one[0]), 12)
            holds = np.isfinite(doubled).all() and np.allclose(doubled, 2**p * values, 1e-10, 0)
        return float(p) if holds and p >= 1 else None

    @cached_property
    def underflows(self) -> bool:
        """Whether f tends to zero on the right through values that no kink would leave."""
        values = self.values(np.geomspace(1e-6, 1e12, 500))
        return bool(((values > 0) & (values < 1e-200)).any())

    def conjugates(self, slopes: Array) -> Array:
        """Upper bounds on f*, tight to rounding."""
        distinct, where = np.unique(slopes, return_inverse=True)
        floors = self._least(distinct)[0]
        return -np.where(distinct == 0, np.maximum(floors, 0), floors)[where].reshape(slopes.shape)

    def _least(self, slopes: Array) -> tuple[Array, Array]:
        """A lower bound on the least f(t) − s·t for each slope s, and the least that was seen.

        A compass search moves to the lowest of three evenly spaced points. Once that is the middle
        one, convexity lets the function dip below it by no more than it rises to either side.
        """
        t, step = np.zeros(len(slopes)), np.ones(len(slopes))
        floors, first_rise = np.full(len(slopes), -np.inf), np.zeros(len(slopes))
        seen, active = np.zeros(len(slopes)), np.arange(len(slopes))
        for _ in range(_MOST_STEPS):
            points = t[active] + np.outer([0, -1, 1], step[active])
            lines = slopes[active] * points
            heights = self.values(points) - lines
            best, rise = heights.argmin(axis=0), heights.max(axis=0) - heights[0]
            t[active], seen[active] = np.choose(best, points), heights.min(axis=0)
            is_bracketed = best == 0
            floors[active] = np.fmax(
                floors[active], np.where(is_bracketed, heights[0] - rise, -np.inf)
            )
            is_first = is_bracketed & (first_rise[active] == 0) & np.isfinite(rise)
            first_rise[active[is_first]] = rise[is_first]
            step[active] *= np.where(is_bracketed, 0.25, np.where(floors[active] > -np.inf, 1, 2))
            rounding = np.abs(heights[0]) + np.abs(lines[0]) + EPSILON * first_rise[active]
            if not (active := active[~(is_bracketed & (rise <= 8 * EPSILON * rounding))]).size:
                break
        return floors, seen

    def _check_form(self) -> None:
        x = cp.Variable(len(_PROBES))
        try:
            expression = self._form(x)
        except SpecificationError:
            raise
        except Exception as error:
            raise SpecificationError(
                f"{self._label} raised {error!r} on a CVXPY vector of length {x.size}. Write it "
                "with CVXPY's elementwise functions, for a vector of any length."
            ) from error
        if not isinstance(expression, cp.Expression):
            self._refuse(f"returned {brief(expression)}", "Return one CVXPY expression")
        if expression.shape != x.shape:
            self._refuse(
                f"is not elementwise: it turned the shape {x.shape} into {expression.shape}",
                "Return the loss of each entry, with no sum or norm",
            )
        if [v.id for v in expression.variables()] != [x.id] or expression.parameters():
            self._refuse(
                "must depend on its argument, and on no other variable or parameter",
                "Use plain numbers for the rest",
            )
        if not expression.is_convex():
            self._refuse(
                "is not convex by CVXPY's rules",
                "Write it with convex atoms such as cp.abs, cp.huber, cp.pos and cp.maximum",
            )
        x.value = _PROBES
        with np.errstate(all="ignore"):
            if any(np.any(constraint.violation() > 0) for constraint in expression.domain):
                self._refuse(
                    "is not defined for every number", "Apply cp.pos or cp.abs before a power"
                )

    def _check_values(self) -> None:
        values = self.values(_PROBES)
        parts = [np.s_[::-1], np.s_[::2], np.s_[1::3], np.s_[30:45], np.s_[-30:-29]]
        if not all(np.allclose(self.values(_PROBES[at]), values[at], 1e-12, 0) for at in parts):
            self._refuse(
                "is not elementwise: an entry's loss depends on the others or on its position",
                "Apply one function to every entry, and use sample_weight for weights",
            )
        if (values == values[0]).all():
            self._refuse("is constant", "Give a loss that depends on its argument")
        least = min(self._least(np.zeros(1))[1][0], values.min())
        if least < -8 * EPSILON * self.values(np.array([-1.0, 0, 1])).max():
            self._refuse(
                f"is negative in places, down to {least:.4g} or less",
                "Give a loss that is bounded below, and add a constant to make it at least 0",
            )

    def _refuse(self, problem: str, remedy: str) -> NoReturn:
        raise SpecificationError(f"{self._label} {problem}. {remedy}.")
