"""Tall data with the ℓ2 or squared loss: a rotation leaves one more row than unknowns."""

from dataclasses import replace

import numpy as np
from scipy.linalg.blas import dtrsv

from robustreg._support.types import Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._method import Budget, Choose, Iterate, Method
from robustreg.solvers.native._traits import Trait

_TRUSTED_PIVOT = 1e-3
"""Below this ratio of Cholesky pivots, the Gram matrix has lost too many digits, and QR is used."""


class Compressed(Method):
    """With A = QR, the residual is as long as (Qᵀy − Rx, ‖e‖), where e is what Q misses of y."""

    needs = Trait.EUCLIDEAN | Trait.PENALTY_PROX

    @staticmethod
    def pays(block: Block) -> bool:
        return block.A.shape[0] > 2 * block.A.shape[1] and not block.A.design.is_sparse

    def __init__(self, block: Block, start: Iterate, budget: Budget, choose: Choose) -> None:
        super().__init__(block, budget)
        self._Q: Array | None = None
        if (R := _cholesky(block.A.gram())) is None:
            self._Q, R = np.linalg.qr(block.A.matrix())
        self._R = R
        inside, rest = np.zeros(len(R)), block.y
        for _ in range(2):  # The second pass removes the first one's rounding.
            more = self._down(rest)
            inside, rest = inside + more, rest - self._up(more)
        length = np.linalg.norm(rest)
        self._outwards = rest / (length or 1.0)
        small = replace(
            block,
            A=np.asfortranarray(np.vstack([R, np.zeros(len(R))])),
            y=np.append(inside, length),
        )
        u = np.append(self._down(start.u), self._outwards @ start.u)
        self._inner = choose(small, Iterate(start.x, u), budget)

    @property
    def has_stalled(self) -> bool:
        return self._inner.has_stalled

    def advance(self, target: float) -> Iterate:
        fit = self._inner.advance(target)
        return replace(fit, u=self._up(fit.u[:-1]) + fit.u[-1] * self._outwards)

    def _down(self, vector: Array) -> Array:
        """Qᵀ·vector."""
        return (
            dtrsv(self._R, vector @ self.block.A, trans=1) if self._Q is None else vector @ self._Q
        )

    def _up(self, vector: Array) -> Array:
        """Q·vector."""
        return self.block.A @ dtrsv(self._R, vector) if self._Q is None else self._Q @ vector


def _cholesky(gram: Array) -> Array | None:
    try:
        R = np.linalg.cholesky(gram).T
    except np.linalg.LinAlgError:
        return None
    return R if (R.diagonal() > _TRUSTED_PIVOT * np.sqrt(gram.diagonal())).all() else None
