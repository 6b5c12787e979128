"""How an estimator fits any sample: the full data, a fold or a resample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import make_layout
from robustreg._support.matrices import dense
from robustreg._support.types import Array, Matrix
from robustreg.errors import SpecificationError
from robustreg.estimators._fitting.noise import SHIFTS, NoiseModel
from robustreg.estimators._input.sample import Sample
from robustreg.losses import Loss, loss_ops
from robustreg.norms import L2, Norm, norm_ops
from robustreg.sets import EntryWise, UncertaintySet, set_ops
from robustreg.solvers import Settings

_DENSE_FACTOR = 4e6
"""The most entries that a sparse factor of the noise may have when it is made dense."""


@dataclass(frozen=True, eq=False)
class Fit:
    """Coefficients in the user's units."""

    coef: Array
    intercept: float
    gap: float
    is_accurate: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe:
    """A problem without its data. The set's size refers to a sample of size `n_samples`.

    Attributes
    ----------
    noise
        In place of `uncertainty`, the noise under which the expected loss is to be least.
    scale, alpha
        Fixed multipliers of the set (or noise) and of the penalty. The strength of a fit multiplies
        the one that is None, or else both.
    standardize, units
        The set and the penalty see the columns divided by each sample's own spread, or by `units`.
    positive
        Under a margin loss, the number of the class that is fitted against the rest.
    is_ridge
        Whether the fit is generalized ridge regression, with `alpha` times the squared penalty.
    is_joined
        Whether the noise's penalty and the ℓ2 penalty are one norm, the root of their squares' sum.
        That gives the same family of fits as their sum does, and is solved several times as fast.
    standardization, may_follow_noise
        The estimator's `standardize` that gives `units`, and whether a search also tries "noise".
    """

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
    constraints: Callable[..., Any] | None = None
    noise: NoiseModel | None = None
    scale: float | None = None
    alpha: float | None = None
    units: Array | None = None
    positive: int | None = None
    is_ridge: bool = False
    is_joined: bool = False
    standardization: bool | str = False
    may_follow_noise: bool = False

    @property
    def is_partly_fixed(self) -> bool:
        return (self.scale is None) != (self.alpha is None)

    def at(self, strength: float) -> "Recipe":
        """The recipe whose fit at strength 1 is this one's at `strength`."""
        if self.is_partly_fixed:
            return replace(self, **{"scale" if self.scale is None else "alpha": strength})  # type: ignore[arg-type]
        scale, alpha = (1.0 if given is None else given for given in (self.scale, self.alpha))
        return replace(self, scale=strength * scale, alpha=strength * alpha)

    def multipliers(self, strength: float | str) -> tuple[float, float]:
        """The set's and the penalty's, or 0 for one that is absent. One to be chosen is 1."""
        fixed = self.at(1.0 if isinstance(strength, str) else strength)
        has_set = self.uncertainty is not None or self.noise is not None
        return has_set * (fixed.scale or 0.0), (self.penalty is not None) * (fixed.alpha or 0.0)

    @property
    def plain(self) -> "Recipe":
        """The loss alone, on the columns as they are."""
        kept = {name: getattr(self, name) for name in ("fit_intercept", "positive", "settings")}
        return Recipe(loss=self.loss, n_samples=self.n_samples, **kept)

    def by_noise(self, spread: Array) -> "Recipe":
        """The recipe whose penalty follows each column's error in place of its spread."""
        assert self.noise is not None
        return replace(self, units=self.noise.units(spread), standardization="noise")

    def penalty_beside(self, factor: Matrix | None) -> Norm | None:
        """At fixed multipliers, the penalty together with ‖factor @ coef‖ for the noise."""
        assert self.scale is not None and self.alpha is not None
        penalty = self.alpha * self.penalty if self.penalty is not None and self.alpha else None
        if factor is None:
            return penalty
        if penalty is not None and self.is_joined:
            shrinkage = self.alpha * np.eye(factor.shape[1])
            return L2().of(np.vstack([self.scale * dense(factor), shrinkage]))
        noise = self.scale * L2().of(factor)
        return noise if penalty is None else noise + penalty

    @property
    def has_quadratic_noise(self) -> bool:
        """Whether the expected loss is the worst loss under `Offset(Covariance)`, exactly."""
        if self.noise is None or not self.fit_intercept or loss_ops.bind(self.loss).exponent != 2:
            return False
        return (
            int(np.count_nonzero(self.noise.variances)) * len(self.noise.variances) <= _DENSE_FACTOR
        )

    @property
    def merges_rows(self) -> bool:
        """Whether equal rows may be fitted as one. Under a box that is exact."""
        terms = self._terms()
        return self.positive is not None and all(isinstance(term, EntryWise) for term in terms)

    def response(self, sample: Sample) -> Array:
        return sample.y if self.positive is None else np.where(sample.y == self.positive, 1.0, -1.0)

    def residuals(self, fit: Fit, sample: Sample, noise: NoiseModel | None = None) -> Array:
        """With `noise`, each row comes once for each error that it may cause in a prediction."""
        residuals = self.response(sample) - sample.X @ fit.coef - fit.intercept
        if noise is None:
            return residuals
        return (residuals + noise.size(fit.coef) * SHIFTS[:, None]).ravel()

    def loss_on(self, sample: Sample, noise: NoiseModel | None = None) -> loss_ops.BoundLoss:
        """The loss, bound to the rows of `residuals`."""
        copies = 1 if noise is None else len(SHIFTS)
        rows, weights = sample.rows, sample.weights
        if noise is not None:
            rows = Axis(copies * rows.size, None, "X", "row")
            weights = None if weights is None else np.tile(weights, copies)
        layout = make_layout(sample.features, rows, None, weights)
        if self.positive is not None:
            layout = replace(layout, labels=np.tile(self.response(sample), copies))
        return loss_ops.bind(self.loss, layout)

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
