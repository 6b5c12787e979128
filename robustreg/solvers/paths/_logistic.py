"""Paths of ℓ1-penalized logistic regression, with their certificates.

Each scale takes proximal Newton steps from an extrapolation of the fits before. The Hessian and its
factor are kept from scale to scale for as long as the steps, with Anderson's acceleration, converge
quickly. So most steps cost two products with the working set.

References
----------
Lee, Sun and Saunders (2014). Proximal Newton-type methods for minimizing composite functions.
SIAM Journal on Optimization 24(3).
"""

from typing import Any

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._data.span import Span
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.solvers._separation import separating_direction
from robustreg.solvers._settings import Settings
from robustreg.solvers.paths._columns import images
from robustreg.solvers.paths._fits import Fits, certified
from robustreg.solvers.paths._penalty import GroupPenalty
from robustreg.solvers.paths._screening import MOST_COLUMNS

_MOST_STEPS = 100

_LONGEST_BATCH = 20

_MARGIN = 0.25
"""The conditions of optimality are met to this share of `tol`."""

_FAR = 1.0
"""Above this error, a step that lowers it may still raise the objective, so each is damped."""

_RIDGE = 1e-9
"""The Hessian is raised by this share, for columns that are dependent or have no curvature."""

_STEP_COST, _HESSIAN_COST = 1e5, 0.04
"""The overhead of a step in entries of X, and what a column more adds to a Hessian, in steps."""


