"""A convex set given by CVXPY constraints, as matrices that can be queried and dualized."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._conic import backends, conic
from robustreg._conic.cones import Cones
from robustreg._conic.equilibration import equilibrate
from robustreg._conic.membership import ConicRows
from robustreg._support.types import Array, Form
from robustreg.errors import SolverError, SpecificationError

NEGLIGIBLE = 1e-8
"""In a body's own units, a coordinate this small is a solver's way of writing zero."""

_FARTHEST_TRUSTED = 1e6
"""Tolerances are relative, so further out they mean little. A set such as z₁² ≤ z₂ leads there,
since it is unbounded in z₁ although it holds no ray in that direction."""

_Status = clarabel.SolverStatus
_SOLVED = (_Status.Solved, _Status.AlmostSolved)
_EMPTY = (_Status.PrimalInfeasible, _Status.AlmostPrimalInfeasible)
_UNBOUNDED = (_Status.DualInfeasible, _Status.AlmostDualInfeasible)


@dataclass(frozen=True)
class Farthest:
    """The point of a body that lies farthest in some direction, or a ray if there is none."""

    point: Array
    is_ray: bool


class Body:
    """The set of z for which  b − A·(z/units, w)  lies in the cones for some w.

    The rows and columns of A are rescaled so that its entries are near 1. Whatever units the
    constraints were written in, the solver therefore sees the same well-scaled problem. The
    `units` of z are found in that way too, unless they are given.
    """

    def __init__(
        self,
        constraints: Callable[[cp.Variable], list[cp.Constraint]],
        size: int,
        what: str,
        units: Array | None = None,
    ) -> None:
        point = cp.Variable(size)
        # CVXPY orders its columns as it likes. The objective marks the ones that hold the point.
        marked = cp.Minimize(np.arange(1.0, size + 1) @ point)
        never_empty = cp.Variable() == 1
        problem = cp.Problem(marked, [*constraints(point), never_empty])
        data = conic.problem_data(problem, cp.CLARABEL)[0]
        order = np.argsort(np.where(data["c"] == 0, np.inf, data["c"]), kind="stable")
        matrix = sp.csc_array(data["A"])[:, order]
        if not np.isfinite(matrix.data).all() or np.isnan(data["b"]).any():
            raise SpecificationError(
                f"There is a NaN or an infinity in {what}. Use finite numbers."
            )
        # A row with no limit, as in z ≤ inf, becomes 0 ≤ 1, and z ≤ −inf becomes 0 ≤ −1.
        is_finite = np.isfinite(data["b"])
        matrix = sp.diags_array(1.0 * is_finite) @ matrix
        offset = np.where(is_finite, data["b"], np.sign(data["b"]))
        self.size, self._what, self.cones = size, what, Cones(data["dims"])
        self._matrix, self._offset, columns = equilibrate(matrix, offset, self.cones, units)
        self.units = columns[:size]

    def is_empty(self) -> bool:
        return self._solve(np.zeros(self._matrix.shape[1]), self._matrix, self._offset) is None

    def farthest(self, direction: Array, orthogonal_to: Array | None = None) -> Farthest:
        """Maximize directionᵀz over the body, with z orthogonal to the given columns."""
        cost = np.zeros(self._matrix.shape[1])
        cost[: self.size] = -direction * self.units
        cost /= np.abs(cost).max() or 1
        across = None
        if orthogonal_to is not None and orthogonal_to.size:
            across = np.zeros((orthogonal_to.shape[1], len(cost)))
            across[:, : self.size] = orthogonal_to.T * self.units
            across /= np.abs(across).max(axis=1, keepdims=True)
        result = self._solve(cost, self._matrix, self._offset, across)
        if result is None:
            raise SolverError(f"Clarabel found no point in {self._what}.")
        point = np.array(result.x[: self.size]) * self.units
        return Farthest(point, result.status in _UNBOUNDED)

    def gauge(self, point: Array) -> tuple[float, Array]:
        """The least t with `point` in t·body, and a subgradient of that function of the point."""
        length = np.abs(point / self.units).max()
        if length == 0:
            return 0.0, np.zeros(self.size)
        own, auxiliary = self._matrix[:, : self.size], self._matrix[:, self.size :]
        matrix = sp.hstack([-self._offset[:, None], auxiliary], format="csc")
        cost = np.eye(1, matrix.shape[1])[0]
        offset = -(own @ (point / self.units / length))
        result = self._solve(cost, matrix, offset, nonnegative=cost[None])
        if result is None:
            return np.inf, np.zeros(self.size)
        multipliers = np.array(result.z[: len(offset)])
        return max(result.x[0], 0.0) * length, own.T @ multipliers / self.units

    def distance(self, point: Array) -> float:
        """How far `point` is from the body, relative to its own length in the body's units."""
        scaled = point / self.units
        gap, inside = cp.Variable(), cp.Variable(self._matrix.shape[1])
        near = cp.abs(inside[: self.size] - scaled) <= gap * (np.abs(scaled).max() or 1)
        member = self.cones.contain(self._offset - self._matrix @ inside)
        return max(conic.minimum(gap, [near, *member], f"the distance to {self._what}"), 0.0)

    def nearest(self, point: Array) -> Array | None:
        """The member that is nearest to `point` in the body's units, or None if it is empty."""
        inside = cp.Variable(self.size)
        distance = cp.norm2(inside - point / self.units)
        member = self.member_form(cp.multiply(self.units, inside))
        if conic.minimum(distance, member, f"a point that meets {self._what}") == np.inf:
            return None
        return self.units * conic.value_of(inside)

    def member_form(self, point: cp.Expression) -> list[cp.Constraint]:
        """Well-scaled constraints that hold when `point` is in the body."""
        own, auxiliary = self._matrix[:, : self.size], self._matrix[:, self.size :]
        image = own @ (point / self.units) + auxiliary @ cp.Variable(auxiliary.shape[1])
        return self.cones.contain(self._offset - image)

    def priced_form(
        self, point: cp.Expression
    ) -> tuple[list[cp.Constraint], Callable[[Array, float, float], ConicRows | None]]:
        """`member_form`, and a function that reads the rows with their multipliers after a solve.

        Its arguments are the origin of the body's coordinates, and the units that the rows and the
        multipliers are to have.
        """
        own, auxiliary = self._matrix[:, : self.size], self._matrix[:, self.size :]
        slack, witness = cp.Variable(len(self._offset)), cp.Variable(auxiliary.shape[1])
        balance = own @ (point / self.units) + auxiliary @ witness + slack == self._offset

        def rows(origin: Array, unit: float, dual_unit: float) -> ConicRows | None:
            if balance.dual_value is None or not np.isfinite(balance.dual_value).all():
                return None
            multipliers = dual_unit * np.reshape(balance.dual_value, -1)
            return self.rows(origin, unit, conic.value_of(witness), multipliers)

        return [balance, *self.cones.contain(slack)], rows

    def conic_form(self) -> tuple[sp.csc_array, Array]:
        """A and b."""
        return self._matrix, self._offset

    def rows(self, origin: Array, unit: float, witness: Array, multipliers: Array) -> ConicRows:
        """The constraints about `origin`, times `unit`, with a solver's w and multipliers."""
        own, auxiliary = self._matrix[:, : self.size], self._matrix[:, self.size :]
        scaled, offset = sp.csc_array(own @ sp.diags_array(unit / self.units)), unit * self._offset
        return ConicRows(
            scaled, unit * auxiliary, offset, origin, self.cones, unit, witness, multipliers
        )

    def support_form(self, direction: cp.Expression) -> Form:
        """max directionᵀz over the body, as the minimum of the dual conic program."""
        multipliers = cp.Variable(len(self._offset))
        balance = self._matrix.T @ multipliers
        return self._offset @ multipliers, [
            balance[: self.size] == cp.multiply(self.units, direction),
            balance[self.size :] == 0,
            *self.cones.contain(multipliers, dual=True),
        ]

    def _solve(
        self,
        cost: Array,
        matrix: sp.csc_array,
        offset: Array,
        zero: Array | None = None,
        nonnegative: Array | None = None,
    ) -> Any:
        """Clarabel's result, or None if there is no feasible point. Extra rows may be given."""
        cones = self.cones.for_clarabel()
        for rows, cone in ((zero, clarabel.ZeroConeT), (nonnegative, clarabel.NonnegativeConeT)):
            if rows is not None:
                matrix = sp.vstack([matrix, sp.csc_array(-rows)], format="csc")
                offset, cones = np.r_[offset, np.zeros(len(rows))], [*cones, cone(len(rows))]
        for wanted in (conic.FINEST_TOLERANCE, 1e-10, conic.COARSEST_TOLERANCE / 10):
            options = conic.clarabel_tolerances(wanted, 10 * wanted) | {"tol_infeas_rel": wanted}
            result = backends.run_clarabel(None, cost, matrix, offset, cones, options)
            if result.status in _EMPTY:
                return None
            is_near = np.abs(result.x).max() < _FARTHEST_TRUSTED
            if result.status in _UNBOUNDED or (result.status in _SOLVED and is_near):
                return result
        raise SolverError(
            f"Clarabel could not optimize over {self._what}: it ended with {result.status}. "
            "Check that the set is bounded and has a point strictly inside its constraints."
        )
