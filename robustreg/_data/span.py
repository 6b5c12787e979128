"""The span of some of X's columns: its rank, a well-conditioned basis, and projections off it.

A combination of columns counts as zero only if it is no longer than the rounding in their entries,
and every other combination of those columns is far longer. Without such a gap in the singular
values the rank is unknown, and a certificate cannot rest on the span.
"""

import time
from functools import cached_property

import numpy as np

from robustreg._data.design import ROUNDING, Design, design_of
from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array, Matrix

_APART = 1e9
"""How many times longer the other directions must be for a dependence to be exact. It is above
1/√ε, by which the curvature of t² is shorter than its slope when it sinks to the rounding level."""

_USABLE = 0.25
"""Where the rank is unknown, directions down to this share of the rounding level are fitted. Along
a shorter one, predictions would be mostly rounding."""

_GRAM_RESOLVES = 1e-8
"""The least eigenvalue of a Gram matrix, relative to the largest, that it knows to some digits."""

_WELL_CONDITIONED = 1e3

INVOLVED = 1e-7
"""A column takes part in a dependence if its share of it is more than this."""

_MAIN = 1e-4
"""A share of a dependence below this may have leaked in from a nearly dependent direction."""

MOST_FACTORED = 1000
"""A span of more sparse columns than this forms no Gram matrix."""

_FILLED = 0.1
"""A sparse column with entries in this share of the rows is treated as dense."""

_MOST_ITERATIONS = 10_000

_DIVERGED = 1e12
"""Once the squared gradient has grown this much, rounding has taken over."""

_PROBE_COSINE = 1e-11
"""A direction shorter than this can hide a gap of 1e-8 from the stopping rule of `SparseSpan`."""


def span_of(design: Design, chosen: Array, weights: Array | None) -> "Span | SparseSpan":
    """The span of the chosen columns. The last one that was asked for is remembered."""
    known = design.remembered.get(Span)
    if known is None or not np.array_equal(known[0], chosen):
        is_large = design.is_sparse and len(chosen) > MOST_FACTORED
        span = (SparseSpan if is_large else Span)(design, chosen, weights)
        known = design.remembered[Span] = chosen, span
    return known[1]


def rank_of(X: Matrix, weights: Array | None, centered: bool) -> int:
    """The number of independent combinations of X's columns that are longer than rounding."""
    design = design_of(X, weights, centered)
    varying = np.flatnonzero(design.spread > 0)
    return len(varying) - Span(design, varying, weights).nullity if varying.size else 0


