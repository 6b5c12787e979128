"""Fitting one model at many scales: in batches where a method applies, and else one by one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SolverError
from robustreg.solvers import simplex
from robustreg.solvers._certificate import Result
from robustreg.solvers._hidden import hidden_columns
from robustreg.solvers._jit import is_at_hand
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver, restored
from robustreg.solvers.paths._columns import free_span
from robustreg.solvers.paths._fits import Fits, certified
from robustreg.solvers.paths._least_squares import LeastSquares
from robustreg.solvers.paths._logistic import LogisticMethod
from robustreg.solvers.paths._penalty import GroupPenalty
from robustreg.solvers.paths._screening import PathMethod, descend

_KERNELS = f"{__package__}._kernels"

_MARGIN = 0.4
"""A reduced model is solved to this share of `tol`, since squaring doubles a relative gap."""

_LARGE = 1_000_000
"""The entries of X, zeros included, from which on one logistic fit is a path of one point."""

_SMALL, _FEW_STEPS = 200_000, 30
"""With up to so many entries in X, a least-squares point that a batch missed gets so many native
steps before Clarabel takes it."""

Check = Callable[[Model, Point], None]


def fit_path(
    model: Model,
    scales: Array,
    settings: Settings,
    start: Point | None = None,
    check: Check = lambda model, point: None,
) -> Iterator[Fits]:
    """Batches of fits, which together cover the distinct and descending `scales`.

    `start` is a fit near the first scale. `check` sees each scaled model that the ordinary solver
    takes, with its point. A model that is fitted in batches always has a minimizer.
    """
    singly, done = _Singly(model, settings, start, check), 0
    for fits in _batches(model, scales[scales > 0], settings, start):
        ends = [*np.flatnonzero(fits.gaps > settings.tol).tolist(), len(fits)]
        for first, end in zip([-1, *ends], ends, strict=False):
            if first + 1 < end:
                yield fits if len(ends) == 1 else fits.take(np.arange(first + 1, end))
            if end < len(fits):
                yield singly.fit(scales[done + end], fits[end])
        done += len(fits)
        singly.start = fits.point(-1) if fits.gaps[-1] <= settings.tol else singly.start
    for scale in scales[done:].tolist():
        yield singly.fit(scale)


def is_batched(model: Model, settings: Settings) -> bool:
    """Whether `fit_path` has a method for the model, so that a further scale costs little."""
    reduced = model.reduction.model
    return simplex.accepts(reduced, settings) or _plan(reduced, settings) is not None


def fit_one(model: Model, settings: Settings, start: Point | None) -> Result:
    """One fit. The kernels pay for their loading only in a large logistic regression."""
    n_rows, n_features = model.design.shape
    if n_rows * n_features < _LARGE or not _is_like_logistic(model):
        return Solver(model, settings).solve(start=start)
    return next(fit_path(model, np.ones(1), settings, start))[0]


class _Singly:
    """The ordinary solver, from `start` if that is set and else from where it last ended."""

    def __init__(self, model: Model, settings: Settings, start: Point | None, check: Check) -> None:
        self._model, self._settings, self._check = model, settings, check
        self.start, self._last, self._name = start, start, "native"

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self._model, self._settings)

    @cached_property
    def _solvers(self) -> tuple[Solver, Solver]:
        brief = replace(self._settings, options=(("max_iter", _FEW_STEPS),))
        conic = replace(self._settings, solver="clarabel")
        return Solver(self._model, brief), Solver(self._model, conic)

    @property
    def _suits_conic(self) -> bool:
        model = self._model
        is_small = model.design.n_entries <= _SMALL
        return is_small and self._settings.solver == "auto" and model.loss.exponent == 2

    def _conic_soon(self, scale: float, start: Point | None) -> Result:
        """Columns too collinear for a Gram matrix can take the native solver thousands of steps."""
        (native, conic), model, tol = self._solvers, self._model.scaled(scale), self._settings.tol
        if not (found := native.solve(scale, start)).is_within(model, tol):
            with suppress(SolverError):
                other = conic.solve(scale)
                found = other if other.is_within(model, tol) else found.merged(other)
        return found

    def fit(self, scale: float, near: Result | None = None) -> Fits:
        model = self._model.scaled(float(scale))
        near = near if near is not None and np.isfinite(near.objective) else None
        start = self.start if near is None else near.point
        if self._settings.seconds_left <= 0 and (last := start or self._last) is not None:
            found = near or Result(last, model.objective(last), self._name)
        else:
            is_rounding = near is not None and self._suits_conic
            solve = self._conic_soon if is_rounding else self._solver.solve
            found = solve(float(scale), start)
            self._check(model, found.point)
        self.start, self._last, self._name = None, found.point, found.solver
        return Fits.of(model, [found])


def _is_like_logistic(model: Model) -> bool:
    """Whether the loss is a smooth one of margins. That is all that `LogisticMethod` assumes."""
    return model.loss.falls_for_ever and model.loss.has_hessian


def _plan(
    model: Model, settings: Settings
) -> tuple[Callable[..., PathMethod], GroupPenalty] | None:
    """The method for a model with no set. Whatever is not listed here has none."""
    if settings.solver not in ("auto", "native") or settings.options or settings.verbose:
        return None
    is_logistic = _is_like_logistic(model)
    if model.rule.effects or not (model.loss.exponent == 2 or is_logistic):
        return None
    penalty = GroupPenalty.of(model)
    if penalty is None or not penalty.features.size or not model.null_loss:
        return None
    if (is_logistic and penalty.sides is None) or hidden_columns(model):
        return None
    kernel = "groups" if penalty.sides is None else "lasso"
    kind = LogisticMethod if is_logistic else LeastSquares
    return (kind, penalty) if is_at_hand(f"{_KERNELS}.{kernel}", settings) else None


def _batches(
    model: Model, scales: Array, settings: Settings, start: Point | None
) -> Iterator[Fits]:
    if not scales.size:
        return
    if start is not None:
        start = replace(start, coef=start.coef.clip(model.region.lower, model.region.upper))
    is_same = _has_same_objective(model)
    inner = settings if is_same else replace(settings, tol=_MARGIN * settings.tol)
    batches = _reduced_batches(model.reduction.model, scales, inner, start)
    while True:
        with np.errstate(all="ignore"):  # What overflows gets an infinite gap.
            fits = next(batches, None)
        if fits is None:
            return
        yield fits if is_same else _restored(model, scales, fits)
        scales = scales[len(fits) :]


def _reduced_batches(
    model: Model, scales: Array, settings: Settings, start: Point | None
) -> Iterator[Fits]:
    if simplex.accepts(model, settings):
        for batch in simplex.along_path(model, scales, settings, start):
            found = batch.coefs, batch.levels, batch.objectives, batch.bounds
            yield certified(model, *found, np.zeros(len(batch.levels)), batch.duals.__getitem__)
    elif (plan := _plan(model, settings)) is not None:
        (kind, penalty), span = plan, None
        if not penalty.free.size or (span := free_span(model, penalty.free)) is not None:
            method = kind(model, penalty, span, settings, start)
            yield from descend(method, penalty, scales, settings)


def _has_same_objective(model: Model) -> bool:
    """Whether the reduction only writes the set as a penalty."""
    if model.reduction.model is model:
        return True
    if model.rule.root is not None or (form := model.rule.penalized(model.fit_intercept)) is None:
        return False
    return not form.constant and not any(form.shifts)


def _restored(model: Model, scales: Array, fits: Fits) -> Fits:
    """The fits of a reduced model, as those of the model."""
    results = [restored(model.scaled(float(scales[at])), fits[at]) for at in range(len(fits))]
    fits = Fits.of(model, results)
    return replace(fits, gaps=np.nan_to_num(fits.gaps, nan=np.inf, posinf=np.inf))
