"""How an estimator fits any sample: the full data, a fold or a resample."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._data.data import make_layout
from robustreg._data.tables import Table
from robustreg._support.types import Array
from robustreg.compiler import Model, Point, Region
from robustreg.errors import SpecificationError
from robustreg.estimators._sample import Sample
from robustreg.losses import Loss, loss_ops
from robustreg.norms import Norm, norm_ops
from robustreg.problem import Problem, data_of, model_of
from robustreg.sets import UncertaintySet, set_ops
from robustreg.solvers import Result, Settings, Solver, typical

_NEGLIGIBLE = 1e-6
"""A conic solver may leave a coefficient just off zero, which a refit would blow up. One that moves
the fit by less than this share of a residual does not count as selected."""


@dataclass(frozen=True, eq=False)
class Fit:
    """Coefficients in the user's units. `gap` is None where only the solver vouches for them."""

    coef: Array
    intercept: float
    gap: float | None
    is_accurate: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe:
    """A problem without its data. The set's size refers to a sample of size `n_samples`."""

    loss: Norm | Loss
    n_samples: float
    settings: Settings
    uncertainty: UncertaintySet | None = None
    penalty: Norm | None = None
    fit_intercept: bool = True
    bounds: Any = None
    allow_bound: bool = False
    standardize: bool = False
    debias: bool = False

    def refuse_if_tied_to_rows(self, purpose: str) -> None:
        """Other rows can be fitted only if nothing depends on which, or how many, they are."""
        if isinstance(self.loss, Norm) and norm_ops.exponent(norm_ops.split(self.loss)[1]) is None:
            raise SpecificationError(
                f"loss is {self.loss!r}, which is indexed by row or changes its meaning with the "
                f"number of rows, so {purpose} cannot use it. Use an ℓp norm, Quantile or "
                "SquaredError, or fit once with a number for scale."
            )
        for term in self._terms():
            if _growth(term) is None:
                raise SpecificationError(
                    f"uncertainty has the term {term!r}, which is indexed by row or has no size "
                    f"per sample, so {purpose} cannot use it. Give all rows one radius and measure "
                    "by one ℓp norm, or fit once with a number for scale."
                )

    def set_for(self, n_samples: float) -> UncertaintySet | None:
        """The set with the same size per sample, for another number of samples."""
        if self.uncertainty is None or n_samples == self.n_samples:
            return self.uncertainty
        ratio = n_samples / self.n_samples
        first, *rest = (ratio ** (_growth(term) or 0) * term for term in self._terms())
        return sum(rest, first)

    def plain_loss(self, fit: Fit, sample: Sample) -> float:
        """The loss per sample, with no set and no penalty."""
        residuals = sample.y - sample.X @ fit.coef - fit.intercept
        layout = make_layout(sample.features, sample.table.rows, None, sample.weights)
        loss = loss_ops.bind(self.loss, layout)
        value = loss.value(layout.keep(residuals))
        is_total = isinstance(self.loss, Norm)
        return value / sample.size ** (1 / (loss.exponent or np.inf)) if is_total else value

    def _terms(self) -> tuple[UncertaintySet, ...]:
        if self.uncertainty is None:
            return ()
        return set_ops.summands(set_ops.totals(self.uncertainty, self.n_samples))


def _growth(term: UncertaintySet) -> float | None:
    """The power of n by which a total must grow to stay the same per sample, if there is one."""
    powers = set()
    for effect in set_ops.effects(term, None):
        exponent = norm_ops.exponent(norm_ops.split(effect.norm)[1])
        if exponent is None or getattr(effect, "profile", None) is not None:
            return None
        powers.add(0.0 if effect.per_sample else 1 / exponent)
    return powers.pop() if len(powers) == 1 else None


