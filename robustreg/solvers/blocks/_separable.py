"""Recognizing, from what a pass has found, classes that leave the logistic loss no minimizer.

A direction that costs nothing, lowers no margin and raises some proves it (Albert and Anderson,
1984). If the classes are wholly separable, the fit becomes such a direction. If only some rows
are, Newton's steps do.
"""

import numpy as np

from robustreg._render.cards import feature_label
from robustreg._support.text import listing
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops

_NEGLIGIBLE = 1e-6
"""A change below this share of the largest counts as zero."""

_LONG = 0.5
"""A step along such a direction adds about 1 to the nearest margins, at any stage of the fit."""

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
