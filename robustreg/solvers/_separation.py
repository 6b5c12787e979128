"""Detecting classes that can be separated, for which the logistic loss has no minimizer.

That is so if the coefficients can move, at no cost, in a direction that lowers no row's worst
margin and raises some row's (Albert and Anderson, 1984). A fit usually proves or disproves that
at little cost. Otherwise the direction is sought by a linear program (Konis, 2007).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._conic.rays import ray_form
from robustreg._data.design import ROUNDING, design_of
from robustreg._data.span import MOST_FACTORED, Span, span_of
from robustreg._render.cards import feature_listing
from robustreg._support.matrices import beside, typical
from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model, Point
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.sets.effects import Relative
from robustreg.solvers._hidden import fill_advice

_FAR = 1e12
"""A fit that separates the classes has no loss left at this multiple of itself."""

_NEGLIGIBLE = 1e-6
"""A slope or a margin below this share of the largest counts as zero."""

_FEASIBLE = 1e-8
"""The share of the largest margin by which a solver's direction may lower another."""

_LONGEST = 1e3
"""A direction of fewer columns may be this much longer. Without bounds, CVXPY 1.9.0 finds none
under relative errors."""

_STRICT: dict[str, Any] = {"primal_feasibility_tolerance": 1e-10, "small_matrix_value": 1e-12}
"""The least values that HiGHS takes. By default it would miss `_FEASIBLE`."""


class SeparatedError(SpecificationError):
    """The loss has no minimizer."""


def separated(model: Model, direction: Array) -> SeparatedError:
    """The error that names the columns of a separating direction."""
    sizes, names = np.abs(direction) * model.design.spread, model.layout.features.names
    used = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max()).tolist()
    columns = feature_listing(names, used)
    if cause := fill_advice(model):
        return SeparatedError(
            f"The classes seem separable, wholly or for some rows, by the columns {columns}. Then "
            f"the loss {model.loss!r} has no minimizer. {cause}"
        )
    is_disturbed = norm_ops.value(model.structure, direction) > 0 and not model.free[used].all()
    despite = ", even under the set's worst disturbance" if is_disturbed else ""
    larger = "enlarge the set, " if is_disturbed else ""
    return SeparatedError(
        f"The loss {model.loss!r} has no minimizer: the classes are separable, wholly or for some "
        f"rows, by the columns {columns}{despite}. The loss falls for ever as their coefficients "
        f"grow. Add a penalty on them, such as penalty=0.01 * L2(), {larger}give bounds, or use "
        "Hinge()."
    )


def refuse_separable(model: Model, point: Point) -> None:
    """Raise if the model has no minimizer. `point` is where a solver ended."""
    refuse_one_class(model)
    if (direction := separating_direction(model, point)) is not None:
        raise separated(model, direction)


def refuse_one_class(model: Model) -> None:
    if model.loss.falls_for_ever and model.fit_intercept and not np.ptp(model.layout.signs):
        raise SpecificationError(
            f"The loss {model.loss!r} has no minimizer: sample_weight is zero for all of one "
            "class, so the loss falls for ever as the intercept grows. Give both classes weight."
        )


def separating_direction(model: Model, point: Point) -> Array | None:
    """Coefficients along which the objective falls for ever, if there are any.

    Under nonlinear `constraints`, only directions that leave those as they are can be found.
    """
    search = _search(model, point)
    return None if search is None else search()


def may_be_separable(model: Model, point: Point) -> bool:
    """False if the fit `point` proves that there is a minimizer. No direction is sought."""
    return _search(model, point) is not None


