"""The lower bound of a linearized dual vector, once a pass has measured its products with X."""

from dataclasses import replace

import numpy as np

from robustreg._data.blocks import SUMMED
from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.norms import Norm, norm_ops
from robustreg.solvers.blocks._frame import State
from robustreg.solvers.blocks._probe import Findings, Linearized
from robustreg.solvers.blocks._setting import Setting


def proof(
    setting: Setting, penalty: Norm, dual: Linearized, at: State, found: Findings, objective: float
) -> tuple[float, Linearized] | None:
    """The bound, less the cost of any miss in the predicted products, and the vector that has it.

    The pass was made `at` a state, and `objective` is one that some point reaches. None means that
    the vector is not feasible.
    """
    (value, total, size, squares), products, (point, scale) = found.dual[:4], found.dual[4:], at
    errors = products - dual.products
    misses = np.abs(np.r_[total * setting.model.fit_intercept, errors])
    of_box = 0.0 if dual.price is None else abs(size - dual.price)
    allowed = ROUNDING * size * np.r_[SUMMED, SUMMED, setting.data.rounded_at]
    # Along a dependence between columns, a miss is only the rounding of their entries.
    in_span = np.abs(setting.basis.applied(errors) @ setting.coordinates.of_columns)
    is_rounding = np.r_[of_box, misses[0], np.minimum(misses[1:], in_span)] <= allowed
    shrink = min(found.shrink, 1 / np.sqrt(max(squares, 1)))
    # A miss counts at the optimum, which is allowed to be up to twice as large as the point.
    value += dual.offset - 2 * misses @ np.abs(np.r_[point.level, point.coef])
    value -= of_box * scale + _cost_of(np.where(is_rounding[2:], 0, in_span), penalty, objective)
    if not (is_rounding[:2].all() and np.isfinite(value)):
        return None
    return shrink * value, replace(dual, shrink=shrink)


def _cost_of(misses: Array, penalty: Norm, objective: float) -> float:
    """The most that misses·|coef| can be at the optimum, whose penalty is below any objective.

    A column whose rows have no curvature has a product that no step can correct.
    """
    if not misses.any():
        return 0.0
    if not penalty.is_absolute or misses[norm_ops.free(penalty, len(misses))].any():
        return np.inf
    return norm_ops.dual_value(penalty, misses) * objective
