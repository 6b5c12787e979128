"""All the fits of one estimator."""

from dataclasses import dataclass
from typing import Any

from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.levels import fit_levels_together
from robustreg.estimators._fitting.noncrossing import uncrossed
from robustreg.estimators._fitting.recipe import Fit, Recipe
from robustreg.estimators._fitting.ridge import RidgeFitter
from robustreg.estimators._input.sample import Sample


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
        return fit_levels_together(fitters, self.strengths) or list(
            map(Fitter.fit, fitters, self.strengths)
        )