class LogisticMethod:
    """A `PathMethod` whose unknowns are those of a basis for what is free, and then the members."""

    is_cheap = False

    def __init__(
        self,
        model: Model,
        penalty: GroupPenalty,
        span: Span | None,
        settings: Settings,
        start: Point | None,
    ) -> None:
        from robustreg.solvers.paths._kernels import anderson, lasso

        self._lasso, self._anderson = lasso, anderson
        self._model, self._penalty, self._settings = model, penalty, settings
        self._loss: Any = model.loss
        design, shares = model.design, model.layout.shares
        self._whitening = np.zeros((0, 0)) if span is None else span.whitening
        free = (design.columns(penalty.free).toarray() @ self._whitening).T
        self._basis = np.vstack([np.ones((int(model.fit_intercept), len(shares))), free])
        start = start or Point(np.zeros(model.n_features))
        own = design.columns(penalty.free).dot(start.coef[penalty.free]) + start.level
        used = np.flatnonzero(start.coef[penalty.features])
        self._groups = used
        self._x = np.r_[self._basis @ (shares * own), start.coef[penalty.features[used]]]
        self._past: list[tuple[float, Array]] = []
        self._is_checked = span is None
        self.is_member = np.zeros(len(penalty.weights), bool)
        self._select(used)

    def pulls(self) -> Array:
        u = self._loss.subgradient(self._residuals(self._x))
        return self._penalty.pulls(self._model.design.transposed_dot(u)[None])[0]

    def admit(self, groups: Array) -> bool:
        groups = np.union1d(groups, self._groups[self._x[len(self._basis) :] != 0])
        if len(groups) <= MOST_COLUMNS and not np.array_equal(groups, self._groups):
            self._select(groups)
        return len(groups) <= MOST_COLUMNS

    def _select(self, groups: Array) -> None:
        penalty, n_free = self._penalty, len(self._basis)
        assert penalty.sides is not None

        def moved(x: Array) -> Array:
            whole = np.zeros(len(self.is_member))
            whole[self._groups] = x[n_free:]
            return np.concatenate([x[:n_free], whole[groups]])

        self._x, self._past = moved(self._x), [(at, moved(x)) for at, x in self._past]
        self._groups, self._columns = groups, self._model.design.columns(penalty.features[groups])
        self._weights = np.zeros((2, len(self._x)))
        self._weights[:, n_free:] = penalty.sides[:, groups]
        self._sizes = np.concatenate([np.ones(n_free), self._columns.magnitudes])
        self._hessian: Array | None = None
        self.is_member[:] = False
        self.is_member[groups] = True

    def fit(self, scales: Array) -> tuple[Fits, Array] | None:
        found = []
        self._past = [(at, x) for at, x in self._past if at > scales[0]]
        for scale in scales[:_LONGEST_BATCH].tolist():
            if self._settings.seconds_left <= 0:
                break
            self._x = self._solve(scale, self._predicted(scale))
            self._past = [*self._past[-2:], (scale, self._x)]
            found.append(self._x)
        if not found or not np.isfinite(self._x).all():
            return None
        fits, pulls = self._certified(scales[: len(found)], np.array(found))
        if not self._is_checked and separating_direction(self._model, fits.point(0)) is not None:
            return None  # Only the free columns can separate, so one look does for every scale.
        self._is_checked = True
        return fits, pulls

    def _predicted(self, scale: float) -> Array:
        """Lagrange's parabola in log(scale), for the entries that keep their signs along it."""
        if len(self._past) < 3:
            return self._x
        (c, third), (b, second), (a, x) = [(np.log(at / scale), x) for at, x in self._past]
        if a > 2 * (b - a):
            return x
        line = x + a / (a - b) * (second - x)
        curve = (
            x + a * c / (b - a) / (b - c) * (second - x) + a * b / (c - a) / (c - b) * (third - x)
        )
        guess = np.where(third * x > 0, curve, line)
        return np.where(guess * x > 0, guess, 0.0)

    def _residuals(self, x: Array) -> Array:
        n_free = len(self._basis)
        return self._model.y - self._columns.dot(x[n_free:]) - x[:n_free].dot(self._basis)

    def _solve(self, scale: float, x: Array) -> Array:
        """A step with an old Hessian must lower the error, one with a new one the objective."""
        memory, tol = self._anderson.MEMORY, _MARGIN * self._settings.tol
        history = *np.empty((2, memory, len(x))), np.empty((memory, memory))
        entries = self._columns.n_entries
        patience = 4 + _HESSIAN_COST * len(x) * entries / (entries + _STEP_COST)
        best: tuple[float, Array, Array, Array] | None = None
        stored = age = 0
        for _ in range(_MOST_STEPS):
            r = self._residuals(x)
            u = self._loss.subgradient(r)
            g = np.concatenate([self._basis @ u, self._columns.transposed_dot(u)])
            error = self._lasso.violation(self._weights, self._sizes, x, g, scale, np.abs(u).sum())
            if error <= tol or self._settings.seconds_left <= 0:
                return x
            best = (error, x, r, g) if best is None or error <= best[0] else best
            if self._hessian is None or age > patience or not error < min(2 * best[0], _FAR):
                x, r, g = best[1:]
                moved, best, stored, age = self._damped(scale, x, r, g), None, 0, 0
                if moved is x:
                    return x
            else:
                moved, age = self._step(scale, x, g), age + 1
                signs, mixed = np.sign(moved), moved.copy()
                stored = stored if (signs == np.sign(x)).all() else 0
                self._anderson.mix(*history, stored, mixed, (moved - x) * self._sizes)
                moved, stored = np.where(mixed * signs > 0, mixed, moved), stored + 1
            x = moved
        return x

    def _step(self, scale: float, x: Array, g: Array) -> Array:
        """The minimizer of the penalty plus the quadratic model at x."""
        assert self._hessian is not None
        c, (out, rays) = g + self._hessian @ x, np.empty((2, 1, len(x)))
        problem = self._face, self._hessian, c, 0.0, self._weights, self._inner, np.array([scale])
        for _ in range(_MOST_STEPS):
            if self._lasso.solve(*problem, False, out, rays) or self._settings.seconds_left <= 0:
                break
        return self._inner.copy()

    def _damped(self, scale: float, x: Array, r: Array, g: Array) -> Array:
        """A step with a new Hessian, halved until the objective does not rise."""
        curvatures, n_free = self._loss.hessian(r)[0], len(self._basis)
        self._hessian = hessian = np.empty((len(x), len(x)))
        weighted = self._basis * curvatures
        hessian[:n_free] = np.hstack(
            [weighted @ self._basis.T, self._columns.transposed_dot(weighted)]
        )
        hessian[n_free:, :n_free] = hessian[:n_free, n_free:].T
        hessian[n_free:, n_free:] = self._columns.gram(curvatures)
        hessian[np.diag_indices(len(x))] += _RIDGE * curvatures.sum() * self._sizes**2
        self._face, self._inner = self._lasso.Face.empty(len(x)), x.copy()
        moved, weights = self._step(scale, x, g), scale * self._weights.min(axis=0)
        allowed = (self._loss.value(r) + weights @ np.abs(x)) * (1 + 4 * ROUNDING)
        for _ in range(_MOST_STEPS // 2):
            if self._loss.value(self._residuals(moved)) + weights @ np.abs(moved) <= allowed:
                return moved
            moved = (x + moved) / 2
        return x

    def _certified(self, scales: Array, x: Array) -> tuple[Fits, Array]:
        model, penalty, first = self._model, self._penalty, int(self._model.fit_intercept)
        coefs, n_free = np.zeros((len(x), model.n_features)), len(self._basis)
        coefs[:, penalty.features[self._groups]] = x[:, n_free:]
        coefs[:, penalty.free] = x[:, first:n_free] @ self._whitening.T
        levels, loss, basis = x[:, :first].sum(axis=1), self._loss, self._basis
        r = model.y - images(model.design, coefs) - levels[:, None]
        u = np.array([_dual(loss, basis, row) for row in r])
        pulls = penalty.pulls(model.design.transposed_dot(u))
        t = np.minimum(1, scales / pulls.max(axis=1))
        u *= t[:, None]
        values = u @ model.y - np.array([loss.conjugate(row) for row in u])
        objectives = loss.row_values(r) @ model.layout.shares + scales * penalty.values(coefs)
        rounding = ROUNDING * (np.abs(coefs) @ model.design.magnitudes) * np.linalg.norm(u, axis=1)

        def dual_of(at: int) -> Array:
            return t[at] * _dual(loss, basis, model.residuals(Point(coefs[at], levels[at])))

        return certified(model, coefs, levels, objectives, values, rounding, dual_of), pulls


def _dual(loss: Any, basis: Array, r: Array) -> Array:
    """The gradient at r, made orthogonal to `basis` within the loss's dual bounds; or else zero.

    Each entry moves in proportion to its size, so that it keeps its sign.
    """
    u = loss.subgradient(r)
    for _ in range(3):
        excess = basis @ u
        if (np.abs(excess) <= ROUNDING * np.sqrt(len(u) * (u @ u))).all():
            return loss.shrinkage(u) * u
        weighted = basis * np.abs(u)
        if not np.isfinite(excess).all():
            break
        u = u - np.linalg.lstsq(weighted @ basis.T, excess)[0] @ weighted
    return np.zeros(len(u))