class Fitter:
    """Fits one recipe to one sample, at any number of scales, each time from the fit before.

    Attributes
    ----------
    problem
        The problem at scale 1. Its columns are the sample's divided by `units`.
    last
        The latest solve of that problem, before any debiasing.
    """

    def __init__(self, recipe: Recipe, sample: Sample) -> None:
        self.recipe = recipe
        self.last: Result | None = None
        self.units, table = np.ones(sample.features.size), sample.table
        self._region = Region.read(recipe.bounds, None, sample.features)
        if recipe.standardize:
            self.units = sample.units()
            table = replace(table, values=sample.X @ sp.diags_array(1 / self.units, format="csc"))
        self.problem = Problem(
            table,
            sample.y,
            loss=recipe.loss,
            uncertainty=recipe.set_for(sample.size),
            penalty=recipe.penalty,
            fit_intercept=recipe.fit_intercept,
            sample_weight=sample.weights,
            bounds=(self._region.lower * self.units, self._region.upper * self.units),
            allow_bound=recipe.allow_bound,
        )
        self._refitted: tuple[Array, Fit] | None = None

    @property
    def model(self) -> Model:
        return model_of(self.problem)

    def fit(self, scale: float, start: Point | None = None) -> Fit:
        """The fit at `scale`, debiased if the recipe says so."""
        penalized = self.penalized(scale, start)
        if not self.recipe.debias or scale == 0:
            return penalized
        refit = self.refit(self.kept(penalized))
        return replace(refit, is_accurate=refit.is_accurate and penalized.is_accurate)

    def penalized(self, scale: float, start: Point | None = None) -> Fit:
        self.last = self._solver.solve(scale, start)
        return self._fit_of(self.last, self.model, np.arange(len(self.units)))

    def kept(self, fit: Fit) -> Array:
        """The features that debiasing keeps: those in use, and those that were never penalized."""
        model, coef = self.model, fit.coef * self.units
        residuals = model.residuals(model.point(coef, fit.intercept))
        # A wide fit passes through many rows, so the median residual could be rounding.
        size = min(np.quantile(np.abs(residuals), 0.9, method="lower"), typical(np.abs(model.y)))
        is_used = np.abs(coef) * model.design.units > _NEGLIGIBLE * size
        is_forced = (model.region.lower > 0) | (model.region.upper < 0)
        return np.flatnonzero(is_used | is_forced | model.free)

    def critical_scale(self) -> float:
        """The critical scale, with any bounds stretched to take in zero so that there is one."""
        region = self.model.region
        widened = np.minimum(region.lower, 0), np.maximum(region.upper, 0)
        is_free = self.model.free
        bounds = tuple(map(np.where, (is_free, is_free), (region.lower, region.upper), widened))
        return self.problem.replace(bounds=bounds).critical_scale()

    def unscaled(self, coef: Array) -> Array:
        """Coefficients of `problem` in the user's units. Rounding must not breach a bound."""
        return (coef / self.units).clip(self._region.lower, self._region.upper)

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.model, self.recipe.settings)

    def refit(self, kept: Array) -> Fit:
        """The fit on the `kept` features, with no set and no penalty."""
        if self._refitted is None or not np.array_equal(self._refitted[0], kept):
            problem, region = self.problem, self.model.region
            # A problem needs a column. With none kept, one is held at zero.
            columns, is_open = (kept, True) if kept.size else (np.array([0]), False)
            plain = model_of(
                problem.replace(
                    X=Table(problem.X[:, columns], Axis(len(columns)), data_of(problem).table.rows),
                    uncertainty=None,
                    penalty=None,
                    bounds=(region.lower[columns], region.upper[columns]) if is_open else (0, 0),
                )
            )
            result = Solver(plain, self.recipe.settings).solve()
            self._refitted = kept, self._fit_of(result, plain, columns)
        return self._refitted[1]

    def _fit_of(self, result: Result, model: Model, columns: Array) -> Fit:
        coef = np.zeros(len(self.units))
        coef[columns] = result.point.coef
        is_accurate = result.is_within(model, self.recipe.settings.tol)
        return Fit(
            self.unscaled(coef), model.intercept(result.point), result.gap(model), is_accurate
        )
