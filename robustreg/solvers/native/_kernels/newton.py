"""The semismooth Newton method (Qi and Sun, 1993) on the dual of one proximal subproblem.

With x(u) = prox of σ·penalty at (center + σAᵀu), the subproblem is solved when

    A·x(u) + r(u) = y,

where r(u) is the residual that the row model answers u with. The left side is the gradient
of a convex function, and its Jacobian is σ·A·BBᵀ·Aᵀ + r′(u). A norm supplies only its prox and B.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from robustreg._support.types import Array, Matrix
from robustreg.norms.norm_ops import Factor
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._kernels.rows import AffineRows, ProximalRows
from robustreg.solvers.native._linear import Product, Saddle, normal_matrix
from robustreg.solvers.native._method import Budget

_FLAT_ENOUGH = 0.5
"""A line search ends when the slope has fallen to this share of its first value."""

_MOST_STEPS, _MOST_TRIALS = 25, 30

_SHORT, _LONG = 0.3, 0.7
"""After a step shorter than the first the damping rises, and after one past the second it falls."""

_FIRST_DAMPING, _NO_DAMPING = 5e-3, 1e-5
"""Damping, at most 1, is a multiple of the identity that is added to the prox's Jacobian."""


class Newton:
    """The iteration for one subproblem.

    The Jacobian knows nothing of the prox's next kinks, and with a norm such as OWL each bold step
    stops at the first of them. So short steps bring on a damping, in the manner of Levenberg and
    Marquardt, which halves the number of steps there.

    Attributes
    ----------
    u, x
        The current dual vector, and x(u).
    mismatch
        y − A·x(u) − r(u), where y − A·x(u) is `residuals` and r(u) is in `response`.
    """

    mismatch: Array
    _solve: Callable[[Array], Array] | None

    def __init__(
        self,
        block: Block,
        center: Array,
        sigma: float,
        rows: AffineRows | ProximalRows,
        u: Array,
        budget: Budget,
        damping: float = 0.0,
    ) -> None:
        self._block, self._center, self._sigma, self._budget = block, center, sigma, budget
        self.rows, self.steps, self._damping, self._peak_damping = rows, 0, damping, 0.0
        self._move_to(u, center + sigma * (block.A.T @ u))
        self._measure()

    @property
    def next_damping(self) -> float:
        """The damping with which the next subproblem should start."""
        return self._peak_damping / 4

    def run(self, is_solved: Callable[[], bool]) -> bool:
        """Step at least once, and on until `is_solved`. Return whether that was reached."""
        while True:
            length = self._search(self.direction())
            self._measure()
            self.steps += 1
            if length < _SHORT:
                self._damping = min(max(4 * self._damping, _FIRST_DAMPING), 1.0)
            elif length > _LONG:
                self._damping /= 10
            self._peak_damping = max(self._peak_damping, self._damping)
            if is_solved():
                return True
            if self.steps == _MOST_STEPS or self._budget.is_spent:
                return False

    def shift_model(self, offset: Array) -> None:
        """Add `offset` to the residuals of an affine model. The factorization still holds."""
        assert isinstance(self.rows, AffineRows)
        self.rows.offset, self.mismatch = self.rows.offset + offset, self.mismatch - offset
        self.response = self.rows(self.u)

    def direction(self) -> Array:
        self._solve = self._solve or self._factorize()
        return self._solve(self.mismatch)

    def dual_error(self) -> float:
        return self._block.penalty.violation(self.x, self._center, self._v, self._sigma, self.u)

    def _move_to(self, u: Array, v: Array) -> None:
        self.u, self._v, self.response = u, v, self.rows(u)
        self.x, self._factor = self._block.penalty.prox_factor(v, self._sigma)

    def _measure(self) -> None:
        self.residuals = self._block.y - self._block.A @ self.x
        self.mismatch = self.residuals - self.response.residual
        self._solve = None

    @cached_property
    def _gram(self) -> Matrix:
        """AᵀΘ⁻¹A. On tall data it is most of a step's work, and an affine model keeps it."""
        return normal_matrix(self._block.A, 1 / self.response.theta)

    def _factorize(self) -> Callable[[Array], Array]:
        self._budget.used += 1
        A, penalty = self._block.A, self._block.penalty
        # The prox keeps the free unknowns. They come last, as deflations act on the first columns.
        unknowns = np.arange(A.shape[1])
        free, penalized = unknowns[: penalty.n_free], unknowns[penalty.n_free :]
        factor = self._factor.moved_to(penalized).beside(Factor.diagonal(free))
        (_, theta, vector, _), is_tall = self.response, A.shape[0] >= 2 * A.shape[1]
        if not is_tall:  # Then AAᵀ is not far from a multiple of the identity.
            theta = theta + self._damping * self._sigma * penalty.size
        elif self._damping > _NO_DAMPING:
            factor = factor.beside(Factor.diagonal(penalized, self._damping**0.5))

        has_gram = is_tall and isinstance(self.rows, AffineRows)
        gram = factor.mix(factor.mix(self._gram).T) if has_gram else None
        E = np.full(factor.width, 1 / self._sigma)
        is_implicit = gram is not None and not sp.issparse(A)  # That saves a copy of tall data.
        Z = Product(A, factor.mix(np.eye(A.shape[1]))) if is_implicit else factor.mix(A)
        system = Saddle(Z, theta, E, gram, self._budget.deadline)
        if vector is None:
            return lambda b: system.solve(b)[0]
        along = system.solve(vector)[0]

        def with_vector(b: Array) -> Array:
            du = system.solve(b)[0]
            return du - along * ((vector @ du) / (1 + vector @ along))

        return with_vector

    def _search(self, du: Array) -> float:
        """Move along `du` to near the minimum, where the slope changes sign. Return the length."""
        first = -float(du @ self.mismatch)
        if first >= 0:
            return 1.0
        u, v, x, r = self.u, self._v, self.x, self.response.residual
        h = self._block.A.T @ du
        short, long, length = (0.0, first), (1.0, np.inf), 1.0
        for trial in range(_MOST_TRIALS):
            self._move_to(u + length * du, v + (length * self._sigma) * h)
            slope = first + float(h @ (self.x - x) + du @ (self.response.residual - r))
            if abs(slope) <= -_FLAT_ENOUGH * first or (trial == 0 and slope < 0):
                break
            short, long = (short, (length, slope)) if slope > 0 else ((length, slope), long)
            # The slope is piecewise linear, and often very steep at the far end. Its tangent
            # leads straight back to the last kink, where a secant would creep.
            length -= slope / self._curvature(du, h)
            if not short[0] < length < long[0]:
                length = short[0] + (long[0] - short[0]) * max(short[1] / (short[1] - long[1]), 0.1)
        return length

    def _curvature(self, du: Array, h: Array) -> float:
        _, theta, vector, _ = self.response
        n_free = self._block.penalty.n_free
        free, mixed = h[:n_free], self._factor.mix(h[n_free:])
        of_rows = du @ (theta * du) + (0 if vector is None else (vector @ du) ** 2)
        return float(of_rows + self._sigma * (free @ free + mixed @ mixed))
