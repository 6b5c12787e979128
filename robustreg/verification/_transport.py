"""The transport program of a Wasserstein ball, solved from the loss's values and slopes alone.

    maximize  Σᵢ ∫ ℓ(rᵢ + v) dPᵢ(v)   subject to   Σᵢ ∫ |v|^order dPᵢ(v) ≤ budget^order,

where Pᵢ spreads the share of row i over moves v of its residual. One constraint ties the rows. At
a price for it, each row has a best move of its own. Bisection finds two prices whose moves cost
just over and just under the budget, and a mixture of those two plans spends it exactly. The plan is
feasible however well the best moves were found.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from robustreg._support.types import Array
from robustreg.losses.loss_ops import BoundLoss, RowLoss

_FAR = 1e9
"""Order 1 may have no worst distribution. A mass that goes this many times as far as any residual
or the budget comes within about the reciprocal of the supremum."""

_TRIAL_MOVES = np.array([0, 1, -1, 30, -30, 1e4, -1e4])[:, None]
"""Under order 2, a row's search starts from these multiples of the budget, and from far away."""

_ASCENTS = 3
_BISECTIONS = 34
_PRICE_RANGE = 30.0
"""The logarithm of the price is sought within this distance of a first guess."""


def worst_plan(loss: BoundLoss, r: Array, budget: float, order: int) -> tuple[Array, Array]:
    """Two moves for each row, and the share of the row that makes each. Both have two columns."""
    shares, far = loss.layout.shares, _FAR * (np.abs(r).max() + budget)
    values, slopes = _row_loss(loss)
    starts = np.array([[0], [far], [-far]]) + 0 * r
    if order == 2:
        starts = np.r_[budget * _TRIAL_MOVES + 0 * r, starts[1:] / np.sqrt(_FAR)]

    def best_moves(price: float) -> tuple[Array, float]:
        moves = starts
        for _ in range(_ASCENTS if order == 2 else 0):  # Each maximizes a tangent, less the cost.
            moves = (slopes(r + moves) / (2 * price)).clip(-far, far)
        gains = np.nan_to_num(values(r + moves) - price * np.abs(moves) ** order, nan=-np.inf)
        best = np.take_along_axis(moves, gains.argmax(axis=0)[None], axis=0)[0]
        return best, float(shares @ np.abs(best / budget) ** order)

    with np.errstate(over="ignore", invalid="ignore"):
        steepest = np.abs(slopes(r + (np.abs(r).max() + budget) * _TRIAL_MOVES[1:3])).max() or 1
        guess = np.log(steepest / budget ** (order - 1))
        cheap, dear = guess - _PRICE_RANGE, guess + _PRICE_RANGE
        (over, most), (under, least) = best_moves(np.exp(cheap)), (0 * r, 0.0)
        for _ in range(_BISECTIONS if most > 1 else 0):
            middle = (cheap + dear) / 2
            moves, cost = best_moves(np.exp(middle))
            if cost > 1:
                cheap, over, most = middle, moves, cost
            else:
                dear, under, least = middle, moves, cost
    mixed = (1 - least) / (most - least) if most > 1 else 1.0
    # Only rows that jump between the two prices are split. A common move costs no more.
    is_same = np.abs(over - under) <= 1e-6 * np.abs(over)
    under = np.where(is_same, mixed * over + (1 - mixed) * under, under)
    portions = np.where(is_same, 0, mixed)
    return np.c_[over, under], np.c_[portions, 1 - portions]


def _row_loss(loss: BoundLoss) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    """A loss of one residual, whose mean stands in for `loss`, and its slope."""
    if loss.is_separable:
        return cast(RowLoss, loss).row_values, cast(RowLoss, loss).row_slopes
    if (p := loss.exponent) is not None and p < np.inf:  # The norm rises with the mean of |r|^p.
        return lambda v: np.abs(v) ** p, lambda v: p * np.sign(v) * np.abs(v) ** (p - 1)
    return np.abs, np.sign  # Far out, every other loss grows like this.
