"""A relaxation that is a linear program, by Mehrotra's predictor-corrector method.

Every term is a row with a residual r = b − A·x and a multiplier u. Rows of the data, and of an ℓ1
penalty, cost max(low·r, high·r), so low ≤ u ≤ high. Bounds and order constraints ask for r ≥ 0, so
u ≤ 0. The dual constraint is Aᵀu = 0. An order constraint ties only two neighbouring levels, so the
normal equations are block tridiagonal, and a step costs time linear in the number of levels.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from robustreg._support.matrices import dense, weighted_gram
from robustreg._support.types import Array, Matrix
from robustreg.norms import norm_ops
from robustreg.solvers._settings import Settings
from robustreg.solvers.noncrossing._relaxation import Answer, Level, Order, Relaxation, appended
from robustreg.solvers.noncrossing._tridiagonal import BlockCholesky

_MOST_STEPS = 150
_TO_BOUNDARY = 0.995
"""How much of the way to the boundary a step may go."""

_PATIENCE = 4
"""The method stops after this many steps with no progress, once rounding may be the cause."""

_NEARLY = 1e-7
"""The error below which it may be."""

_FIRST_LOOK, _NEXT_LOOK, _LAST_LOOK = 0.1, 0.5, 1e-5
"""Omitted order constraints are checked at the first error, each time it has halved, and down to
the last. One that joins early costs a step or two. A late one costs more than a restart."""

_COLLINEAR = (1e-14, 1e-5)
"""Columns are whitened if the ratio of their Gram matrix's extreme eigenvalues is in here."""

_MOST_FILL = 1_000_000
"""Whitening makes sparse columns dense. It may take this many entries."""

_MOST_UNKNOWNS = 2_000
"""Past this many unknowns in a level of sparse data, a sparse factorization is the faster."""


def takes(relaxation: Relaxation) -> bool:
    return all(
        _weights(level) is not None
        and level.model.region.constraints is None
        and not (sp.issparse(level.A) and level.A.shape[1] > _MOST_UNKNOWNS)
        for level in relaxation.levels
    )


def solve(
    relaxation: Relaxation, settings: Settings, target: float
) -> tuple[list[Answer], list[Array]]:
    """Each level's answer and the order constraints' multipliers, to a relative error `target`.

    The relaxation gains the order constraints that are broken on the way.
    """
    program = _StackedRows(relaxation)
    iterate = _Iterate(program)
    best, least, idle, look_at = (iterate.x, iterate.u), np.inf, 0, _FIRST_LOOK
    for _ in range(_MOST_STEPS):
        try:
            with np.errstate(over="raise", divide="raise", invalid="raise"):
                iterate.step()
        except (np.linalg.LinAlgError, FloatingPointError):
            break
        if _LAST_LOOK < (error := iterate.error()) < look_at:
            look_at = error * _NEXT_LOOK
            if changed := relaxation.tighten(program.steps(iterate.x), target):
                program.append(relaxation.orders, changed)
                iterate.extend()
                error, least = iterate.error(), np.inf
        if error < least:
            best, least, idle = (iterate.x, iterate.u), error, 0
        idle += least < _NEARLY
        if least <= target or idle > _PATIENCE or settings.seconds_left <= 0:
            break
    return program.answers(*best)


def _weights(level: Level) -> Array | None:
    """The weights of the level's penalty, if it is a weighted ℓ1 norm."""
    if level.penalty is None:
        return np.zeros(len(level.chosen))
    return None if level.keeps_zeros else norm_ops.l1_weights(level.penalty, len(level.chosen))


