"""All the fits of one estimator."""

from dataclasses import dataclass
from typing import Any

from robustreg.estimators._fitter import Fitter
from robustreg.estimators._levels import in_one_go
from robustreg.estimators._noncrossing import uncrossed
from robustreg.estimators._recipe import Fit, Recipe
from robustreg.estimators._ridge import RidgeFitter
from robustreg.estimators._sample import Sample


@dataclass(frozen=True, eq=False)
class Plan:
    """A recipe for each output, and its strength: a number, or else "cv" or "pivotal"."""

    recipes: list[Recipe]
    strengths: list[Any]
    noncrossing: bool = False

    def fitters(self, sample: Sample) -> list[Fitter]:
        return [(RidgeFitter if one.is_ridge else Fitter)(one, sample) for one in self.recipes]

    def fit(self, fitters: list[Fitter]) -> list[Fit]:
        """Fit each output, once the strengths are numbers."""
        if self.noncrossing:
            return uncrossed(fitters, self.strengths)
        return in_one_go(fitters, self.strengths) or list(map(Fitter.fit, fitters, self.strengths))
