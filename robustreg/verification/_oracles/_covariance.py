"""The oracle of ΔᵀΔ/n ⪯ FᵀF, with no semidefinite program."""

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._support.types import Array
from robustreg.sets import Covariance, set_ops
from robustreg.sets.piece import Piece
from robustreg.verification._oracles._oracle import Oracle, Push, Pusher, oracle_for, rank_one


@oracle_for.register(Covariance)
class CovarianceOracle(Oracle):
    """The members are √n·V·F with ‖V‖₂ ≤ 1, and uᵀV(F coef) is largest at a V of rank one."""

    region: Covariance
    is_structured = True

    def against(self, coef: Array) -> Pusher:
        factor = set_ops.root(self.region)
        image = factor @ coef
        right = image @ factor / (np.linalg.norm(image) or 1)

        def push(u: Array, rows: Layout) -> Push:
            left = u / rows.counts
            left = left / (_root_mean_square(left, rows) or 1)
            return Push(left * (right @ coef), lambda: [Piece.of_features(-left, right)])

        return push

    def excess(self, pieces: list[Piece], rows: Layout) -> float:
        """A disturbance of rank one has the second moment of a single row."""
        if (factors := rank_one(pieces)) is None:
            return super().excess(pieces, rows)
        row = _root_mean_square(factors[0], rows) * factors[1]
        return set_ops.excess(self.region, row[None], np.zeros(1), Layout(rows.features, Axis(1)))


def _root_mean_square(values: Array, rows: Layout) -> float:
    return float(np.sqrt(rows.shares @ values**2))
