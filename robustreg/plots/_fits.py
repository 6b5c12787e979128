"""Reading the fits that a plot is given: solutions, fitted estimators, or several by name."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.display import Comparison
from robustreg.errors import SpecificationError
from robustreg.solution import Solution


@dataclass(frozen=True, eq=False)
class Fit:
    coef: Array
    intercept: float
    names: Sequence[Hashable] | None

    @property
    def features(self) -> Axis:
        return Axis(len(self.coef), self.names)

    def coef_for(self, features: Axis, label: str) -> Array:
        """The coefficients in the order of `features`, by name where both have names."""
        if self.names is None or features.names is None:
            features.expect(len(self.coef), label)
            return self.coef
        return features.resolve(dict(zip(self.names, self.coef, strict=True)), label)


def read_fits(fits: Any, who: str) -> dict[Any, Fit]:
    """The fits by name. A lone one is named "", and an estimator's quantiles by their levels."""
    if isinstance(fits, Comparison):
        fits = fits.solutions
    if isinstance(fits, Mapping) and fits:
        return {name: _one(fit, f"{who}: fits[{brief(name)}]") for name, fit in fits.items()}
    if np.ndim(getattr(fits, "coef_", 0)) == 2 and hasattr(fits, "quantile"):
        each = zip(fits.quantile, fits.coef_, fits.intercept_, strict=True)
        return {float(tau): Fit(coef, level, _names(fits)) for tau, coef, level in each}
    if isinstance(fits, list | tuple):
        raise SpecificationError(
            f'{who}: fits is a {type(fits).__name__}. Name them in a dict: {{"robust": fit, ...}}.'
        )
    return {"": _one(fits, f"{who}: fits")}


def _one(fit: Any, label: str) -> Fit:
    if isinstance(fit, Solution):
        return Fit(fit.coef, fit.intercept, fit.feature_names)
    if np.ndim(getattr(fit, "coef_", 0)) != 1:
        raise SpecificationError(
            f"{label} is {brief(fit)}. Give a Solution or a fitted linear estimator."
        )
    return Fit(np.asarray(fit.coef_, float), float(fit.intercept_), _names(fit))


def _names(estimator: Any) -> list[Hashable] | None:
    return list(estimator.feature_names_in_) if hasattr(estimator, "feature_names_in_") else None
