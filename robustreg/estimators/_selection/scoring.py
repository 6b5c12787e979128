"""The loss of a fit on held-out rows: as they are, under noise, or at their worst."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustreg._support.types import Array
from robustreg.estimators._fitting.noise import NoiseModel
from robustreg.estimators._fitting.recipe import Fit, Recipe
from robustreg.estimators._input.sample import Sample
from robustreg.losses import loss_ops
from robustreg.norms import Norm
from robustreg.problem import Problem


@dataclass(frozen=True, eq=False)
class Scorer:
    """The loss per sample on some rows, with no penalty.

    With `noise` it is the expected loss, when the error that the noise causes in a prediction is
    normal. A squared loss depends only on that error's variance, so for it this is exact. With
    `at_worst` it is the worst loss over the recipe's set, at the recipe's scale.
    """

    recipe: Recipe
    sample: Sample
    noise: NoiseModel | None = None
    at_worst: bool = False

    def __call__(self, fit: Fit) -> float:
        loss = self._loss
        # A problem under a margin loss needs rows of both classes.
        if self.at_worst and (not loss.margin or np.ptp(loss.layout.signs)):
            value = self._robust.objective(fit.coef * self._units, fit.intercept)
        else:
            value = loss.value(
                loss.layout.keep(self.recipe.residuals(fit, self.sample, self.noise))
            )
        return per_sample(loss, value)

    @cached_property
    def _loss(self) -> loss_ops.BoundLoss:
        return self.recipe.loss_on(self.sample, self.noise)

    @property
    def _units(self) -> Array:
        return (
            np.ones(self.sample.features.size) if self.recipe.units is None else self.recipe.units
        )

    @cached_property
    def _robust(self) -> Problem:
        recipe, sample = self.recipe, self.sample
        stated = recipe.set_for(sample.size)
        return Problem(
            sample.table_in(self._units),
            recipe.response(sample),
            loss=recipe.loss,
            uncertainty=recipe.scale * stated if recipe.scale and stated is not None else None,
            sample_weight=sample.weights,
            allow_bound=recipe.allow_bound,
        )


def per_sample(loss: loss_ops.BoundLoss, value: float) -> float:
    """A norm is a total over the rows, and any other loss is a mean already."""
    if not isinstance(loss.declared, Norm):
        return value
    return value / loss.layout.n_samples ** (1 / (loss.exponent or np.inf))
