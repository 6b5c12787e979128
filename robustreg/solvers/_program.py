"""A model as a CVXPY problem in which every quantity is of order one.

On unscaled data Clarabel and SCS call wrong answers optimal. So the unknown here is the step from
an origin, in units that make the objective at the origin about n. Starting again from a good point
therefore magnifies what error is left.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.linalg import orth

from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._data.span import Span
from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model, Point
from robustreg.errors import SolverError
from robustreg.losses.rules import Lowered
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import gap_scale
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers._rounding import made_finite

_MOST_PRICES = 100
"""Each price costs an evaluation of the norms, which may be a sort or a conic solve."""


class ConicProgram:
    """The model, with its set and penalty multiplied by the CVXPY Parameter `scale`.

    Attributes
    ----------
    unit
        The unit of the objective: its value at the origin, but no less than `floor`.
    size
        The unit of the residuals.
    resolution
        The unit of each coefficient. Solvers' errors are small multiples of it.
    """

    def __init__(
        self, model: Model, origin: Point, floor: float = 0.0, whiten_all: bool = False
    ) -> None:
        self._model, self._origin = model, origin
        layout, design, degree = model.layout, model.design, model.loss.degree
        self.unit = max(gap_scale(model, model.objective(origin)), floor) or 1.0
        self.size = model.loss.residual_size(self.unit)
        unit_loss = self.unit / self.size**degree
        self._dual_unit = unit_loss * self.size ** (degree - 1) / layout.n_rows
        resolution = self.size / _units(model, layout.n_rows * self._dual_unit)
        allowed = _allowed_changes(model, origin, resolution)
        self.resolution = (
            np.nan_to_num(resolution, nan=self.size) if allowed is None else allowed.units
        )
        self._units = self.size / self.resolution
        self._basis = _basis(model, self._units, whiten_all)
        self._step, self._level = cp.Variable(self._basis.shape[1]), cp.Variable()
        self.scale = cp.Parameter(nonneg=True, value=1.0)

        # A sparse matrix is never centred. Its means go into the level instead.
        columns, start = design.matrix() @ self._basis, model.residuals(origin) / self.size
        ones, self._rotation = np.full(layout.n_rows, float(model.fit_intercept)), None
        if is_compressible(model):
            roots = np.sqrt(layout.counts)[:, None]
            Q, R = np.linalg.qr(roots * np.c_[columns, ones, start])
            columns, ones, start, self._rotation = R[:, :-2], R[:, -2], R[:, -1], roots * Q
        fitted = columns @ self._step + (self._level * ones if model.fit_intercept else 0)
        residuals = cp.Variable(len(start))
        self._balance = residuals == start - fitted

        change = self._basis @ self._step
        coef = origin.coef / self.size + change
        if self._rotation is None:
            rule = model.rule.in_units(self.size)
            self._worst = rule.lower(residuals, self.scale * coef, self.scale / self.size)
        else:
            length = cp.norm2 if degree == 1 else cp.sum_squares
            self._worst = Lowered(length(model.loss.factor ** (1 / degree) * residuals), [])
        penalty, definitions = norm_ops.form(
            model.penalty, self.scale / self.size ** (degree - 1) * coef
        )
        self._bounds = [
            *self._bound(change, model.region.lower, -1),
            *self._bound(change, model.region.upper, 1),
        ]
        constraints = [self._balance, *self._worst.constraints, *definitions]
        constraints += [constraint for constraint, _, _ in self._bounds]
        constraints += _finite(model, cp.multiply(self._units, coef), 1 / self._units)
        self._rows = None
        if allowed is not None:
            membership, self._rows = allowed.priced_form(self.size * change)
            constraints += membership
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
        level += model.design.offset @ change
        return Point(self._origin.coef + change, self._origin.level + level)

    def multipliers(self) -> Multipliers:
        pressure, box = np.zeros(self._model.n_features), self._worst.box
        for constraint, chosen, factors in self._bounds:
            pressure[chosen] += self._multiplier(constraint) * factors
        widths = None if box is None else self._multiplier(box)
        rows = None
        if self._rows is not None:
            rows = self._rows(self._origin.coef, self.size, self._dual_unit)
            if rows is None:
                raise SolverError("The solver gave no multipliers for the constraints.")
        u = -self._multiplier(self._balance)
        u = u if self._rotation is None else self._rotation @ u
        return Multipliers(u, widths, pressure, rows)

    def _multiplier(self, constraint: cp.Constraint) -> Array:
        return self._dual_unit * conic.multiplier_of(constraint)


def is_compressible(model: Model) -> bool:
    """Whether the loss sees only the residuals' length, so that a QR factorization leaves few."""
    (n_rows, size), is_plain = model.design.shape, not model.rule.effects
    is_tall = n_rows > 2 * (size + 2) and not model.design.is_sparse
    return is_plain and is_tall and model.loss.exponent == 2