def _search(model: Model, point: Point) -> Callable[[], Array | None] | None:
    """What is left to do to find a separating direction, or None if there is none."""
    if not model.loss.falls_for_ever:
        return None
    region, size = model.region, model.n_features
    low, high = -1.0 * np.isinf(region.lower), 1.0 * np.isinf(region.upper)
    direction = np.where(np.where(point.coef > 0, high, low) == 0, 0, point.coef)
    direction = np.where(norm_ops.free(model.penalty, size), direction, 0)
    if _separates(model, direction, point.level):
        allowed = _nearest_allowed(model, direction, low, high)
        if _separates(model, allowed, point.level):
            return lambda: allowed
    # Any other direction leaves some margin at zero, which only a box that spares rows allows.
    rule = model.rule
    uniform = [e.priced(1.0)[0] for e in rule.effects if not e.differs_by_row]
    held = norm_ops.add_up([model.penalty, *uniform], size)
    free = np.flatnonzero(norm_ops.free(held, size) & (low < high))
    selection = sp.eye_array(size, format="csc")[:, free]
    flat = norm_ops.visible_flat(held, model.design).directions
    basis = sp.hstack([selection, sp.csc_array(flat)], format="csc")
    if not basis.shape[1]:
        return None
    images = _images(model, free, basis)
    widths = [effect.size(point.coef) for effect in rule.effects if effect.is_box]
    u = model.loss.subgradient(model.residuals(point) + model.layout.signs * sum(widths))
    rounded_at = np.r_[model.design.rounded_at @ abs(basis), [0] * model.fit_intercept]
    tested = images if flat.size else _disturbed(model, u, free, images)
    is_suspect = _suspects(u, tested, rounded_at)
    if not (kept := np.flatnonzero(is_suspect[: basis.shape[1]])).size:
        return None
    basis, images = basis[:, kept], images[:, np.r_[kept, basis.shape[1] : images.shape[1]]]
    # To keep within the region or to narrow a box, a direction may need a part that X maps to zero.
    is_limited = rule.effects or region.is_bounded.any() or region.constraints is not None
    unseen = norm_ops.unseen_flat(held, model.design) if is_limited else flat[:, :0]
    return partial(_solved, model, basis, unseen, images, low, high)


def _separates(model: Model, direction: Array, level: float) -> bool:
    return bool(direction.any()) and model.objective(Point(_FAR * direction, _FAR * level)) == 0


def _within_region(
    model: Model, direction: cp.Expression, low: Array, high: Array
) -> list[cp.Constraint]:
    """Linear constraints under which no bound or constraint ever stops `direction`."""
    region, units = model.region, model.design.units
    signs = [
        side * cp.multiply(units, direction)[at] <= 0
        for side, ends in ((-1, low), (1, high))
        if (at := np.flatnonzero(ends == 0)).size
    ]
    if region.constraints is None:
        return signs
    body = Body(region.stated_constraints, len(units), "the constraints", 1 / units)
    return [*signs, *ray_form(body, direction)]


def _nearest_allowed(model: Model, direction: Array, low: Array, high: Array) -> Array:
    """The unpenalized direction nearest to one that only `constraints` can stop. It may be zero."""
    if model.region.constraints is None:
        return direction
    units, step = model.design.units, cp.Variable(len(direction))
    length = np.abs(units * direction).max()
    can_move = norm_ops.free(model.penalty, len(units))
    allowed = _within_region(model, step / units, low * can_move, high * can_move)
    problem = cp.Problem(cp.Minimize(cp.norm1(step - units * direction / length)), allowed)
    if conic.run(problem, "HIGHS") not in conic.SOLVED:
        return 0 * direction
    found = conic.value_of(step)
    return np.where(np.abs(found) > _NEGLIGIBLE, found, 0) * length / units


def _images(model: Model, free: Array, basis: Matrix) -> Matrix:
    """The predictions of each direction in `basis`, and then of the intercept."""
    design = model.design
    rest = [design.dot(direction) for direction in basis[:, len(free) :].T.toarray()]
    rest += [np.ones(design.shape[0])] * model.fit_intercept
    return beside([design.columns(free).matrix(), np.reshape(rest, (-1, design.shape[0])).T])


def _disturbed(model: Model, u: Array, free: Array, images: Matrix) -> Matrix:
    """The `free` columns under the relative errors that come nearest to cancelling Xᵀu.

    Classes that overlap under one disturbance of the set cannot be separated under the worst.
    """
    if not (boxes := [e for e in model.rule.effects if isinstance(e, Relative)]):
        return images
    readings, size = boxes[0].readings[:, free], len(free)
    limits = np.broadcast_to(sum(box.fractions for box in boxes), model.n_features)[free]
    prices, products = np.abs(u) @ readings, model.design.transposed_dot(u)[free]
    fractions = (products / np.where(prices > 0, prices, np.inf)).clip(-limits, limits)
    by_column = sp.diags_array(fractions, shape=(size, images.shape[1]))
    return images - sp.diags_array(model.layout.signs) @ readings @ by_column


