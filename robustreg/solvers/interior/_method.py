"""Mehrotra's predictor–corrector method, on a weighted central path, from an infeasible start.

References
----------
Mehrotra (1992). On the implementation of a primal-dual interior point method. SIAM Journal on
Optimization 2(4).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers._pinned import Pinning
from robustreg.solvers.interior._cones import Scaling
from robustreg.solvers.interior._system import BarrierProblem, Direction, NewtonSystem

_TO_BOUNDARY = 0.99

_REFINE_BELOW = 1e-6
"""From this gap on, rounding in the factorization matters, and each step is refined once."""

_TRUSTED_STEP = 0.1
"""A predictor that can go less far than this says little of the second-order term."""

_DIVERGED = 1e30
"""Multipliers grow without end if the constraints cannot be met."""

_BEHIND = 0.1
"""The complementarity is aimed at no less than this share of a smooth body's Newton decrement. A
logistic loss can need many steps, and slacks that vanished before then would block them."""

_MOST_HALVINGS = 30

_ARMIJO = 0.5
"""A smooth body may rise above its tangent by this share of what a step seemed to gain, or else by
twice its quadratic model."""

Smooth = Callable[[Array], tuple[float, Array, Array]]
"""A separable function's value, slopes and curvatures."""


@dataclass(frozen=True, eq=False)
class _Direction:
    step: Direction
    slacks: Array
    multipliers: Array


class PathFollower:
    """The iterates of a program whose objective is about `size` at zero.

    Attributes
    ----------
    shared
        The unknowns v.
    multipliers, prices
        Those of the image, which for a smooth body are minus its slopes, and of the equalities.
    infeasibility
        The share of the start's infeasibility that is left.
    """

    def __init__(
        self, program: BarrierProblem, smooth: Smooth | None, margins: Array, weights: Array
    ) -> None:
        self._program, self._smooth, self._weights = program, smooth, weights
        self._margins, self._pinning = margins, Pinning()
        self.shared, self._own = np.zeros(len(program.costs)), np.zeros_like(program.lines.costs)
        self._image, self.prices = program.origin(), np.zeros(len(program.targets))
        self.multipliers = np.zeros(len(self._image))
        self._body, self._decrement = self._body_at(self._image), 0.0
        self._centre(1.0)

    def _centre(self, mu: float) -> None:
        """Put the slacks and their multipliers on the central path, at `mu` times the weights."""
        cones = self._program.cones
        self._slacks = cones.pushed_inside(self._image, mu * self._margins)
        self.multipliers[: cones.size] = cones.inverse(self._slacks, mu * self._weights)
        self.infeasibility = 1.0

    @property
    def objective(self) -> float:
        program = self._program
        own = np.vdot(program.lines.costs, self._own)
        return float(program.costs @ self.shared + own + self._body[0])

    @property
    def gap(self) -> float:
        """What is left to gain, if the iterate is feasible."""
        return float(self._slacks @ self.multipliers[: len(self._slacks)]) + self._decrement

    def advance(self, deadline: float) -> None:
        program, cones, s = self._program, self._program.cones, self._slacks
        z, (_, slopes, curvatures) = self.multipliers[: cones.size], self._body
        scaling = Scaling(cones, s, z)
        diagonal = np.concatenate([scaling.diagonal, curvatures])
        system = NewtonSystem(program, diagonal, scaling.spikes, deadline)
        excess = self._image[: cones.size] - s
        shortfall = program.targets - program.equalities @ self.shared
        current, pull = np.concatenate([z, -slopes]), scaling.weighted(excess)

        def weighted(change: Array) -> Array:
            curved = curvatures * change[cones.size :]
            return np.concatenate([scaling.weighted(change[: cones.size]), curved])

        def direction(aim: Array, refine: bool = False) -> _Direction:
            wanted = np.concatenate([aim - pull, -slopes])
            step = system.solve(wanted, self.prices, shortfall)
            wanted -= weighted(step.image)
            if refine:
                left = shortfall - program.equalities @ step.shared
                more = system.solve(wanted, self.prices + step.prices, left)
                wanted -= weighted(more.image)
                step = replace(step, **{k: v + vars(more)[k] for k, v in vars(step).items()})
            return _Direction(step, step.image[: cones.size] + excess, wanted - current)

        gap, aim = float(s @ z), np.zeros(cones.size)
        if cones.size:
            affine = direction(aim)
            primal, dual = self._lengths(affine, 1.0)
            left = (s + primal * affine.slacks) @ (z + dual * affine.multipliers[: cones.size])
            unsolved = min(curvatures @ affine.step.image[cones.size :] ** 2, self._body[0])
            wanted = max(min(float(left) / gap, 1.0) ** 3 * gap, _BEHIND * float(unsolved))
            targets = wanted / self._weights.sum() * self._weights
            trust = min(1.0, min(primal, dual) / _TRUSTED_STEP) ** 2
            aim = scaling.corrected(targets, trust * affine.slacks, affine.multipliers)
        found = direction(aim, gap < _REFINE_BELOW * len(program.y))
        primal, dual = self._lengths(found, _TO_BOUNDARY)
        self._take(found, current, primal, dual)
        if ample := self._pinning.restart(min(primal, dual), self.gap, self.objective):
            self._centre(ample / self._weights.sum())

    def _lengths(self, direction: _Direction, share: float) -> tuple[float, float]:
        cones = self._program.cones
        primal = min(1.0, share * cones.longest_step(self._slacks, direction.slacks))
        dual = min(1.0, share * cones.longest_step(self.multipliers, direction.multipliers))
        return (primal, dual) if self._smooth is None else (min(primal, dual),) * 2

    def _take(self, direction: _Direction, current: Array, primal: float, dual: float) -> None:
        """The step is halved until a smooth body stays near enough to its tangent."""
        step, (value, slopes, curvatures) = direction.step, self._body
        if not np.abs(step.image).max() + np.abs(direction.multipliers).max() < _DIVERGED:
            raise OverflowError
        change = step.image[len(self._slacks) :]
        slope, self._decrement = slopes @ change, float(curvatures @ change**2)
        for _ in range(_MOST_HALVINGS):
            self._body = self._body_at(image := self._image + primal * step.image)
            excess = primal * max(primal, _ARMIJO) * self._decrement
            if self._body[0] <= value * (1 + 1e-12) + primal * slope + excess:
                break
            primal = dual = primal / 2
        self._image, self._slacks = image, self._slacks + primal * direction.slacks
        self.shared, self._own = self.shared + primal * step.shared, self._own + primal * step.own
        self.multipliers = current + dual * direction.multipliers
        self.prices = self.prices + dual * step.prices
        self.infeasibility *= 1 - min(primal, dual)

    def _body_at(self, image: Array) -> tuple[float, Array, Array]:
        body = image[self._program.cones.size :]
        return (0.0, body, body) if self._smooth is None else self._smooth(body)
