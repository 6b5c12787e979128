"""X with its column means taken out, without a second copy unless accuracy demands one."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol, Self

import numpy as np
import scipy.sparse as sp

from robustreg._data.compensated import compensated_product
from robustreg._support.matrices import dense, mean_squares, weighted_gram
from robustreg._support.types import EPSILON, Array, Matrix

ROUNDING = 4 * EPSILON
"""The relative error that a few operations leave in an entry of X, or in an inner product."""

_MILD_OFFSET = 10.0
"""A mean of up to this many standard deviations costs one digit if it is subtracted late."""

_FEW_COLUMNS = 0.1
"""Below this share of the columns, picking them out is faster than multiplying by zeros."""

_MOST_COMPENSATED = 2_000_000
"""The most rows × columns² for compensated products. A span then takes under a second."""

_COMPENSATION = 1e-3
"""The share of the rounding that compensated products are taken to leave. They leave far less, but
a span's basis is still made of rounded vectors, whose lengths differ."""


class Design(Protocol):
    """A matrix whose columns may have been centred. Nobody else knows how it is stored."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def means(self) -> Array:
        """What was subtracted from the user's columns."""

    @property
    def means_error(self) -> Array:
        """By how much `means` exceeds that, through its own rounding."""

    @property
    def spread(self) -> Array:
        """The weighted root mean square of each column; 0 for a constant one."""

    @property
    def units(self) -> Array:
        """`spread`, with 1 for constant columns, so that it can be divided by."""

    @property
    def magnitudes(self) -> Array:
        """The size of the numbers that a product with each column adds up, and so rounds."""

    @property
    def rounded_at(self) -> Array:
        """A size beyond its spread at which each column was rounded, as its mean was."""

    @property
    def is_centered(self) -> bool: ...

    @property
    def is_sparse(self) -> bool: ...

    @property
    def n_entries(self) -> int:
        """How many numbers `matrix` holds."""

    @property
    def offset(self) -> Array:
        """The row by which every row of `matrix` exceeds the design's."""

    @property
    def remembered(self) -> dict[Any, Any]:
        """Factorizations that several solves of the same data can share."""

    def dot(self, coef: Array) -> Array: ...

    def transposed_dot(self, u: Array) -> Array:
        """u·X, for a vector u or a matrix with one in each row."""

    def gram(self, weights: Array | None) -> Array:
        """Xᵀ·diag(weights)·X."""

    def row_squares(self, weights: Array) -> Array:
        """Σⱼ weightsⱼ·Xᵢⱼ² for each row i."""

    def columns(self, chosen: Array) -> "Design": ...

    def rows(self, chosen: Array) -> "Design":
        """Some rows, with the centring and the spread of the whole."""

    def recentered(self, chosen: Array, weights: Array | None) -> "Design":
        """Some rows, with their own centring and spread under their `weights`."""

    def matrix(self) -> Matrix:
        """The design plus `offset`, which is sparse if the design is."""

    def uncentered(self) -> "Design":
        """`matrix`, as a design."""

    def compensated(self) -> "Design | None":
        """The same design with slower products that keep more digits, if it is given and small."""

    def toarray(self, out: Array | None = None) -> Array: ...


def design_of(
    X: Matrix,
    weights: Array | None,
    centered: bool,
    *,
    rounded_at: Array | float = 0.0,
    shift: Array | float = 0.0,
    is_given: bool = False,
    squares: Array | None = None,
) -> Design:
    """A dense or sparse X as a design, centred on its weighted means if that is asked for.

    Rows that were computed from other data say at what size they were rounded, and what `shift`
    was already subtracted from them. A column that varies by no more than that rounding is
    constant. The user's own rows are `is_given`, and so exact. `squares` has the columns' weighted
    mean squares, if they are known.
    """
    design = _in_memory(X, weights, centered, squares, rounded_at)
    means, sizes = design.means + shift, rounded_at + 0 * design.means
    return replace(design, means=means, _rounded_at=sizes, _is_given=is_given)


def _in_memory(
    X: Matrix,
    weights: Array | None,
    centered: bool,
    squares: Array | None,
    rounded_at: Array | float,
) -> "_Dense | _Sparse":
    form, (n_rows, n_columns) = _Sparse if sp.issparse(X) else _Dense, X.shape
    shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    if squares is None:
        squares = mean_squares(X, None if weights is None else shares)
    if not centered:
        return form(X, np.zeros(n_columns), np.zeros(n_columns), np.sqrt(squares), False)
    means = shares @ X
    far = means**2 > _MILD_OFFSET**2 * (squares - means**2)
    if not far.any():
        return form(X, means, means, np.sqrt(squares - means**2))
    # A far column's heaviest entry is subtracted first. That is exact where it matters: it
    # leaves a constant column zero, and keeps every digit of one that varies little.
    first = np.where(far, dense(X[[int(shares.argmax())]])[0], 0.0)
    if sp.issparse(X):
        X = sp.csc_array(X - sp.csc_array(np.ones((n_rows, 1))) @ sp.csc_array(first[None]))
    else:
        X = X - first
    pending = shares @ X
    variances = mean_squares(X, None if weights is None else shares) - pending**2
    spread = np.sqrt(variances.clip(0))
    # Shares that sum to one, say, vary only by rounding. That is no feature to be fitted.
    varies = spread > ROUNDING * np.maximum(np.abs(first), far * np.abs(rounded_at))
    if (spread[~varies] > 0).any():
        X = sp.csc_array(X * varies) if sp.issparse(X) else X * varies
    return form(X, pending * varies, first + pending, spread * varies)