class _StackedRows:
    """All the rows in one vector: the priced ones of each level, the bounds, and the orders."""

    def __init__(self, relaxation: Relaxation) -> None:
        levels, orders = relaxation.levels, relaxation.orders
        rows, b, low, high = zip(*map(_priced_rows, levels), strict=True)
        limits, ends = zip(*(level.limits for level in levels), strict=True)
        own = list(map(appended, rows, limits))
        self._levels, self._bases = levels, list(map(_whitening, own, high))
        self._own = list(map(_changed, own, self._bases))
        self._orders = [self._in_bases(k, order) for k, order in enumerate(orders)]
        parts = [*b, *ends, *(order.room for order in orders)]
        self.b, self.low = np.concatenate(parts), np.concatenate(low)
        self.high = np.r_[np.concatenate(high), np.zeros(len(self.b) - len(self.low))]
        at = np.split(np.arange(len(self.b)), np.cumsum(list(map(len, parts)))[:-1])
        count = len(levels)
        self._at_own = [np.r_[at[k], at[count + k]] for k in range(count)]
        self._at_limits, self._at_orders = at[count : 2 * count], at[2 * count :]
        widths = np.cumsum([0, *(level.A.shape[1] for level in levels)])
        self._columns = [slice(*ends) for ends in pairwise(widths)]
        self.n_unknowns = int(widths[-1])
        self.n_terms = count * levels[0].model.layout.n_rows

    def append(self, orders: list[Order], changed: list[int]) -> None:
        """Put the rows that the `changed` orders have gained at the end."""
        for k in changed:
            room = orders[k].room[len(self._at_orders[k]) :]
            self._orders[k] = self._in_bases(k, orders[k])
            self._at_orders[k] = np.r_[self._at_orders[k], len(self.b) + np.arange(len(room))]
            self.b, self.high = np.r_[self.b, room], np.r_[self.high, 0 * room]

    def _in_bases(self, k: int, order: Order) -> Order:
        below, above = self._bases[k : k + 2]
        return replace(
            order, lower=_changed(order.lower, below), upper=_changed(order.upper, above)
        )

    def dot(self, x: Array) -> Array:
        out, steps = np.empty(len(self.b)), [x[at] for at in self._columns]
        for A, at, step in zip(self._own, self._at_own, steps, strict=True):
            out[at] = A @ step
        for k, (order, at) in enumerate(zip(self._orders, self._at_orders, strict=True)):
            out[at] = order.lower @ steps[k] - order.upper @ steps[k + 1]
        return out

    def transposed_dot(self, u: Array) -> Array:
        parts = [A.T @ u[at] for A, at in zip(self._own, self._at_own, strict=True)]
        for k, (order, at) in enumerate(zip(self._orders, self._at_orders, strict=True)):
            parts[k] += order.lower.T @ u[at]
            parts[k + 1] -= order.upper.T @ u[at]
        return np.concatenate(parts)

    def factored(self, weights: Array) -> BlockCholesky:
        """Aᵀ·diag(weights)·A."""
        own = zip(self._own, self._at_own, strict=True)
        diagonal, below = [weighted_gram(A, weights[at]) for A, at in own], []
        for k, (order, at) in enumerate(zip(self._orders, self._at_orders, strict=True)):
            roots = np.sqrt(weights[at])[:, None]
            lower, upper = order.lower * roots, order.upper * roots
            diagonal[k] += dense(lower.T @ lower)
            diagonal[k + 1] += dense(upper.T @ upper)
            below.append(-dense(upper.T @ lower))
        return BlockCholesky(diagonal, below)

    def steps(self, x: Array) -> list[Array]:
        """Each level's part of x, in the level's own basis."""
        parts = zip(self._bases, self._columns, strict=True)
        return [x[at] if T is None else T @ x[at] for T, at in parts]

    def answers(self, x: Array, u: Array) -> tuple[list[Answer], list[Array]]:
        places = zip(self._levels, self.steps(x), self._at_own, self._at_limits, strict=True)
        answers = [
            Answer(step, u[own[: len(level.b)]], -u[limits]) for level, step, own, limits in places
        ]
        return answers, [-u[at] for at in self._at_orders]


def _whitening(A: Matrix, prices: Array) -> Array | None:
    """An orthogonal basis for nearly collinear columns, which a faint penalty does not set apart.

    Free columns are in one already. `prices` are those of the first rows, which come before bounds.
    """
    if sp.issparse(A) and A.shape[0] * A.shape[1] > _MOST_FILL:
        return None
    sizes = np.r_[prices.clip(max=1), np.ones(A.shape[0] - len(prices))]
    squares, directions = np.linalg.eigh(weighted_gram(A, sizes**2))
    if not _COLLINEAR[0] * squares[-1] < squares[0] < _COLLINEAR[1] * squares[-1]:
        return None
    return directions * np.sqrt(len(prices) / squares)


def _changed(A: Matrix, basis: Array | None) -> Matrix:
    return A if basis is None else A @ basis


