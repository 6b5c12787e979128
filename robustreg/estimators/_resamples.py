"""The outcome of a bootstrap."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from robustreg._render.cards import Card, feature_listing
from robustreg._support.text import count
from robustreg._support.types import Array
from robustreg.estimators._inference.covariance import FEW_CLUSTERS
from robustreg.estimators._inference.tables import Tabulated

_BIASED = (
    "The fit is penalized, so these intervals are biased: shrinkage and selection pull them "
    "towards zero. They show how the fit varies, and are not confidence intervals for the true "
    "coefficients."
)


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Tabulated):
    """The coefficients of each resample, and what they say of the fit. `bootstrap` makes one.

    Attributes
    ----------
    coef : ndarray of shape (m,) or (q, m)
    intercept : float or ndarray of shape (q,)
        The fit on all the data, shaped like the estimator's `coef_` and `intercept_`.
    coefs, intercepts : ndarray
        The same for each resample, along a new first axis.
    confidence : float
        The level of the intervals.
    feature_names : tuple or None
        The names of X's columns.
    quantiles : ndarray of shape (q,) or None
        The levels, if the estimator has a list of them.
    n_clusters : int or None
        How many clusters were drawn from. None if rows were.
    is_penalized : bool
        Whether a set or a penalty shaped the fit, so that the intervals are biased.
    constant_frequency : ndarray of shape (m,)
        The share of resamples in which each feature, such as a rare indicator, stopped varying.
    classes : ndarray of shape (q,) or None
        For a classifier, the class that each row of `coef` tells from the rest.
    notes : tuple of str
        What else to know before trusting the numbers.
    fit_intercept : bool
        Whether the fit has an intercept. If not, the table has no row for it.
    """

    coef: Array
    intercept: Any
    coefs: Array
    intercepts: Array
    confidence: float
    feature_names: tuple[Hashable, ...] | None
    quantiles: Array | None
    n_clusters: int | None
    is_penalized: bool
    constant_frequency: Array
    classes: Array | None = None
    notes: tuple[str, ...] = ()
    fit_intercept: bool = True

    @property
    def stderr(self) -> Array:
        """The standard deviation of each coefficient over the resamples, shaped like `coef`."""
        return self.coefs.std(axis=0, ddof=1)

    @property
    def interval(self) -> Array:
        """The percentile interval of each coefficient. The last axis holds its low and high end."""
        return self._percentiles(self.coefs)

    @property
    def selection_frequency(self) -> Array:
        """The share of resamples in which each coefficient is not zero, shaped like `coef`."""
        return (self.coefs != 0).mean(axis=0)

    @property
    def intercept_stderr(self) -> Any:
        """The standard deviation of the intercept, shaped like `intercept`."""
        return self.intercepts.std(axis=0, ddof=1)

    @property
    def intercept_interval(self) -> Array:
        """The percentile interval of the intercept. The last axis holds its two ends."""
        return self._percentiles(self.intercepts)

    def _percentiles(self, draws: Array) -> Array:
        # This method puts a new draw outside with the stated probability, however few there are.
        tails = (1 + self.confidence * np.array([-1, 1])) / 2
        return np.moveaxis(np.quantile(draws, tails, axis=0, method="weibull"), 0, -1)

    @property
    def _shows_intercept(self) -> bool:
        return self.fit_intercept

    def _outputs(self) -> dict[str, Sequence[Any]]:
        each = {"quantile": self.quantiles, "class": self.classes}
        return {name: values.tolist() for name, values in each.items() if values is not None}

    def _numbers(self) -> dict[str, Array]:
        intercepts, coefs = self.intercept_interval, self.interval
        selected = (self.intercepts != 0).mean(axis=0), self.selection_frequency
        return {
            "coef": self._stacked(self.intercept, self.coef),
            "stderr": self._stacked(self.intercept_stderr, self.stderr),
            "lower": self._stacked(intercepts[..., 0], coefs[..., 0]),
            "upper": self._stacked(intercepts[..., 1], coefs[..., 1]),
            "selected": self._stacked(*selected),
        }

    def _card(self, is_whole: bool = False) -> Card:
        units = "rows" if self.n_clusters is None else count(self.n_clusters, "cluster")
        (columns, rows), shown = self._written(), []
        shares, coefs = np.atleast_2d(self.selection_frequency, self.coef)
        remaining = iter(rows)
        for share, coef in zip(shares, coefs, strict=True):
            if self.fit_intercept:
                shown.append([*next(remaining)[:-1], None])
            features = list(islice(remaining, len(coef)))
            # A long table is abridged, so the features that are chosen most often come first.
            for at in np.argsort(-share, kind="stable"):
                if is_whole or share[at] or coef[at]:
                    shown.append([*features[at][:-1], f"{share[at]:.0%}"])
        title = f"Bootstrap: {count(len(self.coefs), 'resample')} of {units}"
        return Card(
            title, columns=columns, rows=shown, notes=[*self._notes(len(rows) - len(shown))]
        )

    def _notes(self, n_hidden: int) -> Iterator[str]:
        yield from self.notes
        if self.is_penalized:
            yield _BIASED
        if n_hidden:
            yield f"Not shown: {count(n_hidden, 'coefficient')} that stayed at zero in every fit."
        if (level := (len(self.coefs) - 1) / (len(self.coefs) + 1)) < round(self.confidence, 12):
            yield (
                f"With {len(self.coefs)} resamples the intervals span all the values, "
                f"and their level is only {level:.1%}. Raise n_resamples."
            )
        if self.n_clusters is not None and self.n_clusters < FEW_CLUSTERS:
            yield f"With only {self.n_clusters} clusters, the intervals tend to be too short."
        if (rare := np.flatnonzero(self.constant_frequency)).size:
            names = feature_listing(self.feature_names, rare)
            yield (
                f"Some resamples had no variation in {names}. They say nothing of those "
                "coefficients, yet are counted in the table."
            )
