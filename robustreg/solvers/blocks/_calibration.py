"""Changing a sample so that its loss has the derivatives of all the rows.

Newton's model knows only the rows that are now in the curved part of the loss. It fails if a step
takes many others there, or one of high leverage. A calibrated sample agrees with that model for
short steps, and is about right for long ones.
"""

import numpy as np
from scipy.linalg import solve_triangular

from robustreg._support.matrices import weighted_gram
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Model
from robustreg.solvers.blocks._draws import Draws
from robustreg.solvers.blocks._frame import Rows, State
from robustreg.solvers.blocks._probe import Expansion
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import has_fitted_scale, terms_for

_SPARED = 1e-3
"""A row that should not be changed takes this share of a change, since no other may be able to."""

_LEAST_WEIGHT = 0.1
"""Every row keeps this share of its weight."""

_RIDGE = 1e-3
"""Directions with less than this share of the typical curvature are left as they are."""

_NOISE = np.sqrt(EPSILON)
"""Nothing is regressed on scores whose variance is below this. Those of tied rows are rounding
errors divided by the scale, and a fit to them would move the rows at random."""


def calibrated(
    setting: Setting, drawn: Draws, state: State, found: Expansion
) -> tuple[Rows, Model]:
    """The changed rows, and the model on them. Their residuals at `state` are as they were.

    The rows of `drawn` are overwritten.
    """
    calibrate = _for_huber if has_fitted_scale(setting.model.loss) else _by_weights
    rows = drawn_rows(setting, drawn, calibrate(setting, drawn, state, found))
    return rows, setting.model_on(rows)


def drawn_rows(setting: Setting, drawn: Draws, shares: Array) -> Rows:
    """The drawn rows, with weights in these proportions that sum to those of all the rows."""
    X, y = drawn.pieces.rows[:, :-1], drawn.pieces.rows[:, -1]
    return setting.frame.rows(X, y, setting.frame.n_samples * shares / shares.sum())


def _by_weights(setting: Setting, drawn: Draws, state: State, found: Expansion) -> Array:
    """Match the gradient, and return the rows' shares.

    Only the weights change. Shifted rows could be separable where the true ones are not.
    """
    rows, ones = drawn_rows(setting, drawn, drawn.represented), np.ones(len(drawn.pieces))
    smooth, r, scale = terms_for(rows), rows.residuals(state[0]), state[1]
    scores = smooth.derivatives(r, scale)[0][0] / rows.loss.layout.shares
    X = setting.basis.applied(rows.X)
    change = setting.change(True, bool(setting.model.rule.effects))
    terms = np.c_[ones, scores[:, None] * (np.c_[ones, smooth.scale_column(r, scale), X] @ change)]
    freedoms = 1 + _SPARED - drawn.chances
    return _weights(drawn.represented, freedoms, terms, np.r_[1, found.descent @ change])


def _for_huber(setting: Setting, drawn: Draws, state: State, found: Expansion) -> Array:
    """Match the gradient and the Hessian, and return the rows' shares."""
    (point, scale), epsilon, (T, B) = state, setting.total_jump / 2, setting.whitened
    change = setting.change(True, True)
    descent, gram = found.descent @ change, scale * change.T @ found.hessian @ change
    scores = (drawn.pieces.distances / scale).clip(-epsilon, epsilon)
    is_curved, freedoms = np.abs(scores) < epsilon, 1 + _SPARED - drawn.chances

    # The weights match the derivatives in the level, and in the scale: (1 − mean score²)/2.
    terms = np.c_[np.ones(len(scores)), scores, scores**2, is_curved, is_curved * scores]
    totals = np.r_[1, descent[0], 1 + 2 * descent[1], gram[0, :2]]
    shares = _weights(drawn.represented, freedoms, terms, totals)

    # The rows in the curved part match the rest of the Hessian, and the others that of the slope.
    white = drawn.pieces.rows[:, :-1] @ T
    if is_curved.any():
        columns = np.c_[terms[is_curved, :2], white[is_curved]]
        white[is_curved] = _with_gram(columns, shares[is_curved], gram)
    shifts = freedoms * scores * (1 + _SPARED - is_curved)
    shifts /= shares * shifts @ scores or 1.0  # Every drawn row may be fitted exactly.
    white += np.outer(shifts, descent[2:] - shares * scores @ white)

    rows = np.matmul(white, np.c_[B, B @ point.coef], out=drawn.pieces.rows)
    rows[:, -1] += point.level + drawn.pieces.distances
    return shares


def _weights(given: Array, freedoms: Array, terms: Array, totals: Array) -> Array:
    """The nearest weights that give the terms these totals (Deville and Särndal, 1992).

    Each changes in proportion to its entry of `freedoms`.
    """
    factors = np.linalg.lstsq(weighted_gram(terms, given * freedoms), totals - given @ terms)[0]
    return given * np.maximum(1 + freedoms * (terms @ factors), _LEAST_WEIGHT)


def _with_gram(columns: Array, weights: Array, wanted: Array) -> Array:
    """All but the first two columns, changed least so that the Gram matrix is `wanted`.

    Their regression on the first two is replaced, and what that leaves is mapped linearly. This is
    quadratic resampling (Barraquand, 1995).
    """
    own = weighted_gram(columns, weights)
    ridge = _RIDGE * np.maximum(own, wanted).diagonal().mean() * np.eye(len(own) - 2)
    (own_fit, own_rest), (fit, rest) = _regression(own), _regression(wanted)
    lower = np.linalg.cholesky(rest + ridge)
    inverse = solve_triangular(lower, np.eye(len(lower)), lower=True)
    values, axes = np.linalg.eigh(inverse @ (own_rest + ridge) @ inverse.T)
    linear = inverse.T @ axes / np.sqrt(values) @ (lower @ axes).T
    return columns @ np.r_[fit - own_fit @ linear, linear]


def _regression(gram: Array) -> tuple[Array, Array]:
    """The coefficients of the other columns on the first two, and the Gram matrix of the errors."""
    fit = np.linalg.lstsq(gram[:2, :2], gram[:2, 2:], _NOISE)[0]
    return fit, gram[2:, 2:] - gram[2:, :2] @ fit
