"""Newton's method for a smooth loss that rises on one side, under widths that are linear in |coef|.

Once each coefficient's sign is chosen, the worst residuals are linear in the sizes |coef|. Each
step minimizes the quadratic model over sizes of zero or more, by Lawson and Hanson's method. Unlike
an interior point, it gains from a start nearby, as along a path under the logistic loss.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from robustreg._data.design import ROUNDING
from robustreg._support.cholesky import Cholesky
from robustreg._support.matrices import dense, weighted_gram
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.losses.loss_ops import RowLoss
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result, certify, gap_scale
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers._settings import Settings
from robustreg.solvers.interior._terms import Widths

_DISCOUNT = 0.01
"""Prices are cut by this share of `tol`, so that the dual vector is feasible despite rounding."""

_SETTLED = 1e-4
"""A step that gains this share of `tol` leaves a gradient of about that size."""

_LEAST_ENTERING = 20

_MOST_ENTRIES = 20_000_000
"""The columns in use are dense. A sparse X may fill in to this many entries."""

_MOST_HALVINGS = 30


class OrthantNewton:
    """For a model that it `takes`."""

    def __init__(self, model: Model, terms: Widths, settings: Settings) -> None:
        assert isinstance(model.loss, RowLoss)
        self._model, self._loss, self._settings = model, model.loss, settings
        size, kept = model.n_features, 1 - _DISCOUNT * settings.tol
        self._usable = ~norm_ops.pinned(model.structure, size)
        weights = np.reshape([norm_ops.l1_weights(norm, size) for norm in terms.norms], (-1, size))
        weights, count = kept * np.where(self._usable, weights, 0), len(terms.reaches)
        self._side = self._loss.sides[0]
        self._profiles = np.reshape([p for _, p in terms.reaches], (count, len(model.y))).T
        self._reaches, self._penalty = weights[:count], weights[count:].sum(axis=0)
        self._readings = None if terms.readings is None else kept * terms.readings
        self._y = model.y + self._side * terms.least

    @staticmethod
    def takes(model: Model, terms: Widths) -> bool:
        loss, region = model.loss, model.region
        if not (isinstance(loss, RowLoss) and loss.has_hessian and len(loss.sides) == 1):
            return False
        ends = np.r_[region.lower, region.upper]
        if region.constraints is not None or ends[np.isfinite(ends)].any():
            return False
        return all(norm_ops.l1_weights(norm, model.n_features) is not None for norm in terms.norms)

    def solve(self, start: Point | None, steps: int) -> Result:
        model, settings = self._model, self._settings
        point = Point(np.zeros(model.n_features))
        ends = self._ends(point)
        if start is not None:
            coef = np.where(self._usable, start.coef, 0).clip(
                model.region.lower, model.region.upper
            )
            warm = Point(coef, start.level if model.fit_intercept else 0.0)
            if self._value(moved := self._ends(warm), coef) < self._value(ends, point.coef):
                point, ends = warm, moved
        is_settled = False
        for _ in range(steps):
            signs, n_entering = self._signs(point.coef, self._loss.subgradient(ends))
            is_large = len(ends) * np.count_nonzero(signs) > max(
                _MOST_ENTRIES, model.design.n_entries
            )
            if (is_settled and not n_entering) or is_large or settings.seconds_left <= 0:
                break
            try:
                point, ends, gain = self._step(point, ends, signs)
            except (np.linalg.LinAlgError, RuntimeError):  # The second is from `nnls`.
                break
            was_settled, is_settled = is_settled, gain <= _SETTLED * settings.tol
            if was_settled and is_settled:
                break
        guess = Multipliers(self._loss.subgradient(ends))
        return certify(model, point, guess, "native", settings.tol, settings.deadline)

    def _ends(self, point: Point) -> Array:
        """The worst residuals."""
        widths = self._profiles @ (self._reaches @ np.abs(point.coef))
        if self._readings is not None:
            widths += self._readings @ np.abs(point.coef)
        return self._y - self._model.design.dot(point.coef) - point.level + self._side * widths

    def _value(self, ends: Array, coef: Array) -> float:
        return self._loss.value(ends) + float(self._penalty @ np.abs(coef))

    def _signs(self, coef: Array, u: Array) -> tuple[Array, int]:
        """The signs of the support and of the zeros that gain most, and how many those are."""
        model = self._model
        g, prices = model.design.transposed_dot(u), np.abs(u) @ self._profiles @ self._reaches
        prices += self._penalty + (0 if self._readings is None else np.abs(u) @ self._readings)
        has_room = np.where(g > 0, model.region.upper, model.region.lower) != 0
        rounding = ROUNDING * model.design.magnitudes * np.abs(u).sum()
        surplus = (np.abs(g) - prices - rounding) / model.design.units
        entering = np.flatnonzero((coef == 0) & self._usable & has_room & (surplus > 0))
        most = max(_LEAST_ENTERING, np.count_nonzero(coef))
        entering, signs = entering[np.argsort(-surplus[entering])[:most]], np.sign(coef)
        signs[entering] = np.sign(g[entering])
        return signs, len(entering)

    def _step(self, point: Point, ends: Array, signs: Array) -> tuple[Point, Array, float]:
        """The next point, its worst residuals, and the relative gain that the model promised."""
        model, n_levels = self._model, int(self._model.fit_intercept)
        is_loose = model.free & ~model.region.is_bounded
        chosen = np.r_[np.flatnonzero(signs * is_loose), np.flatnonzero(signs * ~is_loose)]
        columns = self._columns(chosen, signs[chosen])
        sizes = np.r_[[point.level] * n_levels, np.abs(point.coef[chosen])]
        gradient = self._loss.subgradient(ends) @ columns
        gradient[n_levels:] += self._penalty[chosen]
        hessian = weighted_gram(columns, self._loss.hessian(ends)[0])
        change = _bounded_step(hessian, gradient, sizes, n_levels + int(is_loose[chosen].sum()))

        value, slope, move = self._value(ends, point.coef), gradient @ change, columns @ change
        coef = np.zeros(model.n_features)
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            moved = sizes + length * change
            coef[chosen] = signs[chosen] * moved[n_levels:]
            allowed = value * (1 + ROUNDING) + length * slope / 4
            if self._value(ends + length * move, coef) <= allowed:
                level = float(moved[0]) if n_levels else 0.0
                gain = -slope / (gap_scale(model, value) or np.inf)
                return Point(coef + 0.0, level), ends + length * move, gain
        return point, ends, 0.0

    def _columns(self, chosen: Array, signs: Array) -> Array:
        """How the worst residuals move with the level, and with each chosen size."""
        model, n_levels = self._model, int(self._model.fit_intercept)
        columns = np.full((len(self._y), n_levels + len(chosen)), -1.0, order="F")
        own = model.design.columns(chosen).toarray(out=columns[:, n_levels:])
        own *= -signs
        own += (self._reaches[:, chosen].T @ (self._side * self._profiles.T)).T
        if self._readings is not None:
            own += self._side[:, None] * dense(self._readings[:, chosen])
        return columns


def _bounded_step(hessian: Array, gradient: Array, sizes: Array, n_free: int) -> Array:
    """The minimizer of the quadratic model that keeps all but the first sizes at zero or more."""
    if not len(sizes):
        return sizes
    scales = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    factor = Cholesky(hessian * scales * scales[:, None], ROUNDING * len(sizes))
    change = -scales * factor.solve(scales * gradient)
    free = slice(n_free)
    rest = slice(n_free, None)
    if (sizes + change)[rest].min(initial=0) >= 0:
        return change
    upper = factor.upper / scales
    target = upper @ (sizes + change)
    change[rest] = scales[rest] * nnls(factor.upper[rest, rest], target[rest])[0] - sizes[rest]
    if n_free:
        left = target[free] - upper[free, rest] @ (sizes + change)[rest]
        change[free] = solve_triangular(upper[free, free], left) - sizes[free]
    return change
