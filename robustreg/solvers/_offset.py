"""A common offset under the ℓ2 and squared losses, by native solves of loss plus penalty.

At the best intercept the worst squared length of the residuals is ‖r‖² + n·h(coef)². If h is
‖F·coef‖₂, that is the squared length of the residuals of the data with more rows. For any other h
it is the maximum, over a price of h, of loss plus penalty, and that price is searched for.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import helmert
from scipy.optimize import brentq, minimize_scalar

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._data.design import design_of
from robustreg._support.matrices import stacked
from robustreg._support.types import EPSILON, Array, Matrix
from robustreg.compiler import Model, Point
from robustreg.losses import SquaredError, loss_ops
from robustreg.losses.rules.choice import OffsetRule
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import add_up
from robustreg.solvers import native
from robustreg.solvers._certificate import Result
from robustreg.solvers._settings import Settings

_MARGIN = 0.25
"""Each solve of a search closes its gap to this share of `tol`."""

_STRIDE = np.log(4)
"""The step, in the logarithm of the price, by which a search looks for a change of sign."""

_MOST_SOLVES = 60


def applies(model: Model) -> bool:
    """Whether the model's only set is a common offset, under an ℓ2 loss with an intercept."""
    rule = model.rule
    is_offset = isinstance(rule, OffsetRule) and not rule.inner.effects
    return is_offset and model.fit_intercept and model.loss.exponent == 2


def missing(model: Model, settings: Settings) -> str | None:
    """What keeps the native solver from taking a model to which this route `applies`."""
    is_priced = _factor(model) is None
    return native.missing(_priced(model, float(is_priced), 1.0), settings)


def solve(model: Model, settings: Settings, start: Point | None, dual: Array | None) -> Result:
    """As `native.solve`. A scale of zero leaves no offset."""
    if not model.rule.effects:
        return native.solve(model, settings, start, dual)
    if (factor := _factor(model)) is not None:
        return _by_added_rows(model, factor, settings, start)
    if model.loss.degree == 1 and norm_ops.free(model.penalty, model.n_features).all():
        return _by_square(model, settings, start)
    return _PriceSearch(model, settings, start).run()


def _reach(model: Model) -> Norm:
    assert isinstance(model.rule, OffsetRule)
    return model.rule.reach


def _factor(model: Model) -> Matrix | None:
    return norm_ops.euclidean_factor(_reach(model), model.n_features)


def _priced(model: Model, price: float, weight: float) -> Model:
    """The plain loss + price·h + weight·penalty."""
    terms = [norm_ops.times(model.penalty, weight)]
    terms += [norm_ops.times(_reach(model), price)] if price else []
    return replace(model, rule=model.loss.rule([]), penalty=add_up(terms, model.n_features))


def _by_added_rows(model: Model, factor: Matrix, settings: Settings, start: Point | None) -> Result:
    """The rows are the mean row + √n·HF, where H's orthonormal columns each sum to zero.

    So they change neither the means nor the intercept.
    """
    old, means = model.layout, model.design.means
    assert old.X is not None
    n_added = factor.shape[0] + 1
    X = stacked([old.X, means + np.sqrt(old.n_samples) * helmert(n_added).T @ factor])
    X = X.tocsc() if sp.issparse(X) else X
    weights = None if old.weights is None else np.r_[old.weights, np.ones(n_added)]
    layout = Layout(old.features, Axis(X.shape[0], None, "X", "row"), X, weights)
    loss = model.loss.on(layout)
    ratio = model.loss.factor / loss.factor  # A mean over more rows is smaller.
    taller = replace(
        model,
        design=design_of(X, weights, centered=True, rounded_at=model.design.rounded_at),
        y=np.r_[model.y, np.zeros(n_added)],
        rule=loss.rule([]),
        penalty=norm_ops.times(model.penalty, 1 / ratio),
    )
    found = native.solve(taller, replace(settings, tol=_MARGIN * settings.tol), start, None)
    assert found.bound is not None and found.dual is not None
    point = Point(found.point.coef)
    dual = ratio * found.dual[: old.n_rows]
    return Result(point, model.objective(point), found.solver, ratio * found.bound, dual)


