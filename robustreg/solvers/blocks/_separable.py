"""Recognizing, from what a pass has found, classes that leave the logistic loss no minimizer.

A direction that costs nothing, lowers no margin and raises some proves it (Albert and Anderson,
1984). If the classes are wholly separable, the fit becomes such a direction. If only some rows
are, Newton's steps do, or else the part of the final fit along which the loss has no curvature.
"""

from functools import partial

import numpy as np
from scipy.linalg import block_diag

from robustreg._data.blocks import Slab
from robustreg._render.cards import feature_label
from robustreg._support.text import listing
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.solvers.blocks._frame import Frame, Rows
from robustreg.solvers.blocks._passes import Asking, Sums
from robustreg.solvers.blocks._setting import Setting

_NEGLIGIBLE = 1e-6
"""A change below this share of the largest counts as zero."""

_NEARLY = 1e-2
"""A step nearly separates if it takes from no margin more than this share of the most it adds."""

_LONG = 0.5
"""A step along such a direction adds about 1 to the nearest margins, at any stage of the fit."""

_FLAT, _LEAKED = (1e-12, 1e-8, 1e-4), 1e-3
"""Shares of the typical curvature that may count as none. A direction found from them has errors of
up to this share of its largest entry."""

_MOST_STRETCH = 8


class SeparatedError(SpecificationError):
    """The loss has no minimizer."""


def stretch(model: Model, point: Point, slope: float, curvature: float) -> float:
    """How many times as large a fit to nearly separable classes should be, or else 1.

    At s times the point the loss is about C/s + D·s, where D comes from the misclassified rows.
    `slope` and `curvature` are its derivatives at s = 1. A Newton step can only reach s = 1.5.
    """
    region = model.region
    is_cone = region.constraints is None and all(
        (np.isinf(ends) | (ends == 0)).all() for ends in (region.lower, region.upper)
    )
    if not model.loss.falls_for_ever or model.rule.effects or not is_cone or curvature <= 0:
        return 1.0
    C = curvature / 2
    D = max(slope + norm_ops.value(model.penalty, point.coef) + C, C / _MOST_STRETCH**2)
    return max(float(np.sqrt(C / D)) / 1.5, 1.0)


def may_be_endless(model: Model, margins: Array) -> bool:
    """Whether a step was so long that it may be nearing a separating direction."""
    return bool(model.loss.falls_for_ever and model.free.any() and -margins[2] > _LONG)


def nearly_separates(margins: Array) -> bool:
    """Whether Newton's steps are turning into a separating direction, and must be left to do so."""
    return bool(-margins[2] > _LONG and margins[1] > _NEARLY * margins[2])


def refuse_if_separated(model: Model, point: Point, before: Point, margins: Array) -> None:
    """`margins` is that of `Findings`, for the step from `before` to `point`."""
    if not model.loss.falls_for_ever or model.region.constraints is not None:
        return
    least, least_gain, most_gain = margins * [1, 1, -1]
    is_endless = most_gain > _LONG and least_gain >= -_NEGLIGIBLE
    # The worst margins have a box's width in them, but the gains do not.
    fit, step = (point.coef, model.penalty), (point.coef - before.coef, model.structure)
    for direction, cost in [fit] * bool(least > 0) + [step] * bool(is_endless):
        sizes = np.abs(direction) * model.design.spread
        direction = np.where(sizes > _NEGLIGIBLE * sizes.max(), direction, 0)
        ends = np.where(direction > 0, model.region.upper, model.region.lower)[direction != 0]
        if ends.size and np.isinf(ends).all() and norm_ops.value(cost, direction) == 0:
            used, names = np.flatnonzero(direction).tolist(), model.layout.features.names
            columns = listing([feature_label(names, at) for at in used], str)
            raise SeparatedError(
                f"The loss {model.loss!r} has no minimizer: the classes are separable, wholly or "
                f"for some rows, by the columns {columns}. Add a penalty on them, such as "
                "penalty=0.01 * L2(), give bounds, or use Hinge()."
            )


def refuse_if_flat(setting: Setting, model: Model, point: Point, hessian: Array) -> Asking[None]:
    """Rows that a step has taken far past the boundary have no loss, and so cause no more steps.

    This takes a pass only if the sample agrees with a direction.
    """
    if not (model.loss.falls_for_ever and model.free.any()) or model.region.constraints is not None:
        return
    T, B, is_applied = setting.whitened
    change = block_diag([[model.fit_intercept], [0]], np.eye(len(B)) if is_applied else T)
    values, axes = np.linalg.eigh(change.T @ hessian @ change)
    rows = setting.sampled_rows  # The one with the least margin is surely not separated.
    unmoved = rows.X[(rows.loss.layout.signs * rows.residuals(point)).argmax()]
    for share in _FLAT:
        flat = axes[:, values <= share * hessian[0, 0]]
        coef = T @ flat[1:] @ (np.r_[point.level, B @ point.coef] @ flat)
        sizes = np.abs(coef) * model.design.spread
        coef[sizes <= _LEAKED * sizes.max()] = 0
        direction = Point(coef, -float(unmoved @ coef) * model.fit_intercept)
        if not coef.any() or _moved_margins(rows, direction)[0]:
            continue
        lowered, raised = yield Sums(partial(_in_slab, setting.frame, direction))
        if raised and not lowered:
            before = Point(point.coef - direction.coef)
            refuse_if_separated(model, point, before, np.array([0, 0, -1]))
        return


def _in_slab(frame: Frame, direction: Point, slab: Slab) -> tuple[int, int]:
    return _moved_margins(frame.centered(slab), direction)


def _moved_margins(rows: Rows, direction: Point) -> tuple[int, int]:
    """How many margins a direction lowers, and how many it raises."""
    gains = rows.loss.layout.signs * rows.moved(direction)
    return int((gains < -_NEGLIGIBLE).sum()), int((gains > _LONG).sum())
