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
from robustreg.solvers.paths._penalty import Penalty

MOST_COLUMNS = 4000
"""The largest working set. Its Gram matrix takes 128 MB."""

_FEWEST_CANDIDATES = 32
_SHORTEST_BATCH = 4
_MARGIN = 0.9
"""A group is a candidate if its pull is above this share of the batch's last scale."""


class Method(Protocol):
    """A way to fit one model at many scales, on some of its groups.

    Attributes
    ----------
    is_member
        A mask of the groups in the working set.
    """

    is_member: Array

    def pulls(self) -> Array:
        """For each group, the scale below which it would enter the fit where the method starts."""

    def admit(self, groups: Array) -> bool:
        """Put these groups in the working set, if there is room. Unused others may leave it."""

    def fit(self, scales: Array) -> tuple[Fits, Array] | None:
        """Fits at the first few scales at least, with the groups' pulls; or None to give up."""


def descend(method: Method, penalty: Penalty, scales: Array, settings: Settings) -> Iterator[Fits]:
    """Batches of fits at consecutive descending scales. They may end early, or be uncertified."""
    pulls, n_used, missed = None, 0, None
    while len(scales) and settings.seconds_left > 0:
        size = len(scales)
        if not method.is_member.all():
            pulls = method.pulls() if pulls is None else pulls
            groups, size = _guess(pulls, n_used, scales, penalty)
            if not method.admit(groups if missed is None else np.union1d(groups, missed)):
                return
        if (found := method.fit(scales[:size])) is None:
            return
        (fits, all_pulls), missed = found, None
        is_missed = (all_pulls > scales[: len(fits), None]) & ~method.is_member
        if (wrong := np.flatnonzero(is_missed.any(axis=1) & (fits.gaps > settings.tol))).size:
            at, excess = wrong[0], (all_pulls / scales[: len(fits), None])[wrong[:_SHORTEST_BATCH]]
            excess = np.where(method.is_member, 0, excess.max(axis=0))
            most = np.argsort(-excess)[: max(n_used, _FEWEST_CANDIDATES)]
            missed = np.union1d(most[excess[most] > 1], np.flatnonzero(method.is_member))
            fits = fits.take(np.arange(at))
        if len(fits):
            yield fits
            scales, pulls = scales[len(fits) :], all_pulls[len(fits) - 1]
            n_used = int(np.count_nonzero(penalty.lengths(fits.coefs[-1:])))


def _guess(pulls: Array, n_used: int, scales: Array, penalty: Penalty) -> tuple[Array, int]:
    """The groups that pull most, and for how many scales they should be enough."""
    fewest = _FEWEST_CANDIDATES * len(pulls) // len(penalty.features)
    count = n_used + max(n_used // 2, fewest, _SHORTEST_BATCH)
    order = np.argsort(-pulls)
    left_out = pulls[order[count]] if count < len(pulls) else 0.0
    size = min(max(int((scales > left_out).sum()), _SHORTEST_BATCH), len(scales))
    return np.sort(order[:count][pulls[order[:count]] >= _MARGIN * scales[size - 1]]), size
