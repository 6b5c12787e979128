"""Semismooth Newton's method on the dual of one proximal subproblem.

With x(u) = prox of σ·penalty at (center + σAᵀu), the subproblem is solved when

    A·x(u) + r(u) = y,

where r(u) is the residual that a model of the loss answers u with. The left side is the gradient
of a convex function, and its Jacobian is σ·A·BBᵀ·Aᵀ + r′(u). A norm supplies only its prox and B.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from robustreg._data.design import weighted_gram
from robustreg._support.types import Array, Matrix
from robustreg.norms.norm_ops import Factor
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._linear import Saddle, beside
from robustreg.solvers.native._method import Budget

_FLAT_ENOUGH = 0.5
"""A line search ends when the slope has fallen to this share of its first value."""

_MOST_TRIALS = 30

_SHORT, _LONG = 0.3, 0.7
"""After a step shorter than the first the damping rises, and after one past the second it falls."""

_FIRST_DAMPING, _NO_DAMPING = 5e-3, 1e-5
"""Damping is a multiple of the identity that is added to the prox's Jacobian."""


class Affine:
    """The model r(u) = offset + theta·(u − origin): a squared loss with a weight for each row."""

    def __init__(self, offset: Array, theta: Array, origin: Array) -> None:
        self.offset, self.theta, self.origin = offset, theta, origin

    def residual(self, u: Array) -> Array:
        return self.offset + self.theta * (u - self.origin)

    def jacobian(self, u: Array) -> tuple[Array, Array | None]:
        """A diagonal Θ and perhaps a vector v, with r′(u) = Θ + vvᵀ."""
        return self.theta, None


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
        y − A·x(u) − r(u).
    """

    def __init__(
        self, block: Block, center: Array, sigma: float, rows: Affine, u: Array, budget: Budget
    ) -> None:
        self._block, self._center, self._sigma, self._budget = block, center, sigma, budget
        self._rows, self.u, self._v = rows, u, center + sigma * (block.A.T @ u)
        self.x, self._factor = block.penalty.prox_factor(self._v, sigma)
        self.mismatch = self.residuals - rows.residual(u)
        self.damping = self.peak_damping = 0.0
        self._solve: Callable[[Array], Array] | None = None

    @property
    def residuals(self) -> Array:
        return self._block.y - self._block.A @ self.x

    def shift_model(self, offset: Array) -> None:
        """Add `offset` to the model's residuals. The factorization still holds."""
        self._rows.offset, self.mismatch = self._rows.offset + offset, self.mismatch - offset

    def direction(self) -> Array:
        self._solve = self._solve or self._factorize()
        return self._solve(self.mismatch)

    def step(self) -> None:
        length = self._search(self.direction())
        self.mismatch, self._solve = self.residuals - self._rows.residual(self.u), None
        if length < _SHORT:
            self.damping = max(4 * self.damping, _FIRST_DAMPING)
        elif length > _LONG:
            self.damping /= 10
        self.peak_damping = max(self.peak_damping, self.damping)

    def dual_error(self) -> float:
        return self._block.penalty.violation(self.x, self._center, self._v, self._sigma, self.u)

    @cached_property
    def _gram(self) -> Array:
        """AᵀΘ⁻¹A, which on tall data is most of a step's work, and is the same for every step."""
        return weighted_gram(self._block.A, 1 / self._rows.theta)

    def _factorize(self) -> Callable[[Array], Array]:
        self._budget.used += 1
        A, penalty, factor = self._block.A, self._block.penalty, self._factor
        (theta, vector), is_tall = self._rows.jacobian(self.u), A.shape[0] >= 2 * A.shape[1]
        if not is_tall:  # Then AAᵀ is not far from a multiple of the identity.
            theta = theta + self.damping * self._sigma * penalty.size
        elif self.damping > _NO_DAMPING:
            factor = factor.beside(Factor.diagonal(np.arange(penalty.size), self.damping**0.5))

        def mixed(matrix: Matrix) -> Matrix:
            return beside(matrix[:, : penalty.n_free], factor.mix(matrix[:, penalty.n_free :]))

        gram = mixed(mixed(self._gram).T) if is_tall and theta is self._rows.theta else None
        E = np.full(penalty.n_free + factor.width, 1 / self._sigma)
        system = Saddle(mixed(A), theta, E, gram)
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
        u, v, x, r = self.u, self._v, self.x, self._rows.residual(self.u)
        h = self._block.A.T @ du
        short, long, length = (0.0, first), (1.0, np.inf), 1.0
        for trial in range(_MOST_TRIALS):
            self.u, self._v = u + length * du, v + (length * self._sigma) * h
            self.x, self._factor = self._block.penalty.prox_factor(self._v, self._sigma)
            slope = first + float(h @ (self.x - x) + du @ (self._rows.residual(self.u) - r))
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
        theta, vector = self._rows.jacobian(self.u)
        n_free = self._block.penalty.n_free
        free, mixed = h[:n_free], self._factor.mix(h[n_free:])
        of_rows = du @ (theta * du) + (0 if vector is None else (vector @ du) ** 2)
        return float(of_rows + self._sigma * (free @ free + mixed @ mixed))
