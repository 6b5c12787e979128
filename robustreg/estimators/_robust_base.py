"""What the robust regressor and classifier share: a set, a goal, and a penalty beside them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from robustreg._data.data import Layout, make_layout
from robustreg._support.arguments import flag, instance, number
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg._support.warn import warn
from robustreg.errors import SpecificationError
from robustreg.estimators._blocks.fit import fitted_in_blocks
from robustreg.estimators._estimator import Estimator
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.noise import NoiseModel
from robustreg.estimators._fitting.plan import Plan
from robustreg.estimators._fitting.recipe import Recipe
from robustreg.estimators._input.sample import Sample
from robustreg.estimators._selection.search import Choice, Search
from robustreg.estimators._selection.tuning import choose
from robustreg.losses import loss_ops
from robustreg.norms import L1, L2, Norm, norm_ops
from robustreg.sets import FeatureWise, UncertaintySet, effects, set_ops

_DENSE_COPY = 2e7
"""Closed forms work on a dense copy of X. A sparse one with more cells than this stays sparse."""


class RobustEstimator(Estimator):
    """An estimator with the arguments `uncertainty`, `scale`, `goal`, `penalty` and `alpha`."""

    _strength_name = "scale"
    _unscaled: UncertaintySet

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Choose the strengths that were not given, and fit the model.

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
        X_val : array-like, sparse matrix or data frame of shape (n_val, n_features), optional
            A batch from deployment, errors and all. The strengths are then chosen by the loss on
            it, in place of folds, and `scale="auto"` is chosen too. It is not fitted to.
        y_val : array-like of shape (n_val,), optional
            The response of that batch.

        Returns
        -------
        self
            The fitted estimator.
        """
        if fitted_in_blocks(self, X, y, sample_weight, groups=groups, X_val=X_val, y_val=y_val):
            return self
        sample, validation = self._read(X, y, sample_weight), None
        if X_val is not None or y_val is not None:
            if X_val is None or (y_val := self._response(X_val, y_val)) is None:
                lacking = "X_val" if X_val is None else "y_val"
                raise SpecificationError(f"{lacking} is None. Give both X_val and y_val.")
            try:
                validation = self._batch(self._like_training(X_val), y_val, sample)
            except ValueError as error:
                raise SpecificationError(f"In X_val and y_val: {error}") from error
        self._fit(sample, groups, validation)
        return self

    @property
    def uncertainty_(self) -> Any:
        """The set times `scale_`. With a scale for each class, it is a list."""
        check_is_fitted(self)
        if np.ndim(self.scale_):
            return [scale * self._unscaled for scale in self.scale_.tolist()]
        return self.scale_ * self._unscaled

    def _batch(self, table: Any, y: Any, sample: Sample) -> Sample:
        return Sample.read(table, y, None)

    def _default_set(self, sample: Sample, radii: Array) -> UncertaintySet:
        raise NotImplementedError

    def _planned(self, sample: Sample, loss: Any) -> tuple[Recipe, Any]:
        """The recipe, and its strength."""
        if self.goal not in ("worst", "average"):
            raise SpecificationError(f"goal is {brief(self.goal)}. Give 'worst' or 'average'.")
        shared, uncertainty = self._shared(sample), self.uncertainty
        if uncertainty is None:
            spread = sample.spread(shared["fit_intercept"])
            # A radius of 0 would set a column free.
            uncertainty = self._default_set(sample, np.where(spread > 0, spread, 1.0))
        instance(uncertainty, UncertaintySet, "uncertainty", "a set such as FeatureWise(0.1)")
        self._unscaled = uncertainty
        is_average = self.goal == "average" and self.uncertainty is not None
        is_chosen = self.uncertainty is None or is_average
        scale = self._strength(("cv" if is_chosen else 1.0) if self._is_auto else self.scale)
        allow_bound = flag(self.allow_bound, "allow_bound")
        recipe = Recipe(loss=loss, uncertainty=uncertainty, allow_bound=allow_bound, **shared)
        if self.penalty is None and not is_average:
            if given := self._given("alpha", "standardize"):
                warn(f"penalty is None, so there is no use for {given[0]}. Give a penalty.")
            return recipe, scale
        if scale == "pivotal":
            raise SpecificationError(
                "scale is 'pivotal', which sizes a set that has no penalty beside it, for "
                "goal='worst'. Give a number or 'cv'."
            )
        if isinstance(self.alpha, str) and self.alpha != "cv":
            raise SpecificationError(f"alpha is {brief(self.alpha)}. Give a number or 'cv'.")
        recipe = replace(
            recipe,
            scale=None if isinstance(scale, str) else scale,
            alpha=None if isinstance(self.alpha, str) else number(self.alpha, "alpha", at_least=0),
            penalty=L2() if self.penalty is None else self.penalty,
        )
        instance(recipe.penalty, Norm, "penalty", "a norm such as L1()")
        recipe = replace(recipe, standardization=self._standardizes(recipe))
        units = sample.units() if recipe.standardization else np.ones(sample.features.size)
        layout = make_layout(sample.features, sample.rows, sample.X, sample.weights)
        if is_average:
            recipe = self._under_noise(replace(recipe, units=units), sample, layout)
        elif (units != 1).any():
            recipe = _standardized(recipe, units, layout)
        return recipe, "cv" if None in (recipe.scale, recipe.alpha) else 1.0

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.scale, str) and self.scale == "auto"

    def _standardizes(self, recipe: Recipe) -> bool:
        if not isinstance(self.standardize, str):
            return flag(self.standardize, "standardize")
        if self.standardize == "noise" and self.goal == "average" and self.uncertainty is not None:
            return True
        if self.standardize != "auto":
            raise SpecificationError(
                f"standardize is {brief(self.standardize)}. Give True, False or 'auto', or 'noise' "
                "with a set and goal='average'."
            )
        # A norm that is not absolute, such as the fused lasso's, relates columns in their units.
        return self.penalty is None or (recipe.alpha is None and self.penalty.is_absolute)

    def _under_noise(self, recipe: Recipe, sample: Sample, layout: Layout) -> Recipe:
        noise = NoiseModel.of(self.uncertainty, layout)
        is_plain = all(part is None for part in (self.penalty, recipe.bounds, recipe.constraints))
        is_small = not sp.issparse(sample.X) or np.prod(sample.X.shape) <= _DENSE_COPY
        is_squared = loss_ops.bind(recipe.loss).exponent == 2
        is_ridge = is_plain and is_squared and is_small and not recipe.debias
        is_unseen = 0 < noise.n_observed < sample.features.size
        # A joined norm has a square matrix, and cannot hold a few directions of the noise at zero.
        is_joined = is_plain and is_small and not is_unseen and sample.features.size < len(sample.y)
        recipe = replace(
            recipe,
            uncertainty=None,
            noise=noise,
            is_ridge=bool(is_ridge),
            is_joined=bool(is_joined),
        )
        is_open = self.penalty is None and self.standardize == "auto"
        if self.standardize == "noise" or (is_open and is_unseen and not is_ridge):
            return recipe.by_noise(sample.units())
        is_chosen = is_ridge and recipe.alpha is None and np.ndim(self.grid) == 0
        return replace(recipe, may_follow_noise=bool(is_open and is_chosen and noise.observed))

    def _validated(self, plan: Plan) -> Plan:
        if not self._is_auto:
            return plan
        recipes = [replace(recipe, scale=None) for recipe in plan.recipes]
        return Plan(recipes, ["cv"] * len(recipes))

    def _choose(self, fitter: Fitter, search: Search) -> Choice:
        return choose(fitter, search)

    def _strengths(self, recipe: Recipe, strength: float) -> tuple[float, float | None]:
        """The multipliers of the set and of the penalty, if there is one."""
        fixed = recipe.at(strength)
        assert fixed.scale is not None
        return fixed.scale, None if recipe.penalty is None else fixed.alpha


def _standardized(recipe: Recipe, units: Array, layout: Layout) -> Recipe:
    """The recipe whose penalty is on coef·units.

    The solvers are fastest if X is divided by the units, which takes a set that can be restated.
    """
    assert recipe.uncertainty is not None and recipe.penalty is not None
    size, terms = layout.features.size, []
    for effect in set_ops.effects(set_ops.bind(recipe.uncertainty, layout), layout):
        is_plain = type(effect) is effects.Reach and not effect.differs_by_row
        if not is_plain or (radii := norm_ops.l1_weights(effect.reach, size)) is None:  # type: ignore[attr-defined]
            break
        terms.append(FeatureWise(radii / units, effect.norm))
    else:
        return replace(recipe, uncertainty=sum(terms[1:], terms[0]), units=units)
    penalty = norm_ops.bind(recipe.penalty, layout.features)
    if (weights := norm_ops.l1_weights(penalty, size)) is not None:
        return replace(recipe, penalty=L1(weights * units))
    return replace(recipe, penalty=penalty.of(sp.diags_array(units, format="csr")))