@dataclass(frozen=True, eq=False)
class _InMemory:
    """The matrix `_stored − _pending`, where `_pending` is subtracted from every row."""

    _stored: Matrix
    _pending: Array
    means: Array
    spread: Array
    is_centered: bool = True
    _rounded_at: Array = field(default_factory=lambda: np.zeros(0))
    _is_given: bool = False
    remembered: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self._stored.shape

    @property
    def n_entries(self) -> int:
        return self._stored.size

    @property
    def units(self) -> Array:
        return np.where(self.spread > 0, self.spread, 1.0)

    @property
    def rounded_at(self) -> Array:
        return np.maximum(np.abs(self.means), self._rounded_at)

    @property
    def means_error(self) -> Array:
        first = self.means - self._pending  # What was subtracted from the stored entries.
        return (self.means - first) - self._pending

    @cached_property
    def magnitudes(self) -> Array:
        return np.hypot(self.spread, self._pending)

    def dot(self, coef: Array) -> Array:
        used = (coef != 0).nonzero()[0]
        if len(used) < _FEW_COLUMNS * len(coef):
            return self._stored[:, used] @ coef[used] - self._pending[used] @ coef[used]
        return self._stored @ coef - self._pending @ coef

    def transposed_dot(self, u: Array) -> Array:
        return u @ self._stored - u.sum(axis=-1, keepdims=True) * self._pending

    def gram(self, weights: Array | None) -> Array:
        sums = (np.ones(self.shape[0]) if weights is None else weights) @ self._stored
        total = self.shape[0] if weights is None else weights.sum()
        cross = np.outer(self._pending, sums - total / 2 * self._pending)
        return weighted_gram(self._stored, weights) - cross - cross.T

    def row_squares(self, weights: Array) -> Array:
        stored, pending = self._stored, self._pending
        if sp.issparse(stored):
            squares = stored.power(2) @ weights
        else:
            squares = np.einsum("ij,ij,j->i", stored, stored, weights)
        return squares + pending**2 @ weights - 2 * (stored @ (weights * pending))

    def columns(self, chosen: Array) -> Self:
        is_all = np.array_equal(chosen, np.arange(self.shape[1]))
        stored = self._stored if is_all else self._stored[:, chosen]
        return replace(
            self,
            _stored=stored,
            _pending=self._pending[chosen],
            means=self.means[chosen],
            spread=self.spread[chosen],
            _rounded_at=self._rounded_at[chosen],
        )

    def rows(self, chosen: Array) -> Self:
        return replace(self, _stored=self._stored[chosen])

    def recentered(self, chosen: Array, weights: Array | None) -> Design:
        rows, shift = self._stored[chosen], self.means - self._pending
        rounded_at = np.maximum(self._rounded_at, np.abs(shift))
        return design_of(rows, weights, self.is_centered, rounded_at=rounded_at, shift=shift)

    def compensated(self) -> "_Compensated | None":
        if not self._is_given or self.shape[0] * self.shape[1] ** 2 > _MOST_COMPENSATED:
            return None
        if _Compensated not in self.remembered:
            centring = self._pending, self.means, self.spread, self.is_centered, self._rounded_at
            self.remembered[_Compensated] = _Compensated(dense(self._stored), *centring)
        return self.remembered[_Compensated]

    def toarray(self, out: Array | None = None) -> Array:
        return np.subtract(dense(self._stored), self._pending, out=out)


class _Dense(_InMemory):
    is_sparse = False

    @property
    def offset(self) -> Array:
        return np.zeros(self.shape[1])

    def matrix(self) -> Array:
        return self.toarray()

    def uncentered(self) -> Self:
        return self


class _Compensated(_Dense):
    @cached_property
    def magnitudes(self) -> Array:
        # Only a difference of numbers within a factor of two is sure to be exact (Sterbenz).
        first = np.abs(self.means - self._pending)
        is_exact = (first == 0) | (np.abs(self._stored).max(axis=0) < first / 2)
        return np.hypot(self.spread, self._pending) * np.where(is_exact, _COMPENSATION, 1)

    def dot(self, coef: Array) -> Array:
        return compensated_product(np.hstack(self._parts()), np.tile(coef, 2))

    def transposed_dot(self, u: Array) -> Array:
        product = partial(compensated_product, np.vstack(self._parts()).T)
        return np.apply_along_axis(product, -1, np.tile(u, 2))

    def _parts(self) -> list[Array]:
        return [self._stored, np.broadcast_to(-self._pending, self.shape)]


class _Sparse(_InMemory):
    is_sparse = True

    @property
    def offset(self) -> Array:
        return self._pending

    def matrix(self) -> Matrix:
        return self._stored

    def uncentered(self) -> Self:
        return replace(self, _pending=np.zeros(self.shape[1]), is_centered=False)
