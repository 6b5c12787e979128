"""A quadratic model of the loss plus the penalty, as a block with as many rows as unknowns."""

from dataclasses import replace

from robustreg._support.cholesky import Cholesky
from robustreg._support.types import Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._losses import Squared
from robustreg.solvers.native._method import Budget, Choose, Iterate


class QuadraticModel:
    """With the Hessian RᵀR, the model is a squared loss on the rows of R.

    `curvature` is the typical size of the Hessian's diagonal, to which `ridge` is added.
    """

    def __init__(
        self, block: Block, hessian: Array, curvature: float, ridge: Array | float
    ) -> None:
        self._factor = Cholesky(hessian, ridge)
        self._block = replace(
            block, A=self._factor.upper, loss=Squared(), null_loss=0.0, curvature=curvature
        )

    def minimizer(
        self, x: Array, descent: Array, accuracy: float, budget: Budget, choose: Choose
    ) -> Array:
        """The proximal Newton point, for the model at x whose gradient is −`descent`."""
        R, step = self._block.A, self._factor.solve(descent)
        if not self._block.penalty.size:
            return x + step
        model = replace(self._block, y=R @ (x + step))
        # Under a faint penalty, the unpenalized Newton point is all but the answer.
        start = min(x, model.penalty.clipped(x + step), key=model.objective)
        return choose(model, Iterate(start, model.y - R @ start), budget).advance(accuracy).x
