"""What all the estimators share: reading their arguments and data, and choosing a strength."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from inspect import signature
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from robustreg._data.axis import Axis
from robustreg._data.fill_values import warn_of_fill_values
from robustreg._data.tables import Table, read_table
from robustreg._support.arguments import flag, number, numbers, probability, whole_number
from robustreg._support.parallel import job_count
from robustreg._support.text import brief, listing
from robustreg._support.types import Array
from robustreg._support.warn import warn
from robustreg.errors import SpecificationError
from robustreg.estimators._blocks.fit import fitted_in_blocks
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.plan import Plan
from robustreg.estimators._fitting.recipe import Fit
from robustreg.estimators._input.folds import splits_of
from robustreg.estimators._input.formula import FormulaMixin
from robustreg.estimators._input.sample import Sample, read_labels
from robustreg.estimators._protocol import Interoperable
from robustreg.estimators._report import report
from robustreg.estimators._selection.pivotal import pivotal
from robustreg.estimators._selection.search import Choice, Search
from robustreg.solvers import Settings

_SPARSE_FORMATS = ["csc", "csr", "coo"]


class Estimator(FormulaMixin, Interoperable):
    """A linear model. A subclass turns its arguments into a `Plan`, and stores the outcome."""

    _strength_name: ClassVar[str]
    constraints: Any = None
    coef_: Array
    intercept_: Any

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the strength if it was not given, and fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features. Rows are paired with the other arguments by position. A Dask collection
            or a memory map is read in blocks.
        y : array-like of shape (n_samples,)
            The response. A formula can supply it.
        sample_weight : float or array-like of shape (n_samples,), optional
            A row of weight 3 counts as three rows.
        groups : array-like of shape (n_samples,), optional
            A label for each row. Cross-validation keeps the rows of a group in one fold.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not fitted_in_blocks(self, X, y, sample_weight, groups=groups):
            self._fit(self._read(X, y, sample_weight), groups)
        return self

    def _plan(self, sample: Sample) -> Plan:
        raise NotImplementedError

    def _store(self, plan: Plan, fits: list[Fit], curves: list[CrossValidation | None]) -> None:
        raise NotImplementedError

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """scikit-learn checks arrays in the words its users know. A frame's errors name columns."""
        if hasattr(self, "coef_"):  # A failed fit must not leave the one before in place.
            del self.coef_
        X, y = self._fit_formula(X, y)
        if self._encoder is None:
            validate_data(self, X, y, accept_sparse=_SPARSE_FORMATS, skip_check_array=_has_names(X))
        sample = self._sample(X, y, sample_weight)
        warn_of_fill_values(sample.X, sample.features, sample.weights)
        self._feature_names = sample.features.names
        return sample

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        return Sample.read(X, y, sample_weight)

    def _fit(self, sample: Sample, groups: Any, validation: Sample | None = None) -> Plan:
        plan, seed = self._plan(sample), self._seed()
        if validation is not None:
            plan = self._validated(plan)
        search, choices = self._search(plan, sample, groups, validation, seed), []
        for fitter, strength in zip(plan.fitters(sample), plan.strengths, strict=True):
            if strength == "cv":
                choices.append(self._choose(fitter, search))
                search.report(choices[-1])
            else:
                given = pivotal(fitter, seed) if strength == "pivotal" else strength
                choices.append(Choice(fitter.recipe, given))
        recipes, strengths = [one.recipe for one in choices], [one.strength for one in choices]
        plan = replace(plan, recipes=recipes, strengths=strengths)
        fitters = plan.fitters(sample)
        fits = plan.fit(fitters)
        self.notes_ = report(fitters, choices, fits, self._strength_name)
        self._store(plan, fits, [one.curve for one in choices])
        return plan

    def _choose(self, fitter: Fitter, search: Search) -> Choice:
        return search.run(fitter)

    def _validated(self, plan: Plan) -> Plan:
        """The plan for when a validation batch is given."""
        return plan

    def _shared(self, sample: Sample) -> dict[str, Any]:
        """The parts of a recipe that all estimators take from arguments of the same names."""
        return {
            "n_samples": sample.size,
            "fit_intercept": self._has_intercept(),
            "bounds": self.bounds,
            "constraints": self.constraints,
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

    def _search(
        self, plan: Plan, sample: Sample, groups: Any, validation: Sample | None, seed: int
    ) -> Search:
        settings, splits = self._search_settings(plan, groups, validation), []
        if "cv" in plan.strengths and validation is not None:
            n_rows, sample = len(sample.y), sample.followed_by(validation)
            splits = [(np.arange(n_rows), np.arange(n_rows, len(sample.y)))]
        elif "cv" in plan.strengths:
            if groups is not None:
                codes = read_labels(groups, "groups", sample.rows)
                groups = np.asarray(groups) if hasattr(self.cv, "split") else codes
            splits = splits_of(self.cv, sample, groups, seed, stratified=is_classifier(self))
        return Search(
            sample=sample,
            splits=splits,
            is_deployed=validation is not None,
            is_default=self.cv is None and groups is None and validation is None,
            **settings,
        )

    def _search_settings(
        self, plan: Plan, groups: Any, validation: Sample | None
    ) -> dict[str, Any]:
        """The checked arguments of a `Search` that do not depend on the rows."""
        name = self._strength_name
        if self.select not in ("best", "one_se"):
            raise SpecificationError(f"select is {brief(self.select)}. Give 'best' or 'one_se'.")
        if "cv" not in plan.strengths:
            if groups is not None or validation is not None:
                raise SpecificationError(
                    f"{'X_val' if groups is None else 'groups'} is given, but {name} is not "
                    "cross-validated, so it would have no effect. Leave it out, or set "
                    f"{name}='cv'."
                )
            if given := self._given("cv", "grid", "min_ratio", "select"):
                # Only a warning, since a grid search may try "cv" beside numbers.
                warn(
                    f"{name} is {brief(getattr(self, name))}, so there is no cross-validation, and "
                    f"no use for {listing(given, str)}. Set {name}='cv' to cross-validate."
                )
        elif validation is not None and (
            given := self._given("cv", "select") + ["groups"] * (groups is not None)
        ):
            raise SpecificationError(
                f"X_val takes the place of folds, so {listing(given, str)} would have no "
                "effect. Give one or the other."
            )
        return {
            "parameter": name,
            "grid": (
                whole_number(self.grid, "grid", at_least=2)
                if np.ndim(self.grid) == 0
                else numbers(self.grid, "grid", at_least=0)
            ),
            "min_ratio": probability(self.min_ratio, "min_ratio"),
            "select": self.select,
            "n_jobs": job_count(self.n_jobs),
            "progress": self.verbose is True
            or (
                self.verbose is not False and whole_number(self.verbose, "verbose", at_least=0) > 0
            ),
        }

    def _given(self, *names: str) -> list[str]:
        """Those of the arguments that differ from their defaults."""
        defaults = signature(type(self)).parameters
        return [
            name
            for name in names
            if name in defaults
            and (
                not isinstance(value := getattr(self, name), Hashable)
                or value != defaults[name].default
            )
        ]

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return self._like_training(X)

    def _like_training(self, X: Any) -> Table:
        if (encoder := self._encoder) is not None:
            return encoder.table(X)
        named, features = _has_names(X), Axis(self.n_features_in_, self._feature_names)
        if not named or self._feature_names is None or hasattr(self, "feature_names_in_"):
            # Only names that scikit-learn does not know of need no word from it.
            validate_data(
                self, X, reset=False, accept_sparse=_SPARSE_FORMATS, skip_check_array=named
            )
        return read_table(X, like=features)

    def _predict(self, table: Table) -> Array:
        return table.values @ self.coef_.T + self.intercept_


def _has_names(X: Any) -> bool:
    return isinstance(X, Table) or isinstance(
        nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame
    )
