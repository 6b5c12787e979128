"""A model as a CVXPY problem in which every quantity is of order one.

On unscaled data Clarabel and SCS call wrong answers optimal. So the unknown here is the step from
an origin, in units that make the objective at the origin about n. Starting again from a good point
therefore magnifies what error is left.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._base import conic
from robustreg._base.body import Body
from robustreg._base.span import Span
from robustreg._base.types import Array, Matrix
from robustreg.compiler._model import Model, Point
from robustreg.solvers._certificate import Multipliers, gap_scale


class Program:
    """The model, with its set and penalty multiplied by the CVXPY Parameter `scale`.

    Attributes
    ----------
    size
        The unit of the residuals.
    resolution
        The unit of each coefficient. Solvers' errors are small multiples of it.
    """

    def __init__(self, model: Model, origin: Point) -> None:
        self._model, self._origin = model, origin
        layout, design, degree = model.layout, model.design, model.loss._degree
        unit_loss = model.loss._value(np.resize([1.0, -1.0], layout.n_rows), layout.weights)
        self.size = (gap_scale(model, model.objective(origin)) / unit_loss) ** (1 / degree) or 1.0
        self._dual_unit = unit_loss * self.size ** (degree - 1) / layout.n_rows
        self._units = _units(model, layout.n_rows * self._dual_unit)
        self.resolution = self.size / self._units
        self._basis = _basis(model, self._units)
        self._step, self._level = cp.Variable(self._basis.shape[1]), cp.Variable()
        self.scale = cp.Parameter(nonneg=True, value=1.0)

        # A sparse matrix is never centred. Its means go into the level instead.
        columns = (design.stored if design.is_sparse else design.toarray()) @ self._basis
        fitted = columns @ self._step + (self._level if model.fit_intercept else 0)
        residuals = cp.Variable(layout.n_rows)
        self._balance = residuals == model.residuals(origin) / self.size - fitted

        change = self._basis @ self._step
        coef = origin.coef / self.size + change
        self._worst = model.rule.lower(residuals, self.scale * coef, self.scale / self.size)
        penalty, definitions = model.penalty._form(self.scale / self.size ** (degree - 1) * coef)
        self._bounds = [
            *self._bound(change, model.region.lower, -1),
            *self._bound(change, model.region.upper, 1),
        ]
        constraints = [self._balance, *self._worst.constraints, *definitions]
        constraints += [constraint for constraint, _, _ in self._bounds]
        if model.region.constraints is not None:
            allowed = Body(model.region.stated_constraints, model.n_features, "the constraints")
            constraints += allowed.member_form(self.size * coef)
            self.resolution = np.minimum(self.resolution, allowed.units)
        objective = layout.n_rows / unit_loss * (self._worst.expression + penalty)
        self.problem = cp.Problem(cp.Minimize(objective), constraints)

    def _bound(
        self, change: cp.Expression, ends: Array, side: int
    ) -> list[tuple[cp.Constraint, Array, Array]]:
        """One side of the bounds, the features it applies to, and the factor of each row."""
        if not (chosen := np.flatnonzero(np.isfinite(ends))).size:
            return []
        room = (ends - self._origin.coef)[chosen] / self.size
        factors = side / np.maximum(1 / self._units[chosen], np.abs(room))
        return [(cp.multiply(factors, change[chosen]) <= factors * room, chosen, factors)]

    def point(self) -> Point | None:
        """The solver's last point, if it left one."""
        if self._step.value is None or not np.isfinite(self._step.value).all():
            return None
        model, change = self._model, self.size * (self._basis @ self._step.value)
        level = self.size * conic.value_of(self._level).item() if model.fit_intercept else 0.0
        level += model.design.pending @ change if model.design.is_sparse else 0.0
        return Point(self._origin.coef + change, self._origin.level + level)

    def multipliers(self) -> Multipliers:
        pressure, box = np.zeros(self._model.n_features), self._worst.box
        for constraint, chosen, factors in self._bounds:
            pressure[chosen] += self._multiplier(constraint) * factors
        widths = None if box is None else self._multiplier(box)
        return Multipliers(-self._multiplier(self._balance), widths, pressure)

    def _multiplier(self, constraint: cp.Constraint) -> Array:
        value = np.nan if constraint.dual_value is None else constraint.dual_value
        return self._dual_unit * np.broadcast_to(value, constraint.shape)


def _units(model: Model, unit_cost: float) -> Array:
    """What a unit coefficient does: through its column, or through its penalty if that is more."""
    units, structure = model.design.units, model.structure
    if not structure.is_absolute:
        return units
    prices = structure._subgradient(np.where(structure._pinned(len(units)), 0, 1 / units))
    return np.maximum(units, prices / unit_cost)


def _basis(model: Model, units: Array) -> Matrix:
    """The directions of the step: each feature, but an orthogonal basis of collinear free ones."""
    design, diagonal = model.design, sp.diags_array(1 / units, format="csc")
    loose = model.free & ~model.region.is_bounded & (design.spread > 0)
    if not loose.any() or design.is_sparse or model.region.constraints is not None:
        return diagonal
    span = Span.of(design, np.flatnonzero(loose), model.layout.weights)
    if span.is_well_conditioned:
        return diagonal
    whitening = sp.eye_array(len(units), format="csc")[:, loose] @ sp.csc_array(span.whitening)
    return sp.hstack([diagonal[:, ~loose], whitening], format="csc")
