"""What the estimators share: reading their arguments and data, choosing a strength, predicting."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from robustreg._data.axis import Axis
from robustreg._data.data import read_weights
from robustreg._data.tables import Table, read_column, read_table
from robustreg._support.arguments import flag, number, numbers, probability, whole_number
from robustreg._support.parallel import job_count
from robustreg._support.text import brief, listing
from robustreg._support.types import Array
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._noncrossing import uncrossed
from robustreg.estimators._recipe import Fit, Fitter, Recipe
from robustreg.estimators._sample import Sample, read_labels
from robustreg.estimators._search import Search, splits_of
from robustreg.norms import L2
from robustreg.problem import data_of
from robustreg.sizing import pivotal_strength
from robustreg.solvers import Settings

_SPARSE_FORMATS = ["csc", "csr", "coo"]

_SEARCH_DEFAULTS = {"cv": None, "grid": 40, "min_ratio": 1e-4, "select": "best"}

_LIGHT = 0.9
"""Weights whose mean is below this have probably been normalized, and are not counts."""


@dataclass(frozen=True, eq=False)
class Plan:
    """A recipe for each output, and its strength: a number, or else "cv" or "pivotal"."""

    recipes: list[Recipe]
    strengths: list[Any]
    noncrossing: bool = False

    def fitters(self, sample: Sample) -> list[Fitter]:
        return [Fitter(recipe, sample) for recipe in self.recipes]

    def fit(self, fitters: list[Fitter]) -> list[Fit]:
        """Fit each output, once the strengths are numbers."""
        if self.noncrossing:
            return uncrossed(fitters, self.strengths)
        return list(map(Fitter.fit, fitters, self.strengths))


class Regressor(RegressorMixin, BaseEstimator):
    """A linear model. A subclass turns its arguments into a `Plan`, and stores the outcome."""

    _strength_name: ClassVar[str]
    coef_: Array
    intercept_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the strength if it was not given, and fit the model.

        Parameters
        ----------
        X, y, sample_weight
            As for `Problem`. A row of weight 3 counts as three rows.
        groups
            A label for each row. Cross-validation keeps the rows of a group in one fold.
        """
        sample = self._read(X, y, sample_weight)
        self._fit(sample, None if groups is None else read_labels(groups, "groups", sample.rows))
        return self

    def predict(self, X: Any) -> Array:
        """X coef + intercept. With a list of quantiles there is a column for each."""
        return self._predict(self._table(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _plan(self, sample: Sample) -> Plan:
        raise NotImplementedError

    def _store(self, plan: Plan, fits: list[Fit], curves: list[CrossValidation | None]) -> None:
        raise NotImplementedError

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """scikit-learn checks arrays in the words its users know. A frame's errors name columns."""
        if hasattr(self, "coef_"):  # A failed fit must not leave the one before in place.
            del self.coef_
        validate_data(self, X, y, accept_sparse=_SPARSE_FORMATS, skip_check_array=_has_names(X))
        sample = Sample.read(X, y, sample_weight)
        self._feature_names = sample.features.names
        return sample

    def _fit(self, sample: Sample, groups: Array | None) -> Plan:
        plan, seed = self._plan(sample), self._seed()
        search, fitters = self._search(plan, sample, groups, seed), plan.fitters(sample)
        strengths, curves = [], []
        for fitter, strength in zip(fitters, plan.strengths, strict=True):
            curve = search.run(fitter, sample) if strength == "cv" else None
            if strength == "pivotal":
                strength = _pivotal(fitter, seed)
            strengths.append(strength if curve is None else curve.chosen)
            curves.append(curve)
        plan = replace(plan, strengths=strengths)
        fits = plan.fit(fitters)
        for fitter, fit in zip(fitters, fits, strict=True):
            _report(fitter, fit)
        self._store(plan, fits, curves)
        return plan

    def _shared(self, sample: Sample) -> dict[str, Any]:
        """The parts of a recipe that both estimators take from arguments of the same names."""
        return {
            "n_samples": sample.size,
            "fit_intercept": flag(self.fit_intercept, "fit_intercept"),
            "bounds": self.bounds,
            "debias": flag(self.debias, "debias"),
            "settings": Settings.read(self.solver, self.tol, None, False, {}),
        }

    def _strength(self, value: Any) -> float | str:
        if not isinstance(value, str):
            return number(value, self._strength_name, at_least=0)
        if value not in ("cv", "pivotal"):
            raise SpecificationError(
                f"{self._strength_name} is {brief(value)}. Give a number, 'cv' or 'pivotal'."
            )
        return value

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31 - 1))
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return whole_number(self.random_state, "random_state", at_least=0)

    def _search(self, plan: Plan, sample: Sample, groups: Array | None, seed: int) -> Search:
        is_needed = "cv" in plan.strengths
        if groups is not None and not is_needed:
            raise SpecificationError(
                f"groups is given, but {self._strength_name} is not cross-validated, so it would "
                f"have no effect. Leave it out, or set {self._strength_name}='cv'."
            )
        if self.select not in ("best", "one_se"):
            raise SpecificationError(f"select is {brief(self.select)}. Give 'best' or 'one_se'.")
        if not is_needed:
            self._report_unused()
        is_count = np.ndim(self.grid) == 0
        return Search(
            parameter=self._strength_name,
            grid=(
                whole_number(self.grid, "grid", at_least=2)
                if is_count
                else numbers(self.grid, "grid", at_least=0)
            ),
            min_ratio=probability(self.min_ratio, "min_ratio"),
            select=self.select,
            n_jobs=job_count(self.n_jobs),
            progress=self.verbose is True
            or (
                self.verbose is not False and whole_number(self.verbose, "verbose", at_least=0) > 0
            ),
            splits=splits_of(self.cv, sample, groups, seed) if is_needed else [],
        )

    def _report_unused(self) -> None:
        """Only a warning, since a grid search may try "cv" beside numbers."""
        given = [
            name
            for name, default in _SEARCH_DEFAULTS.items()
            if not isinstance(value := getattr(self, name), Hashable) or value != default
        ]
        if given:
            name = self._strength_name
            warnings.warn(
                f"{name} is {brief(getattr(self, name))}, so there is no cross-validation, and no "
                f"use for {listing(given, str)}. Set {name}='cv' to cross-validate.",
                stacklevel=5,
            )

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        named, features = _has_names(X), Axis(self.n_features_in_, self._feature_names)
        if not named or self._feature_names is None or hasattr(self, "feature_names_in_"):
            # Only names that scikit-learn does not know of need no word from it.
            validate_data(
                self, X, reset=False, accept_sparse=_SPARSE_FORMATS, skip_check_array=named
            )
        return read_table(X, like=features)

    def _predict(self, table: Table) -> Array:
        return table.values @ self.coef_.T + self.intercept_

    def _score(self, X: Any, y: Any, sample_weight: Any, levels: Any) -> float:
        """The mean D² over the quantile `levels`, or R² if that is None."""
        table = self._table(X)
        y, weights = read_column(y, "y", table.rows), read_weights(sample_weight, table.rows)
        if levels is None:
            return float(r2_score(y, self._predict(table), sample_weight=weights))
        predictions = self._predict(table).reshape(len(y), -1).T
        scores = [
            d2_pinball_score(y, predicted, sample_weight=weights, alpha=level)
            for predicted, level in zip(predictions, np.atleast_1d(levels), strict=True)
        ]
        return float(np.mean(scores))


