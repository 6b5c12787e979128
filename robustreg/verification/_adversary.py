"""A search for the disturbance that does the most harm, knowing only the set's definition.

The loss is convex, so its subgradient u at the disturbed residuals, handed to the set's oracle,
gives a disturbance that is no less harmful. This is the conditional gradient method with full
steps. It can stop at a local maximum, so it is started from several places.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import cast

import numpy as np

from robustreg._data.data import Layout
from robustreg._support.types import Array
from robustreg.losses.loss_ops import BoundLoss, RowLoss
from robustreg.sets.piece import Piece
from robustreg.verification._oracles import Oracle, Push
from robustreg.verification._rows import divided
from robustreg.verification._starts import Starts
from robustreg.verification._transport import worst_plan

_STALLED = 1e-11
"""An ascent ends when a step adds less than this fraction to the loss."""

_MOST_STEPS = 200
_TRIAL_STEPS = 2
"""Where steps are conic solves, a start gets this many before the best one is carried on."""

_MOST_PROBED_ROWS = 2_000
"""An upper bound takes two pushes for each row, unless the set is a box."""

_RANDOM_STARTS = {True: 9, False: 3}
"""How many a search has, according to whether its steps are cheap."""


@dataclass(frozen=True, eq=False)
class Scenario:
    """One push from each term of the set, applied to `rows`, and the residuals that result."""

    rows: Layout
    pushes: list[Push]
    moved: Array
    loss: float

    def parts(self) -> list[list[Piece]]:
        return [push.pieces() for push in self.pushes]


class Adversary:
    """Attacks one vector of coefficients. Its methods raise `Unlimited` if no attack is worst.

    Offsets act first, at each of their two ends. The other sets of disturbances follow, and then
    any transport of mass.
    """

    def __init__(self, loss: BoundLoss, oracles: list[Oracle], layout: Layout, coef: Array) -> None:
        self._loss, self._oracles, self._layout, self._coef = loss, oracles, layout, coef
        self._pushers = [oracle.against(coef) for oracle in oracles]
        self._is_cheap = all(oracle.is_structured for oracle in oracles)
        self._offsets = [at for at, oracle in enumerate(oracles) if oracle.is_offset]
        self._transports = [at for at, oracle in enumerate(oracles) if oracle.order]
        self._others = sorted({*range(len(oracles))} - {*self._offsets, *self._transports})

    def attack(self, residuals: Array, rng: np.random.Generator | None = None) -> Scenario:
        """The worst attack found on `residuals`, one for each of the user's rows.

        With `rng` the search also starts from random places.
        """
        sides = (1.0, -1.0) if self._offsets else (1.0,)
        return max((self._attack(residuals, side, rng) for side in sides), key=_loss_of)

    def repeated(self, attack: Scenario, residuals: Array) -> Scenario:
        """The same disturbance, on the residuals of another intercept."""
        return self._applied(residuals, attack.rows, attack.pushes)

    def upper_bound(self, residuals: Array) -> float:
        """An upper bound on the worst loss: that over the least box around the set's moves."""
        loss, layout, n = self._loss, self._layout, self._layout.n_rows
        r = layout.keep(residuals)
        is_split = bool(self._transports) or (layout.weights is not None and not self._is_box)
        is_slow = n > _MOST_PROBED_ROWS and not self._is_box
        if is_split or is_slow or not (loss.is_separable or loss.exponent):
            return np.inf

        def farthest(side: float) -> Array:
            if self._is_box:
                return sum((push(side * np.ones(n), layout).shift for push in self._pushers), 0 * r)
            units = (side * np.eye(1, n, row)[0] for row in range(n))
            return np.array(
                [sum(p(u, layout).shift @ abs(u) for p in self._pushers) for u in units]
            )

        ends = r + np.array([farthest(1.0), farthest(-1.0)])
        values = cast(RowLoss, loss).row_values(ends) if loss.is_separable else np.abs(ends)
        return loss.value(ends[values.argmax(axis=0), np.arange(n)])

    @property
    def _is_box(self) -> bool:
        return all(oracle.is_box for oracle in self._oracles)

    def _attack(self, residuals: Array, side: float, rng: np.random.Generator | None) -> Scenario:
        layout = self._layout
        nothing = [Push(np.zeros(layout.n_rows), list)] * len(self._oracles)
        plain = self._applied(residuals, layout, nothing)
        attack = shifted = self._push(residuals, plain, side * layout.counts, self._offsets)
        if self._others:
            offset = shifted.moved[0] - plain.moved[0]
            steps = _MOST_STEPS // 10 if self._is_cheap else _TRIAL_STEPS
            starts = self._starts(residuals, offset, side, rng)
            best = max(
                (self._ascend(residuals, s, self._others, steps) for s in starts), key=_loss_of
            )
            attack = self._ascend(residuals, best, self._others, _MOST_STEPS)
        for term in sorted(self._transports, key=lambda at: -(self._oracles[at].order or 0)):
            attack = self._transported(residuals, attack, term)
        return attack

    def _starts(
        self, residuals: Array, offset: float, side: float, rng: np.random.Generator | None
    ) -> Iterator[Scenario]:
        terms = [(self._oracles[at], self._pushers[at]) for at in self._others]
        starts = Starts(self._loss, terms, self._layout, residuals + offset)
        drawn = () if rng is None else islice(starts.random(rng), _RANDOM_STARTS[self._is_cheap])
        for u, rows in chain(starts.planned(self._coef), drawn):
            pushes = [Push(np.zeros_like(u), list)] * len(self._oracles)
            for at in (*self._offsets, *self._others):
                pushes[at] = self._pushers[at](
                    side * rows.counts if at in self._offsets else u, rows
                )
            yield self._applied(residuals, rows, pushes)

    def _transported(self, residuals: Array, attack: Scenario, term: int) -> Scenario:
        """`attack`, followed by the worst plan for the Wasserstein ball that is the given term."""
        rows, order = attack.rows, cast(int, self._oracles[term].order)
        # The set's oracle says how far a unit of transport distance moves a residual.
        even = self._pushers[term](rows.counts, rows)
        if not (budget := float(rows.shares @ np.abs(even.shift) ** order) ** (1 / order)):
            return attack
        moves, portions = worst_plan(self._loss.on(rows), attack.moved, budget, order)
        parts, at, part = divided(rows, rows.counts[:, None] * portions)
        (piece,), shift = even.pieces(), moves[at, part]
        error = piece.right[0] * (piece.left[np.abs(even.shift).argmax(), 0] / even.shift.max())
        pushes = [
            Push(push.shift[at], lambda push=push: [p.at(at) for p in push.pieces()])  # type: ignore[misc]
            for push in attack.pushes
        ]
        pushes[term] = Push(shift, lambda: [Piece.of_features(shift, error)])
        return self._ascend(residuals, self._applied(residuals, parts, pushes), [term], _MOST_STEPS)

    def _applied(self, residuals: Array, rows: Layout, pushes: list[Push]) -> Scenario:
        moved = sum((push.shift for push in pushes), rows.keep(residuals))
        return Scenario(rows, pushes, moved, self._loss.on(rows).value(moved))

    def _push(self, residuals: Array, attack: Scenario, u: Array, terms: list[int]) -> Scenario:
        """`attack`, with the given terms pushing along u instead."""
        pushes = [
            self._pushers[at](u, attack.rows) if at in terms else push
            for at, push in enumerate(attack.pushes)
        ]
        return self._applied(residuals, attack.rows, pushes)

    def _ascend(self, residuals: Array, attack: Scenario, terms: list[int], steps: int) -> Scenario:
        for _ in range(steps):
            u = self._loss.on(attack.rows).subgradient(attack.moved)
            following = self._push(residuals, attack, u, terms)
            if not following.loss > attack.loss * (1 + _STALLED):
                break
            attack = following
        return attack


def _loss_of(attack: Scenario) -> float:
    return attack.loss