class Span:
    """The chosen columns A of a design, under the inner product that the weights define.

    The Gram matrix gives the long directions. The short ones are measured on A itself, once the
    long ones have been taken out of them, so their lengths are accurate to rounding.
    `offsets` are the means that were subtracted from A, where the design does not know them.

    Attributes
    ----------
    whitening
        A matrix T for which the columns of A·T are orthogonal with unit root mean square.
    is_well_conditioned
        Whether solvers can take the columns as they are.
    has_clear_rank
        Whether A·T spans all that A does, but for exact dependences.
    nullity
        The number of independent combinations that are no longer than rounding.
    null
        Those combinations, in columns. Of a wide matrix, it has only some.
    dependent
        A mask of the columns that take part in a dependence.
    doubtful
        `dependent`, with the columns of any combination in `null` that is fitted all the same.
    """

    def __init__(
        self, design: Design, chosen: Array, weights: Array | None, offsets: Array | None = None
    ) -> None:
        self._columns = columns = design.columns(chosen)
        self._shares = _shares(design, weights)
        self._sizes, units = _sizes(columns, offsets), columns.units[:, None]
        lengths, directions = self._first_directions(weights)
        is_long = lengths**2 > _GRAM_RESOLVES * lengths.max() ** 2
        self._long = directions[:, is_long] / lengths[is_long] / units
        images, short, weak, rounding = self._measured(directions[:, ~is_long] / units)
        lengths, is_zero = lengths[is_long], short <= rounding
        least = np.r_[lengths, short[~is_zero]].min(initial=np.inf)
        self.nullity: int = len(chosen) - len(lengths) - int((~is_zero).sum())
        self.has_clear_rank: bool = bool(least >= _APART * short[is_zero].max(initial=0))
        self.null = weak[:, is_zero]
        in_null = np.linalg.norm(self.null * units, axis=1)
        is_main = in_null > _MAIN
        if not self.has_clear_rank and 0 < is_main.sum() < len(chosen):
            # Dummies add up exactly, however ill-conditioned the columns beside them are.
            part = Span(
                design, chosen[is_main], weights, None if offsets is None else offsets[is_main]
            )
            self.has_clear_rank = bool(part.has_clear_rank and part.nullity == self.nullity)
        used = ~is_zero if self.has_clear_rank else short > _USABLE * rounding
        self._images, self._short = images[:, used], weak[:, used] / short[used]
        self.whitening = np.c_[self._long, self._short]
        self.is_well_conditioned = bool(
            is_long.sum() == len(chosen) and lengths.max() < _WELL_CONDITIONED * lengths.min()
        )
        # For a wide matrix, most of the null space is known only as what the others leave.
        unlisted = 1 - (directions**2).sum(axis=1) if len(chosen) > len(is_long) else 0.0
        shares = ((weak[:, ~used] * units) ** 2).sum(axis=1) + unlisted
        self.dependent = shares > (INVOLVED if np.ndim(unlisted) else INVOLVED**2)
        self.doubtful = self.dependent | (in_null > INVOLVED)

    @classmethod
    def of(cls, design: Design, chosen: Array, weights: Array | None) -> "Span":
        """`span_of`, for a caller that needs the whitening."""
        span = span_of(design, chosen, weights)
        return span if isinstance(span, Span) else cls(design, chosen, weights)

    def corrected(self, u: Array, target: Array | float = 0.0, deadline: float = np.inf) -> Array:
        """The nearest vector to `u` whose inner products with the columns are `target`."""
        target = np.broadcast_to(target, len(self.whitening))
        for _ in range(2 if self.is_well_conditioned else 3):  # Each removes the last's rounding.
            excess = (self._columns.transposed_dot(u) - target) @ self._long
            u = u - self._shares * self._columns.dot(self._long @ excess)
            if self._images.size:
                u = u - self._shares * (self._images @ (u @ self._images - target @ self._short))
        return u

    def shortened(self, directions: Array) -> Array:
        """Combinations of the columns, without their parts along the long directions."""
        for _ in range(3):
            products = self._columns.transposed_dot(self._shares * self._image(directions))
            directions = directions - self._long @ (products @ self._long).T
        return directions

    def _first_directions(self, weights: Array | None) -> tuple[Array, Array]:
        """The singular values and right singular vectors of the columns at unit length."""
        columns, units = self._columns, self._columns.units
        if columns.shape[1] > columns.shape[0]:
            return _by_rows(np.sqrt(self._shares)[:, None] * columns.toarray() / units)
        total = columns.shape[0] if weights is None else weights.sum()
        squares, directions = np.linalg.eigh(columns.gram(weights) / total / units / units[:, None])
        return np.sqrt(squares.clip(0)), directions

    def _measured(self, directions: Array) -> tuple[Array, Array, Array, Array]:
        """The SVD of A on the short directions, and the rounding level of each singular value."""
        columns, roots = self._columns, np.sqrt(self._shares)[:, None]
        if not directions.size:
            return np.zeros((len(roots), 0)), np.zeros(0), directions, np.zeros(0)
        directions = self.shortened(directions)
        left, lengths, right = np.linalg.svd(roots * self._image(directions).T, False)
        rotated = directions @ right.T
        of_entries = self._sizes @ np.abs(rotated)
        of_products = (columns.magnitudes @ np.abs(directions)).max()
        return left / roots, lengths, rotated, ROUNDING * np.maximum(of_entries, of_products)

    def _image(self, directions: Array) -> Array:
        """A times each direction, in rows. Centring again removes the rounding in the means."""
        images = np.array([self._columns.dot(direction) for direction in directions.T])
        return images - (images @ self._shares)[:, None] if self._columns.is_centered else images


