"""A problem as the user stated it, with all that can be computed of it without compiling."""

from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._conic.body import NEGLIGIBLE, Body
from robustreg._data.data import Layout
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Perturbation, parts_of, with_weightless_rows
from robustreg.errors import InfeasibleError
from robustreg.norms import L1, norm_ops
from robustreg.problem import Problem, data_of, statement_of
from robustreg.sets.piece import Piece
from robustreg.solvers import floored
from robustreg.verification._adversary import Adversary, Scenario
from robustreg.verification._oracles import oracle_for

TOLERANCE = 1e-6
"""The relative error that every check allows. Conic solves are good to about 1e-8, and a mistake
in a formula is rarely below 1e-4."""

_MASS_ROUNDING = 1e-12
"""The parts of a row must add up to its weight within this share."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """Coefficients and an intercept, in the user's units."""

    coef: Array
    intercept: float


class Subject:
    """The data, loss, set, penalty and feasible region of a problem."""

    def __init__(self, problem: Problem) -> None:
        statement, self._data = statement_of(problem), data_of(problem)
        assert statement.region is not None
        self.X, self.y, self.layout = problem.X, problem.y, self._data.layout
        self.loss, self.region = statement.loss, statement.region
        self.penalty = L1(0) if statement.penalty is None else statement.penalty
        self.fit_intercept, self.n_features = statement.fit_intercept, self.layout.features.size
        self.oracles = [oracle_for(term, self.layout, self.X) for term in statement.terms]
        self.names = problem.feature_names
        self.design = self._data.design(self.fit_intercept)

    def residuals(self, fit: Candidate) -> Array:
        """One for each of the user's rows, those of weight zero included."""
        return self.y - self.X @ fit.coef - fit.intercept

    def centered(self, coef: Array) -> Candidate:
        """`coef` with an intercept that suits the undisturbed data."""
        if not self.fit_intercept:
            return Candidate(coef, 0.0)
        rest = self.layout.keep(self.residuals(Candidate(coef, 0.0)))
        return Candidate(coef, self.loss.center(rest))

    def plain_loss(self, fit: Candidate) -> float:
        return self.loss.value(self.layout.keep(self.residuals(fit)))

    def adversary(self, coef: Array) -> Adversary:
        return Adversary(self.loss, self.oracles, self.layout, coef)

    # Sizes, which keep every comparison independent of the data's units.

    @cached_property
    def null_loss(self) -> float:
        return self.plain_loss(self.centered(np.zeros(self.n_features)))

    @cached_property
    def y_unit(self) -> float:
        """A typical deviation of y, which no outlier inflates."""
        if self.loss.margin:
            return 1.0
        deviations = np.abs(self.layout.keep(self.residuals(self.centered(0 * self.design.means))))
        return float(np.median(deviations) or deviations.max() or np.abs(self.y).max() or 1)

    @cached_property
    def column_units(self) -> Array:
        spread, means = self.design.spread, np.abs(self.design.means)
        return np.where(spread > 0, spread, np.where(means > 0, means, 1))

    @cached_property
    def units(self) -> Array:
        """For each feature, the coefficient that would account for y alone."""
        return self.y_unit / self.column_units

    def scale(self, fit: Candidate, value: float) -> float:
        """What an error in the objective `value` at `fit` is measured against.

        That is the value itself, unless it is so small that rounding would exceed the tolerance.
        """
        terms = (np.abs(self.design.means) + self.design.spread) @ np.abs(fit.coef)
        noise = 8 * EPSILON * (terms + abs(fit.intercept) + self.y_unit)
        # That much added to a residual of the typical size, or to one of zero.
        value, size, loss = max(value, 0), self.loss.residual_size(max(value, 0)), self.loss
        rounding = value * ((1 + noise / size) ** loss.degree - 1) if size > 0 else 0.0
        if (bounds := loss.dual_bounds) is not None and np.isfinite(bounds).all():
            rounding += noise * np.abs(bounds).max(axis=0).sum()
        else:
            nudged = noise * np.resize([1.0, -1.0], self.layout.n_rows)
            rounding += abs(loss.value(nudged) - loss.value(0 * nudged))
        return max(floored(value, self.null_loss, loss.degree), rounding / TOLERANCE)

    def difference(self, fit: Candidate, first: float, second: float, floor: float) -> float:
        """How far the objective `first` is above `second`, in relative terms."""
        if first == second or np.isinf(first) or np.isinf(second):
            return 0.0 if first == second else first - second
        return (first - second) / self.scale(fit, max(abs(first), abs(second), floor))

    # The feasible region.

    @cached_property
    def pinned(self) -> Array:
        """A mask of the features whose coefficient must be zero for the objective to be finite."""
        unlimited = [oracle.unlimited() for oracle in self.oracles]
        return np.any([norm_ops.pinned(self.penalty, self.n_features), *unlimited], axis=0)

    def constraints(self, coef: cp.Expression) -> list[cp.Constraint]:
        """The user's constraints, well scaled. They do not include the bounds."""
        return [] if self.region.constraints is None else self._allowed.member_form(coef)

    def nearest(self, coef: Array) -> Array:
        """A feasible point near `coef`."""
        lower, upper = self.region.lower, self.region.upper
        coef = coef.clip(lower, upper)
        if self.region.constraints is None:
            return coef
        step, units = cp.Variable(len(coef)), np.minimum(self.units, self._allowed.units)
        moved = coef + cp.multiply(units, step)
        within = [*self.bounds(moved, units), *self.constraints(moved)]
        if conic.minimum(cp.norm1(step), within, "a feasible point") == np.inf:
            raise InfeasibleError("No coefficients meet the bounds and constraints. Loosen them.")
        return self.tidied(moved.value)

    def tidied(self, coef: Array) -> Array:
        """A solver's coefficients, without the noise that would make the objective infinite."""
        is_noise = self.pinned & (np.abs(coef) < NEGLIGIBLE * self.units)
        return np.where(is_noise, 0, coef).clip(self.region.lower, self.region.upper)

    def bounds(self, coef: cp.Expression, units: Array) -> list[cp.Constraint]:
        """The bounds, with each row scaled for steps of about `units`."""
        constraints = []
        for side, ends in ((-1, self.region.lower), (1, self.region.upper)):
            if (at := np.flatnonzero(np.isfinite(ends))).size:
                rows = side / np.maximum(units[at], np.abs(ends[at]))
                constraints.append(cp.multiply(rows, coef[at] - ends[at]) <= 0)
        return constraints

    def admits(self, coef: Array) -> bool:
        slack = TOLERANCE * (1 + np.abs(coef / self.units).max())
        return bool(np.abs((self.nearest(coef) - coef) / self.units).max() <= slack)

    @cached_property
    def _allowed(self) -> Body:
        return Body(self.region.stated_constraints, self.n_features, "the constraints")

    # Disturbances in the form that users see.

    def perturbation(self, attack: Scenario) -> Perturbation:
        layout, parts = attack.rows, attack.parts()
        rows, weights = layout.keep(np.arange(len(self.y))), layout.counts
        if self.layout.kept is not None:
            rows, weights, parts = with_weightless_rows(rows, weights, parts, len(self.y))
        return Perturbation(rows, weights, attack.loss, parts, self.n_features, self.names)

    def objective_under(self, fit: Candidate, disturbance: Perturbation | None) -> float:
        """The plain loss on the disturbed data, plus the penalty. None stands for no limit."""
        if disturbance is None:
            return np.inf
        rows, counted = self.rows_of(disturbance)
        moved = self.residuals(fit)[disturbance.rows] + disturbance.shift(fit.coef)
        return self.loss.on(rows).value(moved[counted]) + norm_ops.value(self.penalty, fit.coef)

    def excess(self, disturbance: Perturbation | None) -> float:
        """By what fraction a disturbance, if there is one, exceeds the set's definition."""
        if disturbance is None:
            return 0.0
        rows, counted = self.rows_of(disturbance)
        totals = np.bincount(disturbance.rows, disturbance.weights, len(self.y))
        parts = [[piece.at(counted) for piece in part] for part in parts_of(disturbance)]
        terms = list(zip(self.oracles, parts, strict=True))
        whole_rows = [piece for oracle, part in terms if not oracle.order for piece in part]
        has_all = np.allclose(totals, self.layout.restore(self.layout.counts), _MASS_ROUNDING, 0)
        if not has_all or (rows.n_rows > self.layout.n_rows and _splits_a_sample(whole_rows, rows)):
            return np.inf
        return max((oracle.excess(part, rows) for oracle, part in terms if part), default=0.0)

    def rows_of(self, disturbance: Perturbation) -> tuple[Layout, Array | slice]:
        """The rows that count, and where they are among those of the disturbance."""
        if not self.layout.is_weighted and len(disturbance.rows) == len(self.y):
            return self.layout, slice(None)
        counted = np.flatnonzero(disturbance.weights)
        weights, kept = disturbance.weights[counted], disturbance.rows[counted]
        return replace(self.layout, X=None, weights=weights, kept=kept), counted


def _splits_a_sample(pieces: list[Piece], rows: Layout) -> bool:
    """Whether `pieces` treat parts of a row differently that are not whole copies of it."""
    assert rows.kept is not None
    columns = [np.c_[piece.left, piece.response] for piece in pieces]
    kinds, kind = np.unique(np.column_stack([rows.kept, *columns]), axis=0, return_inverse=True)
    masses, sources = np.bincount(kind.ravel(), rows.counts), kinds[:, 0].astype(int)
    shared = masses[np.bincount(sources)[sources] > 1]
    return not np.allclose(shared, shared.round(), _MASS_ROUNDING, 0)
