"""The prox of R(x) + ‖Fx‖₂, where the prox of R and its Jacobian are known."""

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.matrices import dense
from robustreg._support.types import EPSILON, TINY, Array, Matrix
from robustreg.norms._capabilities.proximal import Proximal
from robustreg.norms._jacobian import Factor
from robustreg.norms._linear import LinearMap, left_singular, wide_svd

_MOST_STEPS = 100
_MOST_TRIALS = 30


class DualNewton:
    """Semismooth Newton's method on the dual, which has one unknown for each row of F.

    The prox at step t is x(w) = prox of t·R at (v − Fᵀw), for the w that minimizes ‖x(w)‖₂² over
    ‖w‖₂ ≤ t. The gradient is −Fx and the Hessian is FBBᵀFᵀ, so each step solves a trust-region
    subproblem (Moré and Sorensen, 1983). Each call starts from the last call's w.
    """

    def __init__(self, rest: Proximal, F: Matrix) -> None:
        self.rest, self._F = rest, F
        self._row_lengths = np.sqrt((F * F).sum(axis=1))
        self._last = np.zeros(F.shape[0])
        self._known: tuple[Factor, tuple[Array, Array]] | None = None

    def prox(self, v: Array, step: float) -> Array:
        return self._solve(v, step)[0]

    def prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        """The Jacobian is B(I + CᵀC/μ)⁻¹Bᵀ, for μ = ‖Fx‖₂/t and C = FB less its part along w."""
        x, factor, w = self._solve(v, step)
        is_on_sphere = _is_on_sphere(w, step)
        mu = max(w @ (self._F @ x), 0) / step**2 if is_on_sphere else 0.0
        C = dense(factor.mix(self._F))
        squares, axes = _principal_axes((C - is_on_sphere * np.outer(w, w @ C / step**2)).T)
        return x, factor.deflated(axes * np.sqrt(1 - np.sqrt(mu / (mu + squares))))

    def subgradient(self, v: Array, step: float) -> Array:
        """Fᵀw/t: the subgradient of ‖Fx‖₂ that the prox at `v` uses."""
        return self._solve(v, step)[2] @ self._F / step

    def dual_bound(self, g: Array) -> float:
        """The dual norm of the sum, from above: it is at most max(‖w‖₂, R*(g − Fᵀw)) for any w.

        Newton's method finds the step at which the prox of g vanishes, and with it the best w.
        R must have no flat directions.
        """
        g = np.where(self.rest._pinned(len(g)), 0, g)
        x, step, w = g, 0.0, np.zeros(len(self._last))
        for _ in range(_MOST_STEPS):
            value = self.rest._value(x) + np.linalg.norm(self._F @ x)
            if not x @ x > ROUNDING * step * value or value == 0:
                break
            step += x @ x / value
            x, _, w = self._solve(g, step, least_steps=1)  # The gradient vanishes with x.
        loose = np.flatnonzero(self.rest._free(len(g)))
        if loose.size:  # There R is zero, so Fᵀw must equal g.
            rows = LinearMap(self._F[:, loose]).row_space
            w = w.copy()
            w[rows.rows] += rows.least_squares((g - w @ self._F)[loose])
        left = g - w @ self._F
        left[loose] = 0
        return max(float(np.linalg.norm(w)), self.rest._dual_value(left))

    def _solve(self, v: Array, step: float, least_steps: int = 0) -> tuple[Array, Factor, Array]:
        F, w = self._F, step * self._last
        shifted = v - w @ F
        x, factor = self.rest._prox_factor(shifted, step)
        noise = ROUNDING * self._row_lengths * max(np.abs(v).max(), np.abs(shifted).max())
        for count in range(_MOST_STEPS):
            image = F @ x
            mu = max(w @ image, 0) / step**2 if _is_on_sphere(w, step) else 0.0
            is_solved = (np.abs(image - mu * w) <= 4 * (noise + ROUNDING * mu * step)).all()
            if is_solved and count >= least_steps:
                break
            target = _trust_region(self._hessian(factor), image, w, step, mu)
            change = (target - w) @ F
            length, x, factor = self._search(shifted, change, x, step)
            w = target if length == 1 else w + length * (target - w)
            shifted = v - w @ F
            if length * np.abs(change).max() <= ROUNDING * np.abs(shifted).max():
                break
        self._last = w / step
        return x, factor, w

    def _hessian(self, factor: Factor) -> tuple[Array, Array]:
        """The spectrum of FBBᵀFᵀ. Under an ℓ1 norm it changes only with the support."""
        if self._known is None or not factor.is_same(self._known[0]):
            self._known = factor, _principal_axes(dense(factor.mix(self._F)))
        return self._known[1]

    def _search(
        self, v: Array, change: Array, x: Array, step: float
    ) -> tuple[float, Array, Factor]:
        """Shorten the step until ‖x‖₂² has fallen enough, or still falls at the end of it."""
        first, length = -(change @ x), 1.0
        rounding = 4 * ROUNDING * (np.abs(x) @ np.abs(v))
        for _ in range(_MOST_TRIALS):
            moved, factor = self.rest._prox_factor(v - length * change, step)
            slope, rise = -(change @ moved), (moved - x) @ (moved + x) / 2
            if slope <= 0 or rise <= 1e-4 * length * first + rounding:
                break
            # The slope is piecewise linear and steepest at the far end, so follow its tangent.
            curvature = np.square(factor.mix(change)).sum()
            length = float(np.clip(length - slope / (curvature + TINY), length / 10, 0.9 * length))
        return length, moved, factor


