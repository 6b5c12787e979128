"""The outcome of a cross-validation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robustreg._render.cards import Card, Displayed
from robustreg._support.text import count
from robustreg._support.types import Array
from robustreg.losses import Loss
from robustreg.norms import Norm

_TIE = 1e-6
"""Held-out losses this close, relatively, differ only by the solver's error."""

_ENDINGS = {
    "turned": "The search stopped early, because the held-out loss had clearly turned upwards.",
    "interpolated": "The search stopped early, because every fold's fit passed through its rows.",
    "separated": "The search stopped early, because at smaller values the classes are separable.",
}


class GridEdgeWarning(UserWarning):
    """Cross-validation did best at an end of its grid, so it has not found a minimum."""


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Displayed):
    """The held-out loss at each strength that was tried. An estimator has it as `cv_curve_`.

    Attributes
    ----------
    parameter : str
        What was varied: "alpha" or "scale".
    loss : Norm or Loss
        The loss that was scored, per sample and with no penalty.
    scales : ndarray of shape (n_scales,)
        The values that were tried, from the largest down.
    losses : ndarray of shape (n_scales, n_folds)
        The held-out loss, with a row for each scale and a column for each fold.
    n_nonzero : ndarray of shape (n_scales,)
        The mean number of nonzero coefficients at each scale.
    select : str
        "best" or "one_se": which of those two values is `chosen`.
    stopped : str or None
        Why the search ended before its grid did: "turned", "interpolated", "separated", or None.
    """

    parameter: str
    loss: Norm | Loss
    scales: Array
    losses: Array
    n_nonzero: Array
    select: str
    stopped: str | None

    @property
    def mean(self) -> Array:
        """The mean over the folds, for each scale."""
        return self.losses.mean(axis=1)

    @property
    def stderr(self) -> Array:
        """The standard error of `mean`. It is 0 with a single fold."""
        return self.losses.std(axis=1) / np.sqrt(max(self.losses.shape[1] - 1, 1))

    @property
    def best(self) -> float:
        """The scale with the least mean loss; the largest such if they tie."""
        return float(self.scales[self._best_at])

    @property
    def one_se(self) -> float:
        """The largest scale whose mean loss is within one standard error of the best."""
        at = self._best_at
        return float(self.scales[np.argmax(self.mean <= self.mean[at] + self.stderr[at])])

    @property
    def chosen(self) -> float:
        """The scale that the estimator used."""
        return self.best if self.select == "best" else self.one_se

    @property
    def _best_at(self) -> int:
        return int(np.argmax(self.mean <= self.mean.min() * (1 + _TIE)))

    def _card(self) -> Card:
        choices = {"best": self.best, "one_se": self.one_se}
        marks = [", ".join(k for k, v in choices.items() if v == scale) for scale in self.scales]
        return Card(
            f"Cross-validation of {self.loss!r} over {count(self.losses.shape[1], 'fold')}",
            {**choices, "chosen": self.select},
            (self.parameter, "held-out loss", "standard error", "nonzero", ""),
            list(zip(self.scales, self.mean, self.stderr, self.n_nonzero, marks, strict=True)),
            [_ENDINGS[self.stopped]] if self.stopped else [],
        )
