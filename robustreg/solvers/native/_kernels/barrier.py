"""The interior of the pinball loss's dual box, and Mehrotra's steps through it.

Mehrotra (1992), "On the implementation of a primal-dual interior point method".
"""

import numpy as np

from robustreg._support.types import Array

_SIDES = np.array([[-1.0], [1.0]])

_TO_BOUNDARY = 0.99
"""How much of the way to the boundary a step may go."""


class Barrier:
    """A dual vector u inside [low, high], and a residual split into its two signs.

    Row 0 of `room` is high − u, and row 1 is u − low. The rows of `parts` are r⁺ and r⁻. At a
    solution their products vanish; along the central path they all equal μ.

    Linearizing room·parts = target about the current point predicts the residual
    pull(target) + theta·du, so a Newton step is a weighted least-squares fit.
    """

    def __init__(self, low: Array, high: Array, r: Array, mu: float) -> None:
        """Start on the central path, with the residual `r`."""
        self.low, self.high = low, high
        floor = mu / (high - low)
        smaller = floor + 2 * floor**2 / (np.abs(r) + np.hypot(r, 2 * floor))
        self.parts = smaller + np.maximum(-_SIDES * r, 0)
        self.room = mu / self.parts

    @property
    def u(self) -> Array:
        upper, lower = self.room
        return np.where(upper < lower, self.high - upper, self.low + lower)

    @property
    def theta(self) -> Array:
        ratios = self.parts / self.room
        return ratios[0] + ratios[1]

    @property
    def complementarity(self) -> float:
        return float(np.vdot(self.parts, self.room))

    def pull(self, target: Array) -> Array:
        ratios = target / self.room
        return ratios[0] - ratios[1]

    def corrected_target(self, du: Array, least: float = 0.0) -> Array:
        """Mehrotra's target, from the step `du` that aims straight at zero.

        It does not ask for less complementarity than `least`, unless there already is less.
        """
        relative = _SIDES * du / self.room
        primal, dual = 1 / max(1.0, 1 + relative.max()), 1 / max(1.0, -relative.min())
        products = self.parts * self.room
        reached = np.vdot(products * (1 + dual * relative), 1 - primal * (1 + relative))
        now = products.sum()
        wanted = min(max((reached / now) ** 3 * now, least), now)
        # The second-order term is only as good as the step that it was estimated from.
        trust = (1 - wanted / now) * min(primal, dual)
        return wanted / products.size + trust * products * relative * (1 + relative)

    def step(self, du: Array, target: Array) -> float:
        """Move as far towards `target` as the interior allows. Return the primal step length."""
        relative = _SIDES * du / self.room
        change = target / (self.parts * self.room) - 1 - relative
        primal = _TO_BOUNDARY / max(_TO_BOUNDARY, -change.min())
        dual = _TO_BOUNDARY / max(_TO_BOUNDARY, -relative.min())
        self.parts, self.room = (
            self.parts * (1 + primal * change),
            self.room * (1 + dual * relative),
        )
        return primal
