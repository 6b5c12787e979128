"""Reading the fits that a plot is given: solutions, fitted estimators, or several by name.

Estimators are known by scikit-learn's conventions alone, so other libraries' will do.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._support.arguments import instance
from robustreg._support.matrices import dense
from robustreg._support.text import brief, listing
from robustreg._support.types import Array
from robustreg.display import Comparison
from robustreg.errors import SpecificationError
from robustreg.problem import Problem, data_of
from robustreg.sets import UncertaintySet
from robustreg.solution import Solution

_ROWS_CHECKED = 200
"""On this many of the problem's rows, a pipeline must predict as a linear model does."""

_LINEAR = 1e-6
"""The relative error that the check allows. Single precision must pass it."""


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Coefficients by name. `interval` has a low and a high end for each, at `confidence`."""

    coef: Array
    intercept: float
    names: Sequence[Hashable] | None
    interval: Array | None = None
    confidence: float | None = None

    @property
    def features(self) -> Axis:
        return Axis(len(self.coef), self.names)

    def order_for(self, features: Axis, label: str) -> Array:
        """Where each of `features` is among the coefficients, by name where both have names."""
        if self.names is None or features.names is None:
            features.expect(len(self.coef), label)
            return np.arange(features.size)
        return np.array(features.spread({key: at for at, key in enumerate(self.names)}, label))

    def coef_for(self, features: Axis, label: str) -> Array:
        return self.coef[self.order_for(features, label)]


def by_name(fits: Any, who: str) -> dict[Any, Any]:
    """The fits as they were given. A lone one is named ""."""
    if isinstance(fits, Comparison):
        return fits.solutions
    if isinstance(fits, list | tuple):
        raise SpecificationError(
            f'{who}: fits is a {type(fits).__name__}. Name them in a dict: {{"robust": fit, ...}}.'
        )
    return dict(fits) if isinstance(fits, Mapping) and fits else {"": fits}


def read_fits(fits: Any, who: str) -> dict[Any, LinearModel]:
    """The models by name. An estimator with several quantiles or classes gives one for each."""
    return {
        _joined(name, part): model
        for name, fit in by_name(fits, who).items()
        for part, model in _models(fit, _label(who, name)).items()
    }


def fits_on(problem: Problem, fits: Any, who: str) -> dict[Any, tuple[Array, float]]:
    """The coefficients and intercept of each fit on the problem's own columns."""
    found: dict[Any, tuple[Array, float]] = {}
    columns = data_of(problem).table.columns
    for name, fit in by_name(fits, who).items():
        label = _label(who, name)
        models = _models(fit, label)
        _check_classes(problem, fit, label)
        if has_transform(fit):
            pairs = _through_transform(problem, fit, label)
        else:
            pairs = [(model.coef_for(columns, label), model.intercept) for model in models.values()]
        found |= {_joined(name, part): pair for part, pair in zip(models, pairs, strict=True)}
    return found


def set_of(problem: Problem, who: str) -> UncertaintySet:
    instance(problem, Problem, f"{who}: problem", "a Problem")
    if problem.uncertainty is None:
        raise SpecificationError(
            f"{who}: the problem has no uncertainty. Give it a set, or use problem.as_robust()."
        )
    return problem.uncertainty


def last_step(fit: Any) -> tuple[Any, Sequence[Hashable] | None]:
    """The estimator inside any pipelines and searches, and the names of its coefficients."""
    fit, names = getattr(fit, "best_estimator_", fit), None
    if hasattr(fit, "steps"):
        inner, names = last_step(fit[-1])
        try:
            return inner, list(fit[:-1].get_feature_names_out()) if names is None else names
        except (AttributeError, ValueError, TypeError):  # Not every step can name its output.
            return inner, None
    names = getattr(fit, "feature_names_", getattr(fit, "feature_names_in_", None))
    return fit, None if names is None else list(names)


def has_transform(fit: Any) -> bool:
    """Whether a pipeline or a formula stands between the data and the coefficients."""
    fit = getattr(fit, "best_estimator_", fit)
    return hasattr(fit, "steps") or getattr(fit, "formula", None) is not None


def _models(fit: Any, label: str) -> dict[Any, LinearModel]:
    if isinstance(fit, Solution):
        return {"": LinearModel(fit.coef, fit.intercept, fit.feature_names)}
    if hasattr(fit, "interval") and hasattr(fit, "confidence"):  # A Bootstrap or an Inference.
        coef = fit.coef
        intercept = fit.intercept
        names = fit.feature_names
        confidence = fit.confidence
        intervals = list(np.reshape(fit.interval, (-1, np.shape(coef)[-1], 2)))
        levels, classes = getattr(fit, "quantiles", None), getattr(fit, "classes", None)
    else:
        estimator, names = last_step(fit)
        if not hasattr(estimator, "coef_"):
            raise SpecificationError(
                f"{label} is {brief(fit)}. Give a Solution or a fitted linear estimator."
            )
        coef, intercept, confidence = dense(estimator.coef_), estimator.intercept_, None
        intervals = [None] * len(np.atleast_2d(coef))
        levels, classes = getattr(estimator, "quantile", None), getattr(estimator, "classes_", None)
    rows = np.atleast_2d(np.asarray(coef, float))
    parts = [""] if len(rows) == 1 else range(len(rows)) if classes is None else classes
    if levels is not None and np.ndim(levels) == 1:
        parts = np.asarray(levels, float).tolist()
    each = zip(parts, rows, np.broadcast_to(intercept, len(rows)), intervals, strict=True)
    return {
        part: LinearModel(row, float(constant), names, interval, confidence)
        for part, row, constant, interval in each
    }


def _through_transform(problem: Problem, fit: Any, label: str) -> list[tuple[Array, float]]:
    """Read the slopes off the predictions, one step along each column, and check them on rows."""
    rows = dense(problem.X[:: -(-len(problem.y) // _ROWS_CHECKED)])
    center, steps = rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, np.ptp(rows, axis=0), 1)
    probes = np.vstack([center, center + np.diag(steps), rows])
    if problem.feature_names is not None and hasattr(fit, "feature_names_in_"):
        import pandas as pd

        probes = pd.DataFrame(probes, columns=list(problem.feature_names))
        if set(fit.feature_names_in_) <= set(probes):
            probes = probes[fit.feature_names_in_]
    predict = getattr(fit, "decision_function", fit.predict)
    predicted = np.reshape(predict(probes), (len(probes), -1))
    moves, observed = np.split(predicted[1:] - predicted[0], [len(steps)])
    coefs = moves / steps[:, None]
    if np.abs((rows - center) @ coefs - observed).max() > _LINEAR * np.abs(predicted).max():
        raise SpecificationError(
            f"{label} is not linear in the problem's columns, so its worst case is not known. "
            "Make the problem from the transformed columns, and give the last step alone."
        )
    return list(zip(coefs.T, (predicted[0] - center @ coefs).tolist(), strict=True))


def _check_classes(problem: Problem, fit: Any, label: str) -> None:
    classes = getattr(fit, "classes_", getattr(fit, "classes", None))
    if problem.classes is not None and classes is not None and [*classes] != [*problem.classes]:
        raise SpecificationError(
            f"{label} has the classes {listing(classes)}, but the problem has "
            f"{listing(problem.classes)}. Give both the same labels."
        )


def _label(who: str, name: Any) -> str:
    return f"{who}: fits" if name == "" else f"{who}: fits[{brief(name)}]"


def _joined(name: Any, part: Any) -> Any:
    return part if name == "" else name if part == "" else f"{name}, {part}"
