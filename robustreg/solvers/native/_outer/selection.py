"""Which entries the next working set should hold, judged by the correlations g = Aᵀu."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from robustreg._support.types import Array
from robustreg.norms import norm_ops
from robustreg.solvers.native._block import Penalty

_LEAST_ADDED = 90
"""A step on this many columns is mostly overhead, and a round saved is ten steps."""

_GROWTH = 1.2
"""A round may add this many entries for each one in use."""

_SPARE, _PER_VIOLATOR = 30, 2
"""When few entries violate, few are added, since a step's cost is cubic in the total."""

_NEARLY_IN_USE = 0.8
"""A rough solution misses small coefficients, whose entries stick out of this much of the ball."""

_NEARLY_ALL = 0.75

_MOST_PROBES = 8


class Correlations:
    """g = Aᵀu for every entry, at the coefficients x. `step` is a gradient step's length."""

    def __init__(self, penalty: Penalty, g: Array, x: Array, step: float) -> None:
        norm, g = norm_ops.absolute_part(penalty.norm, x, g, step)
        penalty = penalty if norm is penalty.norm else replace(penalty, norm=norm)
        self._penalty, self._g, self._x, self._step = penalty, penalty.allowed(g), x, step

    def violators(self, strength: float = 1.0) -> Array:
        """A mask of the entries that a proximal gradient step on g/strength would make nonzero.

        If none lies outside a working set, that set's solution is the whole problem's. For an
        absolute norm the step can start from zero, and so a rough x does no harm.
        """
        norm = self._penalty.norm
        if norm.is_absolute:
            return norm_ops.prox(norm, self._g, strength) != 0
        # Another strength also moves the subgradient of such a norm, so it only ranks the entries.
        found = self._entering(np.where(self._x == 0, self._g / strength, self._g))
        return found & self._true_violators if strength > 1 else found | self._true_violators

    @cached_property
    def _true_violators(self) -> Array:
        return self._entering(self._g)

    def _entering(self, g: Array) -> Array:
        return norm_ops.prox(self._penalty.norm, self._x + self._step * g, self._step) != 0

    def working_set(self, in_use: Array, last: Array, may_drop: bool, is_thin: bool) -> Array:
        """The entries in use, those of the `last` set that nearly are, and the most pressing.

        If the design `is_thin`, columns add little to the cost of a step, so no violator waits.
        """
        size, weights, kept = self._penalty.size, self._penalty.l1_weights, in_use.copy()
        if size <= _LEAST_ADDED:
            return np.arange(size)
        kept[last] |= self.violators(_NEARLY_IN_USE)[last] if may_drop and len(last) else True
        used, pressing = int(in_use.sum()), int((self.violators() & ~kept).sum())
        most = size if is_thin else max(_LEAST_ADDED, _GROWTH * used)
        wanted = int(min(most, _SPARE + _PER_VIOLATOR * pressing))
        if kept.sum() + wanted >= _NEARLY_ALL * size:
            return np.arange(size)
        if weights is None:
            return np.flatnonzero(kept | self._most_pressing(~kept, wanted))
        urgency = np.abs(self._g) / np.where(kept, np.inf, weights)
        kept[np.argpartition(-urgency, wanted)[:wanted]] = True
        return np.flatnonzero(kept)

    def _most_pressing(self, candidates: Array, wanted: int) -> Array:
        """Shrink or widen the dual ball until about `wanted` candidates stick out of it.

        Some norms, such as ℓ2, let in all the features at once. Then all are needed.
        """
        low, high, strength, enough = 0.0, np.inf, 1.0, None
        for _ in range(_MOST_PROBES):
            found = self.violators(strength) & candidates
            if 0.6 * wanted <= found.sum() <= 1.2 * wanted:
                return found
            if found.sum() > wanted:
                low, enough = strength, found
            else:
                high = strength
            strength = (
                max(1.3, low) * low if high == np.inf else max(np.sqrt(low * high), high / 1.3)
            )
        return found if enough is None else enough