def _has_names(X: Any) -> bool:
    return isinstance(X, Table) or isinstance(
        nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame
    )


def _pivotal(fitter: Fitter, seed: int) -> float:
    problem, reduced = fitter.problem, fitter.model.reduction.model
    if reduced.rule.effects:
        raise SpecificationError(
            f"scale is 'pivotal', but {problem.loss!r} with {problem.uncertainty!r} is not a loss "
            "plus a penalty, which that choice needs. Use scale='cv'."
        )
    if (layout := fitter.model.layout).n_samples < _LIGHT * layout.n_rows:
        warnings.warn(
            f"sample_weight sums to {layout.n_samples:g} over {layout.n_rows} rows. 'pivotal' "
            "takes that for the number of samples, and so chooses a stronger penalty. Unless the "
            "weights are counts, divide them by their mean.",
            stacklevel=4,
        )
    # The squared error under a set has the same coefficients as the ℓ2 loss.
    is_rooted = reduced.loss.degree != fitter.model.loss.degree
    return pivotal_strength(
        data_of(problem).table,
        L2() if is_rooted else problem.loss,  # type: ignore[arg-type]
        reduced.penalty if problem.penalty is None else problem.penalty,
        fit_intercept=problem.fit_intercept,
        sample_weight=problem.sample_weight,
        seed=seed,
    )


def _report(fitter: Fitter, fit: Fit) -> None:
    recipe, n_rows = fitter.recipe, fitter.model.layout.n_rows
    if not fit.is_accurate:
        shortfall = "without converging" if fit.gap is None else f"at a gap of {fit.gap:.1e}"
        warnings.warn(
            f"The fit of {recipe.loss!r} stopped {shortfall}, and tol is {recipe.settings.tol:g}. "
            "Raise tol, or try another solver.",
            ConvergenceWarning,
            stacklevel=4,
        )
    if recipe.debias and (kept := np.count_nonzero(fit.coef)) + recipe.fit_intercept > n_rows:
        warnings.warn(
            f"debias refitted {kept} features on {n_rows} rows, so the coefficients are one of "
            "many that fit equally well. Use a stronger or a sparser penalty, or debias=False.",
            stacklevel=4,
        )