def _by_square(model: Model, settings: Settings, start: Point | None) -> Result:
    """With no penalty the squared loss has the same fit, which never jumps as the price moves."""
    assert isinstance(model.rule, OffsetRule)
    rule = OffsetRule(loss_ops.bind(SquaredError(), model.layout).rule([]), model.rule.own)
    found = _PriceSearch(replace(model, rule=rule), settings, start).run()
    assert found.bound is not None and found.dual is not None
    n, factor = model.layout.n_samples, model.loss.factor
    length = np.sqrt(2 * n * max(found.bound, 0))
    dual = factor * n / (length or np.inf) * found.dual
    return Result(found.point, model.objective(found.point), found.solver, factor * length, dual)


class _FinishedError(Exception):
    """Ends the search for a root from within."""


class _PriceSearch:
    """Brent's method for the t at which the fit for t has the t that it implies.

    For the squared loss, h²/2 is the maximum of t·h − t²/2, so t is h. For the ℓ2 loss,
    √(‖r‖² + nh²) is the maximum of (‖r‖ + t·√n·h)/√(1 + t²), so t is √n·h/‖r‖. Every t gives a
    lower bound, and every fit an upper one.
    """

    def __init__(self, model: Model, settings: Settings, start: Point | None) -> None:
        self._model, self._settings = model, settings
        self._last: tuple[Point | None, Array | None] = start, None
        self._best: Result | None = None
        self._excesses: dict[float, float] = {}
        self._sides: dict[bool, Array] = {}

    def run(self) -> Result:
        model, start = self._model, self._last[0]
        guess = np.sqrt(model.null_loss) if model.loss.degree == 2 else 1.0
        if start is not None and 0 < (implied := self._implied(start.coef)) < np.inf:
            guess = implied
        with suppress(_FinishedError):
            end = float(np.log(guess or 1.0))
            step = np.copysign(_STRIDE, self._excess(end))
            while self._excess(end + step) * step > 0:
                end += step
            brentq(self._excess, end, end + step, xtol=EPSILON, disp=False)
        assert self._best is not None
        return self._best

    def _implied(self, coef: Array) -> float:
        model, size = self._model, norm_ops.value(_reach(self._model), coef)
        if model.loss.degree == 2:
            return size
        typical = np.sqrt(model.layout.shares @ model.residuals(Point(coef)) ** 2)
        return size / typical if typical else np.inf

    def _excess(self, log_t: float) -> float:
        """By how much the implied t exceeds this one, from −1 to 1."""
        if log_t not in self._excesses:
            t = float(np.exp(log_t))
            coef, is_solved = self._fit(t)
            self._excesses[log_t] = excess = 1 - 2 * t / (self._implied(coef) + t)
            self._sides[excess > 0] = coef
            self._mix_sides()
            assert self._best is not None
            is_closed = self._best.is_within(self._model, self._settings.tol)
            if is_closed or not is_solved or len(self._excesses) >= _MOST_SOLVES:
                raise _FinishedError
        return self._excesses[log_t]

    def _fit(self, t: float) -> tuple[Array, bool]:
        model, settings = self._model, replace(self._settings, tol=_MARGIN * self._settings.tol)
        if model.loss.degree == 2:
            price, weight, cost = t, 1.0, t**2 / 2
        else:
            price = t * model.loss.factor * model.layout.n_samples**0.5
            weight = np.hypot(1, t)
            cost = 0
        plain = _priced(model, price, weight)
        found = native.solve(plain, settings, *self._last)
        assert found.bound is not None and found.dual is not None
        self._last, point = (found.point, found.dual), Point(found.point.coef)
        bound, dual = found.bound / weight - cost, found.dual / weight
        result = Result(point, model.objective(point), found.solver, bound, dual)
        self._best = result if self._best is None else self._best.merged(result)
        is_stopped = settings.seconds_left <= 0 or bool(settings.options)
        return point.coef, not is_stopped or found.is_within(plain, settings.tol)

    def _mix_sides(self) -> None:
        """Where the fit jumps as t moves, the optimum lies between the fits on either side."""
        if len(self._sides) < 2 or self._best is None:
            return
        model, (first, second) = self._model, self._sides.values()

        def mixed(share: float) -> Point:
            return Point(
                (first + share * (second - first)).clip(model.region.lower, model.region.upper)
            )

        found = minimize_scalar(
            lambda share: model.objective(mixed(share)), bounds=(0, 1), options={"xatol": 1e-7}
        )
        if found.fun < self._best.objective:
            self._best = replace(self._best, point=mixed(found.x), objective=float(found.fun))
