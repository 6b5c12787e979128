"""A loss over boxes, as a few lines in each row's residual r, width w and unknowns of its own."""

from dataclasses import dataclass

import numpy as np

from robustreg._support.types import Array
from robustreg.losses import SquaredError, loss_ops
from robustreg.losses.loss_ops import BoundLoss, RowLoss


@dataclass(frozen=True, eq=False)
class RowLines:
    """The worst loss is the least  Σ costs·own + length_cost·‖body‖₂ + smooth(body).

    The first `n_limits` lines must be at least zero. A further line, if there is one, is the body.

    Attributes
    ----------
    slopes : of shape (n_own + 2, n_lines, n_rows)
        What multiplies each of the row's own unknowns, then r, then w.
    offsets : of shape (n_lines, n_rows)
    costs : of shape (n_own, n_rows)
    """

    slopes: Array
    offsets: Array
    costs: Array
    n_limits: int
    length_cost: float = 0.0
    smooth: RowLoss | None = None


def lines_of(loss: BoundLoss, has_boxes: bool) -> RowLines | None:
    """The lines of a loss, or None if it needs other cones."""
    shares = loss.layout.shares

    def lines(limits: list, body: list, costs: list, **objective: object) -> RowLines:
        """Each line lists its slopes and then its offset."""
        table = np.empty((len(costs) + 3, len(limits) + len(body), len(shares)))
        for at, line in enumerate(limits + body):
            for entries, value in zip(table, line, strict=True):
                entries[at] = value
        own = np.reshape(costs, (len(costs), len(shares)))
        return RowLines(table[:-1], table[-1], own, len(limits), **objective)  # type: ignore[arg-type]

    if isinstance(loss, RowLoss) and loss.is_piecewise_linear:
        return lines([(1, -a, -np.abs(a), -c) for a, c in loss.lines], [], [shares])
    if loss.slopes is not None:
        low, high = loss.slopes
        steepest = np.maximum(high, -low)
        return lines([(1, -a, -np.abs(a), 0) for a in (high, low) / steepest], [], [steepest])

    roots, root_n = np.sqrt(shares * len(shares)), np.sqrt(len(shares))
    if (factor := loss.euclidean_factor) is not None:
        cost = factor * np.sqrt(loss.layout.n_samples) / root_n
        if not has_boxes:
            return lines([], [(roots, 0, 0)], [], length_cost=cost)
        ends = [(1, -1, -1, 0), (1, 1, -1, 0)]
        return lines(ends, [(roots, 0, 0, 0)], [0 * shares], length_cost=cost)
    if loss.dual_ellipsoid is not None and loss.dual_bounds is not None:
        # Huber's loss splits |r| + w into an outlying part, and a part in the body.
        split = [(1, 1, -1, -1, 0), (1, 1, 1, -1, 0), (1, 0, 0, 0, 0)]
        body = [(0, np.sqrt(loss.dual_ellipsoid) * root_n, 0, 0, 0)]
        return lines(split, body, [loss.dual_bounds[1], 0 * shares], length_cost=1 / root_n)

    if not isinstance(loss, RowLoss):
        return None
    if loss.has_hessian and (len(loss.sides) == 1 or not has_boxes):
        return lines([], [(1, loss.sides[0], 0)], [], smooth=loss)
    if loss.is_homogeneous and loss.degree == 2 and len(loss.sides) == 2:
        up, down = np.sqrt(2 * loss.row_values(loss.sides))
        square = loss_ops.bind(SquaredError(), loss.layout)
        ends = [(1, -up, -up, 0), (1, down, -down, 0)]
        return lines(ends, [(1, 0, 0, 0)], [0 * shares], smooth=square)
    return None