def _priced_rows(level: Level) -> tuple[Matrix, Array, Array, Array]:
    """A, b, low and high of the data, and then of the penalty, whose residuals are −coef."""
    weights = _weights(level)
    assert weights is not None
    at = np.flatnonzero(weights)
    rates = np.sqrt(level.basis.power(2).sum(axis=1))[at]
    rows, prices = sp.diags_array(1 / rates) @ sp.csr_array(level.basis)[at], weights[at] * rates
    b = np.r_[level.b, -level.start[at] / rates]
    return appended(level.A, rows), b, np.r_[level.low, -prices], np.r_[level.high, prices]


class _Iterate:
    """x, and complementary pairs whose products go to zero together.

    `parts` has r⁺ for every row, and then r⁻ for the priced rows. `room` has high − u, and u − low.
    """

    def __init__(self, program: _StackedRows) -> None:
        self._program, self._n_priced = program, len(program.low)
        r, held = program.b[: self._n_priced], program.b[self._n_priced :]
        # The priced rows start on the central path, at about the distance that the fits must move.
        mu = max(np.median(np.abs(r)), -held.min()) / 2
        floor = mu / (program.high[: len(r)] - program.low)
        smaller = floor + 2 * floor**2 / (np.abs(r) + np.hypot(r, 2 * floor))
        self._parts = np.r_[smaller + r.clip(0), held.clip(0) + 2 * mu, smaller - r.clip(max=0)]
        self._room = mu / self._parts
        self.x, self._r = np.zeros(program.n_unknowns), program.b

    def extend(self) -> None:
        """Take in the constraints that the program has gained, each centred like the others."""
        known, mu = len(self._r), self._parts @ self._room / len(self._room)
        self._r = self._program.b - self._program.dot(self.x)
        slacks = np.maximum(np.abs(self._r[known:]), mu)
        self._parts = np.insert(self._parts, known, slacks)
        self._room = np.insert(self._room, known, mu / slacks)

    @property
    def u(self) -> Array:
        program, n = self._program, len(self._r)
        u, from_low = program.high - self._room[:n], self._room[n:]
        is_lower = np.flatnonzero(from_low < self._room[: self._n_priced])
        u[is_lower] = program.low[is_lower] + from_low[is_lower]
        return u

    def error(self) -> float:
        """The largest of the duality gap and the two infeasibilities, in relative terms."""
        program = self._program
        primal = np.abs(self._r - self._net(self._parts)) / (1 + np.abs(self._r))
        dual = np.abs(program.transposed_dot(self.u)).max() / program.n_terms
        return float(max(self._parts @ self._room / program.n_terms, primal.max(), dual))

    def step(self) -> None:
        program, parts, room, u = self._program, self._parts, self._room, self.u
        weights = 1 / self._net(parts / room, sign=1)
        factor = program.factored(weights)

        def newton(target: Array, passes: int) -> tuple[Array, Array, Array]:
            """The changes in x, `parts` and `room` that aim for parts·room = target."""
            dx, du = np.zeros(len(self.x)), weights * (self._r - self._net(target / room))
            for _ in range(passes):  # A second pass takes the rounding out of Aᵀu.
                more = factor.solve(program.transposed_dot(u + du))
                dx, du = dx + more, du - weights * program.dot(more)
            more_room = np.concatenate([-du, du[: self._n_priced]])
            return dx, (target - parts * more_room) / room - parts, more_room

        _, more_parts, more_room = newton(0 * room, 1)
        primal, dual = _longest(parts, more_parts, 1), _longest(room, more_room, 1)
        now, reached = parts @ room, (parts + primal * more_parts) @ (room + dual * more_room)
        centring = min(reached / now, 1) ** 3
        # The second-order term is only as good as the step that it was estimated from.
        trust = min(primal, dual) ** 0.5
        target = centring * now / len(room) - trust * more_parts * more_room
        dx, more_parts, more_room = newton(target, 2)
        primal = _longest(parts, more_parts, _TO_BOUNDARY)
        self.x, self._parts = self.x + primal * dx, parts + primal * more_parts
        self._room = room + _longest(room, more_room, _TO_BOUNDARY) * more_room
        self._r = program.b - program.dot(self.x)

    def _net(self, pairs: Array, sign: int = -1) -> Array:
        """Each row's first entry, plus `sign` times its second if it has one."""
        net = pairs[: len(self._r)].copy()
        net[: self._n_priced] += sign * pairs[len(self._r) :]
        return net


def _longest(values: Array, changes: Array, share: float) -> float:
    """The step length, of at most 1, that goes `share` of the way to the first zero."""
    return float(share / max(share, -(changes / values).min()))
