"""Detecting classes that can be separated, for which the logistic loss has no minimizer.

That is so if the coefficients can move, at no cost, in a direction that lowers no row's worst
margin and raises some row's (Albert and Anderson, 1984). A fit usually proves or disproves that
at little cost. Otherwise the direction is sought by a linear program (Konis, 2007).
"""

from collections.abc import Callable
from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._conic.rays import ray_form
from robustreg._data.design import design_of
from robustreg._data.span import MOST_FACTORED, Span, span_of
from robustreg._render.cards import feature_label
from robustreg._support.matrices import beside
from robustreg._support.text import listing
from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model, Point
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.sets.effects import Relative

_FAR = 1e12
"""A fit that separates the classes has no loss left at this multiple of itself."""

_NEGLIGIBLE = 1e-6
"""A slope or a margin below this share of the largest counts as zero."""

_FEASIBLE = 1e-8
"""The share of the largest margin by which a solver's direction may lower another."""


def refuse_separable(model: Model, point: Point) -> None:
    """Raise if the model has no minimizer. `point` is where a solver ended."""
    refuse_one_class(model)
    if (direction := separating_direction(model, point)) is None:
        return
    sizes, names = np.abs(direction) * model.design.spread, model.layout.features.names
    used = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max()).tolist()
    columns = listing(used, lambda at: feature_label(names, at))
    is_disturbed = norm_ops.value(model.structure, direction) > 0 and not model.free[used].all()
    despite = ", even under the set's worst disturbance" if is_disturbed else ""
    larger = "enlarge the set, " if is_disturbed else ""
    raise SpecificationError(
        f"The loss {model.loss!r} has no minimizer: the classes are separable, wholly or for some "
        f"rows, by the columns {columns}{despite}. The loss falls for ever as their coefficients "
        f"grow. Add a penalty on them, such as penalty=0.01 * L2(), {larger}give bounds, or use "
        "Hinge()."
    )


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
    if _overlaps(u, images if flat.size else _disturbed(model, u, free, images)):
        return None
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


def _overlaps(u: Array, images: Matrix) -> bool:
    """Whether the fit's slopes u prove that no direction separates.

    They do if they can be made orthogonal to the columns with their signs intact, on rows that
    span as much as all the rows do (Stiemke's lemma).
    """
    sizes = np.abs(u)
    rows = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max())
    whole = design_of(images, None, centered=False)
    chosen = np.flatnonzero(whole.spread > 0)
    if not chosen.size or not rows.size:
        return not chosen.size
    part = design_of(images[rows], sizes[rows], centered=False)
    is_large = whole.is_sparse and len(chosen) > MOST_FACTORED
    if len(rows) < len(u) and (is_large or not part.spread[chosen].all()):
        return False
    if len(rows) < len(u):
        rank = Span.of(part, chosen, sizes[rows]).whitening.shape[1]
        if rank < len(chosen) and rank < Span(whole, chosen, None).whitening.shape[1]:
            return False
    corrected = span_of(part, chosen, sizes[rows]).corrected(u[rows])
    return corrected is not None and bool((corrected / u[rows] > _NEGLIGIBLE**0.5).all())


def _solved(
    model: Model, basis: Matrix, unseen: Array, images: Matrix, low: Array, high: Array
) -> Array | None:
    """A direction in which no worst margin is negative and some are positive, if there is one."""
    units = design_of(images, None, centered=False).units
    step = cp.Variable(images.shape[1], bounds=[-1, 1])
    direction = basis @ (step / units)[: basis.shape[1]]
    if unseen.size:
        direction = direction + unseen @ cp.Variable(unseen.shape[1])
    margins = cp.multiply(model.layout.signs, images @ (step / units))
    constraints = _within_region(model, direction, low, high)
    boxes = [effect for effect in model.rule.effects if effect.differs_by_row]
    for box in boxes:
        width, definitions = box.size_form(direction, 0.0)
        margins, constraints = margins - width, constraints + definitions

    def best(objective: cp.Minimize | cp.Maximize, *more: cp.Constraint) -> Array | None:
        problem = cp.Problem(objective, [margins >= 0, *constraints, *more])
        if conic.run(problem, "HIGHS" if problem.is_lp() else "CLARABEL") not in conic.SOLVED:
            return None
        found, worst = conic.value_of(direction), conic.value_of(margins)
        is_clear = worst.max() > _NEGLIGIBLE and worst.min() >= -_FEASIBLE * worst.max()
        return found if is_clear and found.any() else None

    if (found := best(cp.Maximize(cp.sum(margins)))) is None:
        return None
    # The columns are to be named, so those that only cancel each other are left out.
    enough = cp.sum(margins) >= conic.value_of(margins).sum() / 2
    fewer = best(cp.Minimize(cp.norm1(step[: basis.shape[1]])), enough)
    return found if fewer is None else fewer