def nearest_feasible(model: Model, coef: Array) -> Array | None:
    """Coefficients near `coef` that are allowed and have a finite objective, if any are."""
    region, ones = model.region, np.ones(model.n_features)

    def constraints(x: cp.Expression) -> list[cp.Constraint]:
        return [*region.form(x), *_finite(model, x, ones)]

    if all(not c.variables() and conic.holds(c) for c in constraints(cp.Constant(coef))):
        return coef
    found = Body(constraints, model.n_features, "the constraints").nearest(coef)
    if found is None:
        return None
    finite = np.where(norm_ops.pinned(model.structure, len(coef)), 0, found)
    return made_finite(model, finite.clip(region.lower, region.upper), 1 / model.design.units)


def _allowed_changes(model: Model, origin: Point, resolution: Array) -> Body | None:
    """The steps from the origin that the user's constraints allow, if there are constraints."""
    if model.region.constraints is None:
        return None

    def constraints(change: cp.Variable) -> list[cp.Constraint]:
        return model.region.stated_constraints(origin.coef + change)

    return Body(constraints, model.n_features, "the constraints", resolution)


def _finite(model: Model, x: cp.Expression, units: Array) -> list[cp.Constraint]:
    """Constraints that keep the norms finite at units·x.

    The norms' own forms imply them, but too faintly to be heard if their weight is tiny.
    """
    pinned = np.flatnonzero(norm_ops.pinned(model.structure, x.size))
    barred = norm_ops.barred(model.structure, x.size) * units[:, None]
    return [
        *([x[pinned] == 0] if pinned.size else []),
        *([x @ orth(barred / np.linalg.norm(barred, axis=0)) == 0] if barred.size else []),
    ]


def _units(model: Model, unit_cost: float) -> Array:
    """What a unit coefficient does: through its column, or through its penalty if that is more.

    It is NaN for a coefficient that does nothing at all.
    """
    spread, structure, size = model.design.spread, model.structure, model.n_features
    prices, is_constant = np.zeros(size), spread == 0
    if structure.is_absolute:
        is_left_out = is_constant | norm_ops.pinned(structure, size)
        prices = norm_ops.subgradient(structure, np.where(is_left_out, 0, 1 / model.design.units))
    # A constant column acts through its penalty alone. If there are many, they share prices.
    priced = np.flatnonzero(is_constant & ~model.free)
    for share in np.array_split(priced, _MOST_PRICES):
        if share.size:
            prices[share] = norm_ops.value(structure, np.eye(1, size, int(share[0]))[0])
    units = np.maximum(spread, prices / unit_cost)
    return np.where((units > 0) & (units < np.inf), units, np.nan)


def _basis(model: Model, units: Array, whiten_all: bool) -> Matrix:
    """The directions of the step: each feature, but an orthogonal basis of collinear free ones.

    Whitening the features that are bounded or constrained helps where those limits leave the short
    directions alone, and harms where they do not. So it is done only if it is asked for.
    """
    design, diagonal = model.design, sp.diags_array(1 / units, format="csc")
    is_limited = model.region.is_bounded | (model.region.constraints is not None)
    loose = model.free & (design.spread > 0) & (whiten_all | ~is_limited)
    if not loose.any() or design.is_sparse:
        return diagonal
    span = Span.of(design, np.flatnonzero(loose), model.layout.weights)
    # A dependence changes no prediction, but a constraint may need the freedom that it gives.
    if span.is_well_conditioned or (span.dependent.any() and is_limited[loose].any()):
        return diagonal
    whitening = sp.eye_array(len(units), format="csc")[:, loose] @ sp.csc_array(span.whitening)
    return sp.hstack([diagonal[:, ~loose], whitening], format="csc")
