"""A relaxation with any penalty, through CVXPY."""

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._support.types import Array
from robustreg.errors import SolverError
from robustreg.norms import norm_ops
from robustreg.solvers import _attempts
from robustreg.solvers._conic import ENTRIES
from robustreg.solvers._settings import Settings
from robustreg.solvers.noncrossing._relaxation import Answer, Level, Relaxation


def solve(
    relaxation: Relaxation, settings: Settings, attempt: int
) -> tuple[list[Answer], list[Array]]:
    """Each level's answer, and the multipliers of the order constraints."""
    entries = [level.A.size for level in relaxation.levels]
    entries += [order.lower.size + order.upper.size for order in relaxation.orders]
    ENTRIES.check(sum(entries), "noncrossing")
    parts = list(map(_Part, relaxation.levels))
    orders = [
        order.lower @ parts[k].x - order.upper @ parts[k + 1].x <= order.room
        for k, order in enumerate(relaxation.orders)
    ]
    constraints = [*orders, *(c for part in parts for c in part.constraints)]
    problem = cp.Problem(cp.Minimize(sum(part.objective for part in parts)), constraints)
    name = "clarabel" if settings.solver == "auto" else settings.solver
    status = _attempts.run(problem, name, settings, attempt)
    if status not in (*conic.SOLVED, cp.USER_LIMIT) or parts[0].x.value is None:
        raise SolverError(
            f"{name} ended the noncrossing fit with status {status!r}. Try another solver."
        )
    return [part.answer() for part in parts], list(map(conic.multiplier_of, orders))


class _Part:
    """One level in CVXPY. The loss is high·r + (high − low)·r⁻, which puts A in only once."""

    def __init__(self, level: Level) -> None:
        self._level, self.x = level, cp.Variable(level.A.shape[1])
        under, widths = cp.Variable(len(level.b), nonneg=True), level.high - level.low
        # Residuals can be far from order one, so the loss at the origin is left out.
        self._signs = np.where(level.b < 0, -1.0, 1.0)
        self._slopes = np.where(level.b < 0, level.low, level.high)
        self._factors = self._signs / np.maximum(1, np.abs(level.b))
        crossed = cp.multiply(self._factors, level.A @ self.x - level.b)
        self._rows = crossed <= cp.multiply(np.abs(self._factors), under)
        self.objective = widths @ under - (level.A.T @ self._slopes) @ self.x
        C, d = level.limits
        self._limits = [C @ self.x <= d] if len(d) else []
        self.constraints = [self._rows, *self._limits]
        if level.penalty is not None:
            coef = level.start + level.basis @ self.x
            whole = level.places @ coef if level.keeps_zeros else coef
            cost, definitions = norm_ops.form(level.penalty, whole)
            self.objective += cost
            self.constraints += definitions
        self._read_rows = None
        if (region := level.model.region).constraints is not None:
            allowed = Body(
                lambda change: region.stated_constraints(level.origin.coef + change),
                level.model.n_features,
                "the constraints",
                level.size / level.model.design.units,
            )
            change = (level.size * level.places @ level.basis) @ self.x
            membership, self._read_rows = allowed.priced_form(change)
            self.constraints += membership

    def answer(self) -> Answer:
        u = self._slopes - self._factors * conic.multiplier_of(self._rows)
        forces = conic.multiplier_of(self._limits[0]) if self._limits else np.zeros(0)
        level, rows = self._level, None
        if self._read_rows is not None:
            rows = self._read_rows(level.origin.coef, level.size, 1 / level.model.layout.n_rows)
            if rows is None:
                raise SolverError("The solver gave no multipliers for the constraints.")
        return Answer(conic.value_of(self.x), u, forces, rows)
