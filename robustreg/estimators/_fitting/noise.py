"""A set read as the typical noise in a row at prediction time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from robustreg._data.data import Layout
from robustreg._support.matrices import dense
from robustreg._support.types import Array, Matrix
from robustreg.errors import SpecificationError
from robustreg.estimators._input.folds import FOLDS
from robustreg.norms import norm_ops
from robustreg.sets import UncertaintySet, effects, set_ops

SHIFTS = ndtri((np.arange(16) + 0.5) / 16)
SHIFTS /= SHIFTS.std()
"""Equally likely values of a standard normal error, with its mean and variance exactly."""

_QUIET = 0.01
"""A column with no noise is still shrunk, by this share of what a typically noisy one is."""


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Errors whose second moment is Σ FᵀF over `observed` and `known`, plus diag(`variances`).

    Attributes
    ----------
    observed
        Factors whose k rows are observations of an error over √k, so that some can be held out.
    known
        A factor that is taken as exact.
    variances
        Of the errors that are independent from column to column.
    """

    observed: tuple[Array, ...]
    known: Array
    variances: Array

    @classmethod
    def of(cls, uncertainty: UncertaintySet, layout: Layout) -> Self:
        size = layout.features.size
        observed, known, variances = [], [np.empty((0, size))], np.zeros(size)
        for term in set_ops.summands(uncertainty):
            sources = set_ops.noise(term, layout)
            for source in _from_reach(term, layout) if sources is None else sources:
                if source.observed and source.factor.shape[0] > 1:
                    observed.append(dense(source.factor))
                elif (source.factor != 0).sum(axis=1).max(initial=0) <= 1:
                    variances = variances + (source.factor**2).sum(axis=0)
                else:
                    known.append(dense(source.factor))
        if not np.isfinite(variances).all():
            raise SpecificationError(
                f"goal is 'average', but {uncertainty!r} allows errors of any size in column "
                f"{layout.features.name(np.isinf(variances).argmax())!r}. Drop that column."
            )
        return cls(tuple(observed), np.vstack(known), variances)

    @cached_property
    def correlated(self) -> Array:
        """The factor of all but the independent errors, with the observed rows first."""
        return np.vstack([*self.observed, self.known])

    @property
    def n_observed(self) -> int:
        return sum(map(len, self.observed))

    @property
    def factor(self) -> Matrix:
        """An F whose FᵀF is the whole second moment. It is sparse if it has independent errors."""
        if not self.variances.any():
            return self.correlated
        diagonal = sp.diags_array(np.sqrt(self.variances), format="csr")[self.variances > 0]
        return sp.vstack([sp.csr_array(self.correlated), diagonal], format="csr")

    @property
    def diagonal(self) -> Array:
        """Each column's mean squared error."""
        return self.variances + (self.correlated**2).sum(axis=0)

    def size(self, coef: Array) -> float:
        """The root-mean-square error that the noise causes in a prediction."""
        return float(np.sqrt(np.sum((self.correlated @ coef) ** 2) + self.variances @ coef**2))

    def units(self, spread: Array) -> Array:
        """Column scales for shrinkage that follow the noise, and on the whole equal `spread`.

        A few observations show only some directions of the noise. Shrinking each coefficient by its
        column's error stands in for the others, as a covariance is shrunk towards its diagonal.
        """
        ratios = self.diagonal / spread**2
        typical = np.median(ratios[ratios > 0]) if ratios.any() else 1.0
        return spread * np.sqrt(ratios / typical + _QUIET)

    def over(self, units: Array) -> "NoiseModel":
        """The noise of columns that were divided by `units`."""
        observed = tuple(factor / units for factor in self.observed)
        return NoiseModel(observed, self.known / units, self.variances / units**2)

    def split(self, fold: int, n_folds: int) -> tuple["NoiseModel", "NoiseModel"]:
        """The noise that a fold may fit to, and the noise that it is scored under."""
        kept, held_out = [], []
        for factor in self.observed:
            parts = min(len(factor), n_folds if n_folds > 1 else FOLDS)
            is_out = np.arange(len(factor)) % parts == fold % parts
            kept.append(factor[~is_out] / np.sqrt(np.mean(~is_out)))
            held_out.append(factor[is_out] / np.sqrt(np.mean(is_out)))
        return replace(self, observed=tuple(kept)), replace(self, observed=tuple(held_out))


def _from_reach(term: UncertaintySet, layout: Layout) -> list[set_ops.Noise]:
    """Independent errors on the set's boundary, in proportion to the most it allows each column."""
    sources, size = [], layout.features.size
    for effect in set_ops.effects(set_ops.bind(term, layout), layout):
        is_usable = isinstance(effect, effects.Reach) and not effect.differs_by_row
        if is_usable and norm_ops.exponent(effect.norm) is not None:
            assert isinstance(effect, effects.Reach)
            largest = np.array([effect.size(np.eye(1, size, at)[0]) for at in range(size)])
            if not largest.any():
                continue
            if np.isfinite(largest).all():
                excess = norm_ops.dual_value(effect.reach, largest)
                if np.isfinite(excess):
                    excess *= effects.sample_factor(effect.norm, layout.n_samples)
                    sources.append(set_ops.Noise.independent(largest / excess, size))
                    continue
        raise SpecificationError(
            f"goal is 'average', but {term!r} does not say how large a typical error is. Describe "
            "the noise by Covariance, FeatureWise or EntryWise, or use goal='worst'."
        )
    return sources