def _suspects(u: Array, images: Matrix, rounded_at: Array) -> Array:
    """A mask of the columns that a separating direction may use, given the fit's slopes u.

    If some rows' slopes can be made orthogonal to the columns with their signs intact, no such
    direction moves those rows (Stiemke's lemma). It can only use columns that are dependent there,
    to within the rounding of their entries.
    """
    sizes, is_suspect = np.abs(u), np.ones(images.shape[1], bool)
    rows = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max())
    whole = design_of(images, None, centered=False, rounded_at=rounded_at)
    if not (chosen := np.flatnonzero(whole.spread > 0)).size:
        return ~is_suspect
    if not rows.size or (len(rows) < len(u) and whole.is_sparse and len(chosen) > MOST_FACTORED):
        return is_suspect
    part = design_of(images[rows], sizes[rows], centered=False, rounded_at=rounded_at)
    if not (seen := np.flatnonzero(part.spread > 0)).size:
        return is_suspect
    corrected = span_of(part, seen, sizes[rows]).corrected(u[rows])
    if corrected is None or (corrected / u[rows] <= _NEGLIGIBLE**0.5).any():
        return is_suspect
    if len(rows) == len(u):
        return ~is_suspect
    span = Span.of(part, seen, sizes[rows])
    rank = span.whitening.shape[1]
    if rank == len(chosen) or rank >= Span(whole, chosen, None).whitening.shape[1]:
        return ~is_suspect
    is_suspect[seen] = span.dependent
    return is_suspect


def _balanced(images: Matrix, has_intercept: bool) -> tuple[Matrix, Array, Array]:
    """The images with typical entries of 1 and none larger, and the columns' and rows' divisors.

    Medians keep a few far rows from pushing the others below a solver's tolerance.
    """
    if has_intercept and not sp.issparse(images):
        centred = images - np.r_[np.median(images[:, :-1], axis=0), 0]
        images = centred * (np.abs(centred) > ROUNDING * np.abs(images).max(axis=0))
    columns = sp.csc_array(images)
    entries = np.split(np.abs(columns.data), columns.indptr[1:-1])
    units = np.array([typical(sizes) or 1.0 for sizes in entries])
    columns = columns @ sp.diags_array(1 / units)
    lengths = abs(columns).max(axis=1).toarray().ravel().clip(min=1)
    return sp.diags_array(1 / lengths) @ columns, units, lengths


def _solved(
    model: Model, basis: Matrix, unseen: Array, images: Matrix, low: Array, high: Array
) -> Array | None:
    """A direction in which no worst margin is negative and some are positive, if there is one."""
    images, units, lengths = _balanced(images, model.fit_intercept)
    step = cp.Variable(images.shape[1], bounds=[-_LONGEST, _LONGEST])
    direction = basis @ (step / units)[: basis.shape[1]]
    if unseen.size:
        direction = direction + unseen @ cp.Variable(unseen.shape[1])
    margins = cp.multiply(model.layout.signs, images @ step)
    constraints = _within_region(model, direction, low, high)
    boxes = [effect for effect in model.rule.effects if effect.differs_by_row]
    for box in boxes:
        width, definitions = box.size_form(direction, 0.0)
        margins, constraints = margins - width / lengths, constraints + definitions

    def best(objective: cp.Minimize | cp.Maximize, *limits: cp.Constraint) -> Array | None:
        problem = cp.Problem(objective, [*limits, *constraints])
        solver, options = ("HIGHS", _STRICT) if problem.is_lp() else ("CLARABEL", {})
        if conic.run(problem, solver, **options) not in conic.SOLVED:
            return None
        found, worst = conic.value_of(direction), conic.value_of(margins)
        is_clear = worst.max() > _NEGLIGIBLE and worst.min() >= -_FEASIBLE * worst.max()
        return found if is_clear and found.any() else None

    if (found := best(cp.Maximize(cp.sum(margins)), margins >= 0, step >= -1, step <= 1)) is None:
        return None
    # The columns are to be named, so those that only cancel each other are left out.
    as_wide = margins >= conic.value_of(margins).clip(min=0)
    fewer = best(cp.Minimize(cp.norm1(step[: basis.shape[1]])), as_wide)
    return found if fewer is None else fewer
