"""What the moments tell of the columns: their whitening, a basis for passes, and their rank."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from robustreg._data.blocks import BlockData
from robustreg._data.design import ROUNDING
from robustreg._data.span import INVOLVED, Span, rank_of
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.norms import norm_ops
from robustreg.solvers.blocks._basis import Basis, Coordinates


@dataclass(frozen=True, eq=False)
class Columns:
    """The rows of `model` are the summary of `data`."""

    model: Model
    data: BlockData
    _clear_ranks: dict[bytes, bool] = field(default_factory=dict, init=False)

    @cached_property
    def whitened(self) -> tuple[Array, Array]:
        """T and B for which X·T is white and X·T·B is X."""
        X, T = self.model.design.toarray(), self.whitening(np.ones(self.model.n_features, bool))
        white = X @ T  # Only nearly so, and the certificate needs B to rounding.
        left = self.model.layout.shares * white.T
        return T, np.linalg.solve(left @ white, left @ X)

    def whitening(self, is_used: Array) -> Array:
        """A matrix that whitens some of the columns."""
        if not (chosen := np.flatnonzero(is_used & (self.model.design.spread > 0))).size:
            return np.zeros((len(is_used), 0))
        whitening = self._span(chosen).whitening
        T = np.zeros((len(is_used), whitening.shape[1]))
        T[chosen] = whitening
        return T

    def _span(self, chosen: Array) -> Span:
        return Span.of(self.model.design, chosen, self.model.layout.weights)

    @cached_property
    def coordinates(self) -> Coordinates:
        spread, (T, B) = self.model.design.spread, self.whitened
        is_plain = not spread.any() or self._span(np.flatnonzero(spread)).is_well_conditioned
        return Coordinates.of(T, B, spread, is_plain)

    @property
    def basis(self) -> Basis:
        return self.coordinates.basis

    @cached_property
    def level_shifts(self) -> Array:
        """What each coefficient adds to all fitted values, beyond what it adds through the basis.

        Dependent columns add up to zero about their means, but to a constant about their medians.
        """
        slab, model = self.data.sample, self.model
        means = model.fit_intercept * np.average(slab.X - model.design.means, 0, slab.weights)
        return means - self.basis.applied(means) @ self.coordinates.of_columns

    def change(self, has_level: bool, has_scale: bool, rest: Array | None = None) -> Array:
        """The map to a pass's unknowns from those chosen here, and the white ones or `rest`'s."""
        rest = self.coordinates.of_white if rest is None else rest
        return block_diag(np.eye(2)[:, [has_level, has_scale]], rest)

    @cached_property
    def least_squares(self) -> Array:
        """A multiple of the coefficients of y, or of the classes' codes, on all the rows."""
        factor, T = self.data.survey.moments.factor, self.whitened[0]
        y = factor[:, -1] / (np.abs(factor[:, -1]).max() or 1.0)
        return T @ (y @ factor[:, :-1] @ T)

    def has_clear_rank(self, scale: float) -> bool:
        """Whether the columns that no penalty holds at this scale have only exact dependences."""
        is_loose = self._is_unheld | (self._dependences[0] & (scale <= self._faint_scale))
        is_loose &= self.model.design.spread > 0
        if (key := is_loose.tobytes()) not in self._clear_ranks:
            self._clear_ranks[key] = not is_loose.any() or self._is_clear(np.flatnonzero(is_loose))
        return self._clear_ranks[key]

    @cached_property
    def _dependences(self) -> tuple[Array, Array]:
        """A mask of the columns that depend on others in the moments, and their combinations."""
        is_dependent = np.zeros(self.model.n_features, bool)
        if not (varying := np.flatnonzero(self.model.design.spread)).size:
            return is_dependent, np.zeros((len(is_dependent), 0))
        span = self._span(varying)
        null = np.zeros((len(is_dependent), span.null.shape[1]))
        is_dependent[varying], null[varying] = span.doubtful, span.null
        return is_dependent, null

    @cached_property
    def _is_unheld(self) -> Array:
        """The free columns, and those of any dependence along which the penalty is zero."""
        spread = self.model.design.spread
        null = np.c_[self._dependences[1], np.diag(spread == 0)[:, spread == 0]]
        parts = np.abs(norm_ops.flat_among(self.model.structure, null)) * spread[:, None]
        return self.model.free | (parts > INVOLVED * parts.max(axis=0)).any(axis=1)

    @cached_property
    def _faint_scale(self) -> float:
        """Up to this scale, the penalty on some dependence is below the rounding in products."""
        model, is_penalized = self.model, self._dependences[0] & ~self.model.free
        noise = ROUNDING * self.data.rounded_at * model.null_slope * is_penalized
        return norm_ops.dual_of_errors(model.structure, noise) if noise.any() else 0.0

    def _is_clear(self, chosen: Array) -> bool:
        """The moments are rounded more coarsely than the rows, so the sample must agree."""
        span = self._span(chosen)
        if not (span.nullity and span.has_clear_rank):
            return span.has_clear_rank
        slab, involved = self.data.sample, chosen[span.dependent]
        rank = rank_of(slab.X[:, involved], slab.weights, self.model.fit_intercept)
        return rank <= len(involved) - span.nullity
