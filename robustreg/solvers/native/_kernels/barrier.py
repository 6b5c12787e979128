"""The interior of the pinball loss's dual box, and Mehrotra's steps through it.

Mehrotra (1992), "On the implementation of a primal-dual interior point method". Gondzio (1996),
"Multiple centrality corrections in a primal-dual method for linear programming".
"""

from typing import NamedTuple

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers._pinned import Pinning
from robustreg.solvers.native._kernels.rows import AffineRows

_SIDES = np.array([[-1.0], [1.0]])

_TO_BOUNDARY = 0.99
"""How much of the way to the boundary a step may go."""

_FURTHER, _CENTRED = 0.3, 10.0
"""A centrality corrector tries for a step that is this much longer, at the end of which the
products are within this factor of μ."""

_ELLIPSOID_WEIGHT = 0.25
"""The ellipsoid counts as much as this share of the rows."""


class Move(NamedTuple):
    """A step: its target, the relative changes of a full one, and the lengths that are taken."""

    target: Array
    parts: Array
    room: Array
    primal: float
    dual: float

    @property
    def is_short(self) -> bool:
        return min(self.primal, self.dual) < 1 - _FURTHER


class Barrier:
    """A dual vector u inside [low, high], and a residual split into its two signs.

    Row 0 of `room` is high − u, and row 1 is u − low. The rows of `parts` are r⁺ and r⁻. At a
    solution their products vanish; along the central path they all equal μ.

    Linearizing room·parts = target about the current point predicts the residual
    pull(target) + theta·du, so a Newton step is a weighted least-squares fit.
    """

    def __init__(self, low: Array, high: Array, r: Array, mu: float) -> None:
        """Start on the central path, with the residual `r`."""
        self.low, self.high, self._pinning = low, high, Pinning()
        self._centre(r, mu)

    def unpin(self, move: Move, r: Array, objective: float) -> None:
        """Start again at the residual `r` if `move` and those before it show the need."""
        length = min(move.primal, move.dual)
        if wanted := self._pinning.restart(length, self.complementarity, objective):
            self._centre(r, wanted / self.room.size)

    def _centre(self, r: Array, mu: float) -> None:
        floor = mu / (self.high - self.low)
        smaller = floor + 2 * floor**2 / (np.abs(r) + np.hypot(r, 2 * floor))
        parts = smaller + np.maximum(-_SIDES * r, 0)
        self._place(parts, mu / parts)
        self._shares: Array | float = 1 / self.room.size  # Of the complementarity, on the path.

    @property
    def theta(self) -> Array:
        ratios = self.parts / self.room
        return ratios[0] + ratios[1]

    @property
    def margin(self) -> Array:
        """How far each entry of u is from the nearer end of its box."""
        return np.minimum(self.room[0], self.room[1])[: len(self.low)]

    def row_model(self) -> AffineRows:
        """The residuals that a step predicts, before the `pull` of its target is added."""
        return AffineRows(np.zeros(len(self.low)), self.theta, self.u)

    def feasible(self, u: Array) -> Array:
        return u.clip(self.low, self.high)

    def pull(self, target: Array) -> Array:
        ratios = target / self.room
        return ratios[0] - ratios[1]

    def corrected_target(self, du: Array, least: float = 0.0) -> Array:
        """Mehrotra's target, from the step `du` that aims straight at zero.

        It does not ask for less complementarity than `least`, unless there already is less.
        """
        relative, now = self._relative(du), self.complementarity
        primal, dual = 1 / max(1.0, 1 + relative.max()), 1 / max(1.0, -relative.min())
        lost = self._products * (1 + relative)
        reached = np.vdot(self._products - primal * lost, 1 + dual * relative)
        wanted = min(max((reached / now) ** 3 * now, least), now)
        # The second-order term is only as good as the step that it was estimated from.
        trust = (1 - wanted / now) * min(primal, dual)
        self._mu = wanted * self._shares
        return self._mu + trust * lost * relative

    def centred_target(self, move: Move) -> Array:
        """Gondzio's target, which pulls in the products that keep `move` from going further."""
        primal, dual = min(move.primal + _FURTHER, 1), min(move.dual + _FURTHER, 1)
        reached = self._products * (1 + primal * move.parts) * (1 + dual * move.room)
        most = self._mu * _CENTRED
        wanted = np.minimum(np.maximum(reached, self._mu / _CENTRED), most)
        return move.target + np.maximum(wanted - reached, -most)

    def move(self, du: Array, target: Array) -> Move:
        """As far along the Newton step `du` towards `target` as the interior allows."""
        room = self._relative(du)
        parts = target / self._products - 1 - room
        primal = _TO_BOUNDARY / max(_TO_BOUNDARY, -float(parts.min()))
        dual = _TO_BOUNDARY / max(_TO_BOUNDARY, -float(room.min()))
        return Move(target, parts, room, primal, dual)

    def take(self, move: Move) -> None:
        parts = self.parts * (1 + move.primal * move.parts)
        self._place(parts, self.room * (1 + move.dual * move.room))

    def _place(self, parts: Array, room: Array) -> None:
        self.parts, self.room, self._products = parts, room, parts * room
        self.complementarity = float(np.vdot(parts, room))
        upper, lower = room[0, : len(self.low)], room[1, : len(self.low)]
        self.u = np.where(upper < lower, self.high - upper, self.low + lower)

    def _relative(self, du: Array) -> Array:
        """The share by which the step `du` changes each entry of `room`."""
        return _SIDES * du / self.room


class EllipsoidBarrier(Barrier):
    """The box is cut by the ellipsoid Σ uᵢ²/dᵢ ≤ 1, as it is for Huber's loss.

    The residual gains the term s·u/d. The multiplier s and the slack z, which tends to
    (1 − Σ uᵢ²/dᵢ)/2, are one more column of `parts` and `room`, with half of s in each row. That
    column keeps a fixed share of the complementarity, since the ellipsoid curves in every row.
    """

    def __init__(self, low: Array, high: Array, r: Array, mu: float, d: Array) -> None:
        self._d = d
        super().__init__(low, high, r, mu)

    def _centre(self, r: Array, mu: float) -> None:
        super()._centre(r, mu)
        n, slack = len(r), 0.25
        weights = np.append(np.ones(n), _ELLIPSOID_WEIGHT * n)
        self._shares = weights / (2 * weights.sum())
        room = np.c_[self.room, [slack] * 2]
        self._place(mu * weights / room, room)

    def row_model(self) -> AffineRows:
        u, s, z = self.u, self.parts[:, -1].sum(), self.room[0, -1]
        normal, theta = u / self._d, self.theta[:-1] + s / self._d
        return AffineRows(-s / z * self._excess(u) * normal, theta, u, np.sqrt(s / z) * normal)

    def feasible(self, u: Array) -> Array:
        u = super().feasible(u)
        return u / max(1.0, np.sqrt(u @ (u / self._d)))

    def pull(self, target: Array) -> Array:
        return super().pull(target)[:-1] + target[:, -1].sum() / self.room[0, -1] * self.u / self._d

    def _relative(self, du: Array) -> Array:
        u = self.u
        return np.c_[_SIDES * du, [self._excess(u) - (u / self._d) @ du] * 2] / self.room

    def _excess(self, u: Array) -> float:
        """By how much the true slack exceeds z."""
        return (1 - u @ (u / self._d)) / 2 - self.room[0, -1]
