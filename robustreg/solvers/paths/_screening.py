"""Going down the scales in batches, each on a working set that the last certified fit suggests.

The product that certifies a batch also shows any group that was wrongly left out. The batch is then
repeated from that scale on, with those groups in. This is the scheme of the strong rules, with a
bolder guess: that the correlations of the unused groups stay as they are.

References
----------
Tibshirani, Bien, Friedman, Hastie, Simon, Taylor and Tibshirani (2012). Strong rules for
discarding predictors in lasso-type problems. Journal of the Royal Statistical Society B 74(2).
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers._settings import Settings
from robustreg.solvers.paths._fits import Fits
from robustreg.solvers.paths._penalty import GroupPenalty

MOST_COLUMNS = 4000
"""The largest working set. Its Gram matrix takes 128 MB."""

_FEWEST_CANDIDATES = 32
_SHORTEST_BATCH = 4

_NEAR = 0.7
"""A batch goes on to this share of the largest pull that is left out, since pulls tend to fall."""

_MARGIN = 0.9
"""A group is a candidate if its pull is above this share of the batch's last scale."""


class PathMethod(Protocol):
    """A way to fit one model at many scales, on some of its groups.

    Attributes
    ----------
    is_member
        A mask of the groups in the working set.
    """

    is_member: Array

    @property
    def is_cheap(self) -> bool:
        """Whether fitting all the remaining scales costs less than admitting more groups."""

    def pulls(self) -> Array:
        """For each group, the scale below which it would enter the fit where the method starts."""

    def admit(self, groups: Array) -> bool:
        """Put these groups in the working set, if there is room. Unused others may leave it."""

    def fit(self, scales: Array) -> tuple[Fits, Array] | None:
        """Fits at the first few scales at least, with the groups' pulls; or None to give up."""


def descend(
    method: PathMethod, penalty: GroupPenalty, scales: Array, settings: Settings
) -> Iterator[Fits]:
    """Batches of fits at consecutive descending scales. They may end early, or be uncertified."""
    pulls, n_used, missed = None, 0, None
    fewest = max(_FEWEST_CANDIDATES * len(penalty.weights) // len(penalty.features), 4)
    while len(scales) and settings.seconds_left > 0:
        size = len(scales)
        if not method.is_member.all():
            pulls = method.pulls() if pulls is None else pulls
            groups, size = _guess(pulls, n_used + max(n_used // 2, fewest), scales)
            if missed is not None:
                groups = missed if method.is_cheap else np.union1d(groups, missed)
            if not method.admit(groups):
                return
        if (found := method.fit(scales if method.is_cheap else scales[:size])) is None:
            return
        (fits, all_pulls), missed = found, None
        if (doubtful := np.flatnonzero(fits.gaps > settings.tol)).size:
            excess = all_pulls[doubtful] / scales[doubtful, None] * ~method.is_member
            if (wrong := doubtful[(excess > 1).any(axis=1)]).size:
                members, excess = np.flatnonzero(method.is_member), np.fmax.reduce(excess)
                most = np.argsort(-excess)[: max(len(members), 2 * fewest)]
                missed = np.union1d(most[excess[most] > _MARGIN], members)
                fits = fits.take(np.arange(wrong[0]))
        if len(fits):
            yield fits
            scales, pulls = scales[len(fits) :], all_pulls[len(fits) - 1]
            n_used = int(np.count_nonzero(penalty.lengths(fits.coefs[-1:])))


def _guess(pulls: Array, count: int, scales: Array) -> tuple[Array, int]:
    """Up to `count` groups that pull most, and for how many scales they should be enough."""
    order = np.argpartition(-pulls, count) if count < len(pulls) else np.arange(len(pulls))
    left_out = pulls[order[count]] if count < len(pulls) else 0.0
    size = min(max(int((scales > _NEAR * left_out).sum()), _SHORTEST_BATCH), len(scales))
    return np.sort(order[:count][pulls[order[:count]] >= _MARGIN * scales[size - 1]]), size
