"""The least scale of the set and the penalty at which the null model is optimal.

It is the least R*(Xᵀu) over the null model's dual vectors u, where R is the penalty plus the
reaches at the prices that u sets. Usually there is one such u, and the answer costs one product.
Otherwise it is found from below: any fit that beats the null model at one scale goes on doing so
up to a larger one, where the problem is solved again (Dinkelbach's iteration).
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from robustreg._support.matrices import typical
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Model, Point
from robustreg.errors import ConvergenceWarning, InfeasibleError, SolverError, SpecificationError
from robustreg.norms import norm_ops
from robustreg.norms.norm_ops import add_up
from robustreg.solvers._certificate import Result, certify, gap_scale
from robustreg.solvers._hidden import hidden_columns
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers._null import null_fit, refuse_without_null, response_noise
from robustreg.solvers._outliers import clipped_models, is_exact
from robustreg.solvers._separation import refuse_separable
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver

_TOL = 1e-10
"""The gap that solves aim for. Near the critical scale a gap of g can hide an error of √g."""

_ACCEPTED = 1e-7
"""A solve that stalls within this gap still places the scale well. A wider one is warned of."""

_AT_KINK = 1e-6
"""A residual this small, relative to the typical one, may be zero in the exact null model."""

_EXACT_FIT = 1e-12
"""Residuals this small, relative to y, are rounding."""

_TRIALS = (0.9, 0.5, 0.1, 1e-2, 1e-4, 1e-8)
"""Shares of a first estimate at which to look for a better fit. Failing all, the answer is 0."""

_SHORTENINGS = 10.0 ** -np.arange(8)
"""A short step towards a better fit tests the slope at the null model, and not a chord."""

_RESOLUTION = 1e-7
"""A search ends when the scale moves by less than this share."""

_PATIENCE = 8
"""Under a box the iteration can creep. After this many steps, it goes on by bisection."""

_MOST_STEPS = 60

_ENDLESS = 1e7
"""A search that passes this many times its first estimate is only stopped by rounding."""


def _infinite() -> SpecificationError:
    return SpecificationError(
        "The critical scale is infinite: at every scale some small coefficients still improve the "
        "fit. An Offset acts like ridge regression, which shrinks coefficients but never to zero. "
        "Add a penalty such as L1(), or give the path its scales."
    )


class Critical:
    """The critical scale of a model, and its null model.

    With `may_search=False`, only the null model is fitted. That is usually exact, and errs high
    with tied residuals or constraints.

    Attributes
    ----------
    scale
        The result. If a search was cut short or left out, it is an estimate, and `is_complete` is
        False.
    """

    def __init__(self, model: Model, deadline: float = np.inf, *, may_search: bool = True) -> None:
        refuse_without_null(model)
        self._model, reduced = model, model.reduction.model
        self._settings = Settings(tol=_TOL, deadline=deadline, good_enough=_ACCEPTED)
        try:
            # A far outlier would hide every improvement behind the objective's rounding.
            for self._plain in (*clipped_models(reduced), reduced):
                self._null = null_fit(self._plain, self._settings)
                if is_exact(reduced, self._plain, self._null.point):
                    break
        except InfeasibleError as error:
            raise SpecificationError(
                "There is no critical scale, because the bounds and constraints do not let every "
                "penalized coefficient be zero. Loosen them, or give the path its scales."
            ) from error
        refuse_separable(self._plain, self._null.point)
        self._is_noisy, self._may_search = bool(response_noise(reduced)), may_search
        self.scale, self.is_complete = 1.0, False
        with suppress(TimeoutError):
            self.scale, self.is_complete = self._find(), True

    def vanished(self, found: Result, scale: float) -> Result:
        """A solve at the critical scale, with the null model for its point. Others may tie."""
        if not self.is_complete:
            return found
        model = self._model.scaled(scale)
        null = self._null
        if self._is_noisy:
            null = null_fit(self._plain.scaled(scale), Settings(tol=_TOL))
        point = model.reduction.point(null.point)
        # Solvers find this scale hard, since the fit is about to change.
        if null.dual is not None and not hidden_columns(model):
            guess = Multipliers(null.dual)
            found = found.merged(certify(model, point, guess, found.solver, _TOL))
        return replace(found, point=point, objective=model.objective(point))

    def _find(self) -> float:
        model, null = self._plain, self._null
        residuals = model.residuals(null.point)
        if self._is_noisy:
            u = model.loss.subgradient(residuals) if residuals.any() else None
            return self._search(1.0 if u is None else self._estimate(u))
        if np.abs(residuals).max() <= _EXACT_FIT * np.abs(model.y).max():
            return 0.0
        self.scale = self._estimate(model.loss.subgradient(residuals))
        self._check(null)
        if null.dual is None or model.region.constraints is not None:
            return self._search(self.scale)
        implied = self._implied_by(null.dual)
        if implied == 0 or self._is_only_dual(residuals):
            if implied == np.inf:
                raise _infinite()
            return implied
        return self._search(self._estimate(null.dual))

    def _search(self, estimate: float) -> float:
        self.scale = estimate
        if not self._may_search:
            raise TimeoutError
        return self._bisect(estimate) if self._is_noisy else self._climb(estimate)

    def _correlations(self, u: Array) -> Array:
        """The part of Xᵀu that only the set and the penalty can answer."""
        model, region = self._plain, self._plain.region
        g = model.design.transposed_dot(u)
        blocked = ((region.upper <= 0) & (g > 0)) | ((region.lower >= 0) & (g < 0))
        is_held = model.free | (model.design.spread == 0) | (blocked & model.structure.is_absolute)
        return norm_ops.off_flat(model.structure, np.where(is_held, 0, g))

    def _implied_by(self, u: Array) -> float:
        """The least scale at which `u` proves the null model optimal. It may be infinite."""
        model, null, g = self._plain, self._null.point, self._correlations(u)
        slopes = model.loss.slopes
        reach = model.rule.minorant(u, slopes and slopes[1], model.residuals(null), null.coef).norm
        norm = add_up([reach, model.penalty], model.n_features)
        priced = norm_ops.off_flat(norm, np.where(norm_ops.free(norm, len(g)), 0, g))
        if np.linalg.norm((g - priced) / model.design.units) > _RESOLUTION * np.abs(u).sum():
            return np.inf  # This u sets no price on a direction that helps.
        return float(norm_ops.dual_value(norm, priced)) if priced.any() else 0.0

    def _estimate(self, u: Array) -> float:
        """A positive and finite scale to search from."""
        if (scale := self._implied_by(u)) == np.inf:
            scale = float(norm_ops.dual_value(self._plain.structure, self._correlations(u)))
        return scale or 1.0

    def _is_only_dual(self, residuals: Array) -> bool:
        """Whether the null model's conditions of optimality leave no choice that could matter."""
        model, region, coef = self._plain, self._plain.region, self._null.point.coef
        on_bound = (coef <= region.lower) | (coef >= region.upper)
        if (on_bound & ~model.free).any() and not model.structure.is_absolute:
            return False
        if model.loss.has_gradient(residuals):
            # A box that spares some rows may set no price on a feature.
            return bool(residuals.all()) or not any(e.differs_by_row for e in model.rule.effects)
        if model.loss.slopes is None:
            return False
        sizes = np.abs(residuals)
        rows = np.flatnonzero(sizes <= _AT_KINK * typical(np.abs(model.y)))
        columns = model.design.columns(np.flatnonzero(model.free & ~on_bound))
        if len(rows) > columns.shape[1] + model.fit_intercept:
            return False
        # Each free column, and the intercept, gives one equation for the u of those rows.
        at_rows = columns.rows(rows).toarray() / columns.units
        equations = np.c_[at_rows, np.full(len(rows), float(model.fit_intercept))]
        return not rows.size or np.linalg.matrix_rank(equations, rtol=_AT_KINK) == len(rows)

    def _climb(self, estimate: float) -> float:
        solver = Solver(self._plain, self._settings)
        for share in _TRIALS:
            if scale := self._beaten_until(solver, share * estimate):
                break
        else:
            return 0.0
        high = np.inf
        for step in range(_MOST_STEPS):
            trial = scale if step < _PATIENCE else min(2 * scale, (scale + high) / 2)
            if reached := self._beaten_until(solver, trial):
                if reached <= scale * (1 + _RESOLUTION):
                    return reached
                if reached > _ENDLESS * estimate:
                    raise _infinite()
                scale = reached
            else:
                high = trial
            if high <= scale * (1 + _RESOLUTION):
                return max(scale, high)
        raise SolverError(
            f"The search for the critical scale was still rising at {scale:g}. Give the path its "
            "scales."
        )

    def _beaten_until(self, solver: Solver, scale: float) -> float:
        """How far up the solution at `scale` shows the null model to be beaten; 0 if it is not."""
        found, level, reached = self._check(solver.solve(scale)), self._floor(self._null), 0.0
        for point in self._towards(found.point):

            def margin(at: float, point: Point = point) -> float:
                return self._plain.scaled(at).objective(point) - level

            low = max(scale, reached)
            if margin(low) >= 0 or norm_ops.value(self._plain.structure, point.coef) == 0:
                break
            high = 2 * low
            while margin(high) < 0:
                low, high = high, 10 * high
            reached = brentq(margin, low, high, xtol=EPSILON * low, rtol=1e-3 * _RESOLUTION)
        return reached

    def _towards(self, point: Point) -> Iterator[Point]:
        null = self._null.point
        for step in _SHORTENINGS:
            coef = null.coef + step * (point.coef - null.coef)
            yield Point(coef, null.level + step * (point.level - null.level))

    def _bisect(self, estimate: float) -> float:
        """With noise in y the null model itself moves with the scale, so both are solved anew."""
        solver = Solver(self._plain, self._settings)

        def is_beaten(scale: float) -> bool:
            null = self._check(null_fit(self._plain.scaled(scale), self._settings))
            return self._check(solver.solve(scale)).objective < self._floor(null)

        low = next((s * estimate for s in _TRIALS if is_beaten(s * estimate)), 0.0)
        if low == 0:
            return 0.0
        high = 2 * low
        while is_beaten(high):
            low, high = high, 2 * high
            if high > estimate / _TRIALS[-2]:
                raise SpecificationError(
                    "There is no critical scale: the noise in y grows with the scale, and a fit "
                    f"still beats the null model at {low:g}. Give the path its scales."
                )
        while high - low > _RESOLUTION * high:
            middle = (low + high) / 2
            low, high = (middle, high) if is_beaten(middle) else (low, middle)
        return high

    def _floor(self, null: Result) -> float:
        """A value that only a fit with penalized coefficients can get below."""
        return min(null.bound, null.objective) - 64 * EPSILON * gap_scale(
            self._plain, null.objective
        )

    def _check(self, found: Result) -> Result:
        if not found.is_within(self._plain, _ACCEPTED):
            if self._settings.seconds_left <= 0:
                raise TimeoutError
            warnings.warn(
                f"The critical scale rests on a solve by {found.solver} that did not converge, so "
                "it may be inexact.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return found