class SparseSpan:
    """The span of many sparse columns, at a cost in proportion to their entries.

    Projections are by conjugate gradients on the normal equations (CGLS; Hestenes and Stiefel,
    1952). The few well-filled columns, where near dependence is usual, are factored and
    deflated.
    """

    is_well_conditioned = True

    def __init__(
        self, design: Design, chosen: Array, weights: Array | None, offsets: Array | None = None
    ) -> None:
        self._columns = columns = design.columns(chosen)
        self._shares, self._sizes = _shares(design, weights), _sizes(columns, offsets)
        fill = columns.matrix().astype(bool).sum(axis=0)
        fullest = np.argsort(-fill)[:MOST_FACTORED]
        self._filled = np.sort(fullest[fill[fullest] > _FILLED * design.shape[0]])
        offsets = None if offsets is None else offsets[self._filled]
        self._dense = Span(columns, self._filled, weights, offsets) if self._filled.size else None
        self._whitening = np.zeros((0, 0)) if self._dense is None else self._dense.whitening
        images = columns.columns(self._filled).toarray() @ self._whitening
        images -= columns.is_centered * (self._shares @ images)
        correction = np.linalg.inv(np.linalg.cholesky(weighted_gram(images, self._shares))).T
        self._basis, self._whitening = images @ correction, self._whitening @ correction

    @property
    def has_clear_rank(self) -> bool:
        return self._probe[0] and (self._dense is None or self._dense.has_clear_rank)

    @property
    def dependent(self) -> Array:
        return np.abs(self._probe[1] * self._columns.units) > INVOLVED

    def corrected(
        self, u: Array, target: Array | float = 0.0, deadline: float = np.inf
    ) -> Array | None:
        """As for `Span`, or None if the iteration does not get there."""
        target = np.broadcast_to(target, len(self._sizes))
        found = self._fit(u, target, ROUNDING / 2 * self._sizes, deadline)
        return None if found is None else found[0]

    @cached_property
    def _probe(self) -> tuple[bool, Array]:
        """Whether a random combination splits into a long part and a zero one; and the zero one."""
        columns = self._columns
        x = np.random.default_rng(0).standard_normal(columns.shape[1]) / columns.units
        rounding = ROUNDING * np.linalg.norm(self._sizes * x)
        for _ in range(2):
            u = self._shares * columns.dot(x)
            found = self._fit(u, 0 * x, _PROBE_COSINE * columns.spread, np.inf, rounding)
            if found is None:
                return False, 0 * x
            rest, x = found[0], x - found[1]
        return bool(self._length(rest) <= rounding), x

    def _fit(
        self, u: Array, target: Array, limits: Array, deadline: float, enough: float = 0.0
    ) -> tuple[Array, Array] | None:
        """u − shares·Ax and x, once each product with A is within `limits` times the length."""
        columns, shares, basis, filled = self._columns, self._shares, self._basis, self._filled
        x, direction, previous, least = np.zeros(columns.shape[1]), 0.0, np.inf, np.inf
        for _ in range(_MOST_ITERATIONS):
            u = u - shares * u.sum() if columns.is_centered else u
            excess = u @ basis - target[filled] @ self._whitening
            u, x[filled] = u - shares * (basis @ excess), x[filled] + self._whitening @ excess
            g, length = columns.transposed_dot(u) - target, self._length(u)
            g[filled] = 0
            if length <= enough or (np.abs(g) <= limits * length).all():
                return u, x
            step = g / columns.units**2
            direction, previous = step + (g @ step) / previous * direction, g @ step
            moved = columns.dot(direction)
            curvature = shares @ (moved - basis @ ((shares * moved) @ basis)) ** 2
            least = min(least, previous)
            if curvature == 0 or previous > _DIVERGED * least or time.monotonic() > deadline:
                break
            size = (g @ direction) / curvature
            u, x = u - size * shares * moved, x + size * direction
        return None

    def _length(self, u: Array) -> float:
        return float(np.sqrt(u @ (u / self._shares)))


def _by_rows(A: Array) -> tuple[Array, Array]:
    """`Span._first_directions` of a wide matrix, from the Gram matrix of its rows."""
    squares, left = np.linalg.eigh(A @ A.T)
    lengths, is_long = np.sqrt(squares.clip(0)), squares > _GRAM_RESOLVES * squares[-1]
    directions = A.T @ left
    directions[:, is_long] /= lengths[is_long]
    long, short = directions[:, is_long], directions[:, ~is_long]
    for _ in range(3):
        short = np.linalg.qr(short - long @ (long.T @ short)).Q
    directions[:, ~is_long] = short
    return lengths, directions


def _shares(design: Design, weights: Array | None) -> Array:
    n_rows = design.shape[0]
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()


def _sizes(columns: Design, offsets: Array | None) -> Array:
    """The size at which each column was rounded, which was before it was centred."""
    return np.hypot(columns.rounded_at if offsets is None else offsets, columns.spread)
