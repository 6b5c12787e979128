"""Which entries the next working set should hold, judged by the correlations g = Aᵀu."""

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


def violators(penalty: Penalty, g: Array, strength: float = 1.0) -> Array:
    """A mask of the entries at which g sticks out of `strength` times the dual ball.

    By Moreau's identity those are the support of the prox. If none lies outside a working set,
    that set's solution is the whole problem's.
    """
    return norm_ops.prox(penalty.norm, penalty.allowed(g), strength) != 0


def working_set(penalty: Penalty, g: Array, in_use: Array, last: Array, may_drop: bool) -> Array:
    """The entries in use, those of the `last` set that nearly are, and the most pressing others."""
    if penalty.size <= _LEAST_ADDED:
        return np.arange(penalty.size)
    kept = in_use.copy()
    kept[last] |= violators(penalty, g, _NEARLY_IN_USE)[last] if may_drop and len(last) else True
    used, pressing = int(in_use.sum()), int((violators(penalty, g) & ~kept).sum())
    wanted = int(min(max(_LEAST_ADDED, _GROWTH * used), _SPARE + _PER_VIOLATOR * pressing))
    if kept.sum() + wanted >= _NEARLY_ALL * penalty.size:
        return np.arange(penalty.size)
    if penalty.l1_weights is None:
        return np.flatnonzero(kept | _most_pressing(penalty, g, ~kept, wanted))
    urgency = np.abs(penalty.allowed(g)) / np.where(kept, np.inf, penalty.l1_weights)
    return np.union1d(np.flatnonzero(kept), np.argpartition(-urgency, wanted)[:wanted])


def _most_pressing(penalty: Penalty, g: Array, candidates: Array, wanted: int) -> Array:
    """Shrink or widen the dual ball until about `wanted` candidates stick out of it.

    Some norms, such as ℓ2, let in all the features at once. Then all are needed.
    """
    low, high, strength, enough = 0.0, np.inf, 1.0, None
    for _ in range(_MOST_PROBES):
        found = violators(penalty, g, strength) & candidates
        if 0.6 * wanted <= found.sum() <= 1.2 * wanted:
            return found
        if found.sum() > wanted:
            low, enough = strength, found
        else:
            high = strength
        strength = max(1.3, low) * low if high == np.inf else max(np.sqrt(low * high), high / 1.3)
    return found if enough is None else enough