def secular_root(c: Array, offsets: Array, owners: Array | None = None) -> Array:
    """The μ ≥ 0 with ‖c/(offsets + μ)‖₂ = 1, or 0 if there is none; one for each group of `owners`.

    The reciprocal of that length is concave in μ, so Newton's method climbs to the root.
    """
    owners = np.zeros(len(c), int) if owners is None else owners
    mu = np.zeros(owners.max(initial=0) + 1)
    np.maximum.at(mu, owners, np.abs(c) - offsets)
    for _ in range(_MOST_STEPS):
        divisors = np.maximum(offsets + mu[owners], TINY)
        squares = np.square(c / divisors)
        total = np.bincount(owners, squares, len(mu))
        excess = np.maximum(np.sqrt(total) - 1, 0)
        mu += excess * total / (np.bincount(owners, squares / divisors, len(mu)) + TINY)
        if np.square(excess.max()) <= EPSILON / 16:  # Convergence is quadratic.
            break
    return mu


def _multiplier(c: Array, offsets: Array, guess: float) -> float:
    """`secular_root` for one small group, from a guess. It takes a third of the time."""
    mu, least = guess, (np.abs(c) - offsets).max(initial=0)
    for _ in range(_MOST_STEPS):
        mu = max(mu, least)
        divisors = offsets + mu
        terms = c / divisors
        total = terms @ terms
        excess = total**0.5 - 1
        if total == 0 or (mu == 0 and excess <= 0):
            return 0.0
        mu += float(excess * total / (terms @ (terms / divisors)))
        if excess**2 <= EPSILON / 16:
            break
    return max(mu, 0.0)


def _is_on_sphere(w: Array, radius: float) -> bool:
    return bool(w @ w >= radius**2 * (1 - 64 * EPSILON))


def _trust_region(
    hessian: tuple[Array, Array], image: Array, w: Array, radius: float, guess: float
) -> Array:
    """The point of the ball nearest to `w` that minimizes dᵀHd/2 − imageᵀd, for d its step."""
    squares, axes = hessian
    along = w @ axes
    c = squares * along + image @ axes
    mu = _multiplier(c / radius, squares, guess)
    target = axes @ (c / (squares + mu))
    if mu > 0:
        return target * (radius / np.linalg.norm(target))
    rest, room = w - axes @ along, np.sqrt(max(radius**2 - target @ target, 0))
    return target + rest * min(1, room / (np.linalg.norm(rest) or 1))


def _principal_axes(C: Array) -> tuple[Array, Array]:
    """The eigenvalues of CCᵀ that are not zero, and their eigenvectors."""
    if not C.size:
        return np.zeros(0), np.zeros((len(C), 0))
    negligible = ROUNDING * np.sqrt(max(C.shape)) * np.linalg.norm(C)
    if len(C) <= C.shape[1]:
        axes, lengths = left_singular(C, negligible)
        return lengths**2, axes
    _, lengths, axes = wide_svd(C.T, negligible)
    return lengths**2, axes.T
