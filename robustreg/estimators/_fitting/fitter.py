"""Fitting a recipe to one sample."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._data.span import span_of
from robustreg._data.tables import Table
from robustreg._support.matrices import dense, typical
from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model, Point, Region
from robustreg.errors import SpecificationError
from robustreg.estimators._fitting.recipe import Fit, Recipe
from robustreg.estimators._input.sample import Sample
from robustreg.losses import loss_ops
from robustreg.problem import Problem, data_of, model_of
from robustreg.sets import Covariance, Offset
from robustreg.solvers import Result, Solver, advice, not_unique
from robustreg.solvers.paths import fit_one, fit_path, is_batched

_NEGLIGIBLE = 1e-6
"""A conic solver may leave a coefficient just off zero, which a refit would blow up. One that moves
the fit by less than this share of a residual does not count as selected."""

_ROUNDING = 1e-12
"""A coefficient that makes less than this share of the predictions' spread is rounding error."""

_ROUGH = 1e-5
"""The gap of a fit whose loss only decides where a search ends."""

_LARGEST_SCALE = 30.0
"""A search over the scale of a set that has no critical one starts here."""


class Fitter:
    """Fits one recipe to one sample, at any number of strengths, each time from the fit before.

    Attributes
    ----------
    last
        The latest fit of `problem`, before any debiasing.
    """

    def __init__(self, recipe: Recipe, sample: Sample) -> None:
        self.recipe, self.sample = recipe, sample
        self.last: Point | None = None
        self._ended: tuple[Model, float, Point] | None = None
        self.units = np.ones(sample.features.size) if recipe.units is None else recipe.units
        if recipe.standardize:
            self.units = sample.units()
        self._region = Region.read(recipe.bounds, recipe.constraints, sample.features)
        self._refitted: tuple[Array, Fit, tuple[Model, float, Point]] | None = None

    @cached_property
    def problem(self) -> Problem:
        """The problem at strength 1. Its columns are the sample's divided by `units`."""
        recipe, sample, constraints = self.recipe, self.sample, self.recipe.constraints
        sample = sample.merged() if recipe.merges_rows else sample
        if constraints is not None and (self.units != 1).any():
            constraints = _through(constraints, sp.diags_array(1 / self.units, format="csr"))
        return Problem(
            sample.table_in(self.units),
            recipe.response(sample),
            loss=recipe.loss,
            fit_intercept=recipe.fit_intercept,
            sample_weight=sample.weights,
            bounds=(self._region.lower * self.units, self._region.upper * self.units),
            constraints=constraints,
            allow_bound=recipe.allow_bound,
            **self._declarations(recipe.at(1.0)),
        )

    @property
    def model(self) -> Model:
        return model_of(self.problem)

    @cached_property
    def varied(self) -> Problem:
        """`problem` with only what the strength multiplies."""
        if not (recipe := self.recipe).is_partly_fixed:
            return self.problem
        alone = replace(
            recipe, scale=float(recipe.scale is None), alpha=float(recipe.alpha is None)
        )
        return self.problem.replace(**self._declarations(alone))

    def fit(self, scale: float, start: Point | None = None) -> Fit:
        """The fit at the strength `scale`, debiased if the recipe says so."""
        return self._finished(scale, self.penalized(scale, start))

    def along(self, scales: Array, start: Point | None = None) -> Iterator[Fit]:
        """`fit` at each of some descending strengths. `ended` follows the one last given."""
        if not self._is_scalable:
            for at, scale in enumerate(scales.tolist()):
                yield self.fit(scale, None if at else start)
            return
        model, settings, remaining = self.model, self.recipe.settings, iter(scales.tolist())
        for fits in fit_path(model, scales, settings, start):
            coefs, intercepts = self.unscaled(fits.coefs), fits.intercepts(model).tolist()
            for at, gap in enumerate(fits.gaps.tolist()):
                scale, self.last = next(remaining), fits.point(at)
                self._ended = model, scale, self.last
                yield self._finished(
                    scale, Fit(coefs[at], intercepts[at], gap, gap <= settings.tol)
                )

    @property
    def is_batched(self) -> bool:
        """Whether a further strength costs `along` much less than a fit of its own."""
        return self._is_scalable and is_batched(self.model, self.recipe.settings)

    @property
    def _is_scalable(self) -> bool:
        """Whether the strength multiplies all of `problem`'s set and penalty."""
        return not self.recipe.is_partly_fixed or 0 in (self.recipe.scale, self.recipe.alpha)

    @property
    def ended(self) -> tuple[Model, Point] | None:
        """The model that was last solved, debiasing included, and where its solver ended."""
        if self._ended is None:
            return None
        model, scale, point = self._ended
        return model.scaled(scale), point

    def debiases(self, strength: float) -> bool:
        return self.recipe.debias and (strength > 0 or self.recipe.is_partly_fixed)

    def _finished(self, scale: float, fit: Fit) -> Fit:
        recipe = self.recipe
        if self.debiases(scale):
            refit = self.refit(self.kept(fit))
            fit = replace(refit, is_accurate=refit.is_accurate and fit.is_accurate)
        if recipe.noise is None or not recipe.fit_intercept or self._quantile is None:
            return fit
        # Noise widens the residuals, which moves their quantiles.
        loss = recipe.loss_on(self.sample, recipe.noise)
        residuals = loss.layout.keep(recipe.residuals(fit, self.sample, recipe.noise))
        return replace(fit, intercept=fit.intercept + loss.center(residuals))

    @property
    def _quantile(self) -> float | None:
        return loss_ops.bind(self.recipe.loss).quantile

    def penalized(self, scale: float, start: Point | None = None) -> Fit:
        model = self._model_at(scale)
        found = fit_one(model, self.recipe.settings, start or self.last)
        self.last, self._ended = found.point, (model, 1.0, found.point)
        return self._fit_of(found, model, np.arange(len(self.units)))

    def least_loss(self) -> float:
        """The loss of `problem`'s fit at strength 0. `last` and `ended` do not change."""
        model = self._model_at(0.0)
        region, layout = model.region, model.layout
        is_free = model.free.all() and not region.is_bounded.any() and region.constraints is None
        varying = np.flatnonzero(model.design.spread)
        if is_free and model.loss.exponent == 2 and varying.size:  # One projection does it.
            u = span_of(model.design, varying, layout.weights).corrected(layout.shares * model.y)
            if u is not None:
                return model.loss.value(u / layout.shares)
        solver = Solver(model, replace(self.recipe.settings, tol=_ROUGH))
        return model.loss.value(model.residuals(solver.solve(start=self.last).point))

    def not_unique(self, scale: float, fit: Fit) -> str | None:
        """A note, if other coefficients do as well as the fit at this strength."""
        return not_unique(self._solved_by(scale, fit), fit.coef * self.units)

    def advice(self, scale: float, fit: Fit) -> str:
        """What may help the fit at this strength, if it was not certified."""
        return advice(self._solved_by(scale, fit), fit.coef * self.units)

    def _solved_by(self, scale: float, fit: Fit) -> Model:
        """The model that the fit at this strength solves."""
        model = self.model.scaled(0 if self.recipe.debias else scale)
        if self.recipe.debias and scale > 0:  # The refit holds the other features at zero.
            model = replace(model, region=confined(model.region, (fit.coef != 0) | self.model.free))
        return model

    def kept(self, fit: Fit) -> Array:
        """The features that debiasing keeps: those in use, and those that were never penalized."""
        model, coef = self.model, fit.coef * self.units
        residuals = model.residuals(model.point(coef, fit.intercept))
        # A wide fit passes through many rows, so the median residual could be rounding.
        size = min(np.quantile(np.abs(residuals), 0.9, method="lower"), typical(np.abs(model.y)))
        is_used = (
            np.abs(_without_rounding(Point(coef), model).coef) * model.design.units
            > _NEGLIGIBLE * size
        )
        is_forced = (model.region.lower > 0) | (model.region.upper < 0)
        return np.flatnonzero(is_used | is_forced | model.free)

    def critical_scale(self) -> float:
        """The strength from which on no penalized feature is used."""
        return self._relaxed().critical_scale()

    def _relaxed(self) -> Problem:
        """`varied` with bounds that take in zero and no constraints, so it has a critical scale."""
        region, is_free = self.model.region, model_of(self.varied).free
        lower = np.where(is_free, region.lower, np.minimum(region.lower, 0))
        upper = np.where(is_free, region.upper, np.maximum(region.upper, 0))
        return self.varied.replace(bounds=(lower, upper), constraints=None)

    def largest_strength(self) -> float:
        """Where a search starts: the critical scale, if there is one to go by."""
        recipe = self.recipe
        if recipe.scale is not None or (recipe.noise is None and recipe.uncertainty is None):
            return self.critical_scale()
        # Noise, and sets such as Offset, shrink a fit without ever emptying it.
        with suppress(SpecificationError):
            if recipe.noise is None and (
                (critical := self.critical_scale()) or recipe.alpha is None
            ):
                return critical
        return _LARGEST_SCALE

    def unscaled(self, coef: Array) -> Array:
        """Coefficients of `problem` in the user's units. Rounding must not breach a bound."""
        return (coef / self.units).clip(self._region.lower, self._region.upper)

    def _declarations(self, recipe: Recipe) -> dict[str, Any]:
        """The set and the penalty of a recipe whose multipliers are both fixed."""
        uncertainty, factor = self._error_terms
        if recipe.scale == 0 and recipe.alpha != 0:
            uncertainty = factor = None
        return {
            "uncertainty": None if uncertainty is None else recipe.scale * uncertainty,
            "penalty": recipe.penalty_beside(factor),
        }

    @cached_property
    def _error_terms(self) -> tuple[Any, Matrix | None]:
        """The set, or the F of a penalty ‖F coef‖, that stands for the errors in X at scale 1."""
        recipe, sample = self.recipe, self.sample
        if recipe.noise is None or not recipe.noise.diagonal.any():
            return recipe.set_for(sample.size), None
        factor = recipe.noise.over(self.units).factor
        if recipe.has_quadratic_noise:
            return Offset(Covariance(factor=dense(factor))), None
        # To second order, noise adds a multiple of ‖F coef‖² to any loss. ‖F coef‖ has the same
        # path, and at this weight it is what Covariance(factor=F) adds to first order.
        loss = recipe.loss_on(sample)
        y = loss.layout.keep(recipe.response(sample))
        slopes = loss.subgradient(y - loss.center(y))
        weight = np.sqrt(np.sum(slopes**2 / loss.layout.shares))
        return None, float(weight) * factor

    def _model_at(self, scale: float) -> Model:
        if self._is_scalable:
            return self.model.scaled(scale)
        return model_of(self.problem.replace(**self._declarations(self.recipe.at(scale))))

    def refit(self, kept: Array) -> Fit:
        """The fit on the `kept` features, with no set and no penalty."""
        if self._refitted is None or not np.array_equal(self._refitted[0], kept):
            problem, region = self.problem, self.model.region
            # A problem needs a column. With none kept, one is held at zero.
            columns, is_open = (kept, True) if kept.size else (np.array([0]), False)
            placed = sp.eye_array(len(self.units), format="csc")[:, columns]
            plain = model_of(
                problem.replace(
                    X=Table(problem.X[:, columns], Axis(len(columns)), data_of(problem).table.rows),
                    uncertainty=None,
                    penalty=None,
                    bounds=(region.lower[columns], region.upper[columns]) if is_open else (0, 0),
                    constraints=region.constraints and _through(region.constraints, placed),
                )
            )
            result = Solver(plain, self.recipe.settings).solve()
            result = replace(result, point=_without_rounding(result.point, plain))
            self._refitted = kept, self._fit_of(result, plain, columns), (plain, 1.0, result.point)
        self._ended = self._refitted[2]
        return self._refitted[1]

    def _fit_of(self, result: Result, model: Model, columns: Array) -> Fit:
        coef = np.zeros(len(self.units))
        coef[columns] = result.point.coef
        is_accurate = result.is_within(model, self.recipe.settings.tol)
        return Fit(
            self.unscaled(coef), model.intercept(result.point), result.gap(model), is_accurate
        )


def confined(region: Region, is_kept: Array) -> Region:
    """The region in which the features outside the mask are zero."""
    lower, upper = np.where(is_kept, region.lower, 0), np.where(is_kept, region.upper, 0)
    return replace(region, lower=lower, upper=upper)


def _through(constraints: Callable[..., Any], matrix: Any) -> Callable[..., Any]:
    """The constraints on `matrix @ coef`."""
    return lambda coef: constraints(matrix @ coef)


def _without_rounding(point: Point, model: Model) -> Point:
    """The point with exact zeros in place of coefficients that are rounding error."""
    effects = np.abs(point.coef) * model.design.spread
    is_rounding = effects <= _ROUNDING * max(effects.max(), typical(np.abs(model.y)))
    coef = np.where(is_rounding & (model.design.spread > 0), 0, point.coef)
    return replace(point, coef=coef.clip(model.region.lower, model.region.upper))
