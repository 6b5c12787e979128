"""The outcome of a bootstrap."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._render.cards import Card, CardText, Displayed, feature_label
from robustreg._support.text import count, listing
from robustreg._support.types import Array

_FEW_CLUSTERS = 30
"""With fewer clusters than this, percentile intervals are noticeably too short."""

_BIASED = (
    "The fit is penalized, so these intervals are biased: shrinkage and selection pull them "
    "towards zero. They show how the fit varies, and are not confidence intervals for the true "
    "coefficients."
)


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Displayed):
    """The coefficients of each resample, and what they say of the fit. `bootstrap` makes one.

    Attributes
    ----------
    coef, intercept
        The fit on all the data, shaped like the estimator's `coef_` and `intercept_`.
    coefs, intercepts
        The same for each resample, along a new first axis.
    confidence
        The level of the intervals.
    feature_names
        The names of X's columns, or None.
    quantiles
        The levels, if the estimator has a list of them, or None.
    n_clusters
        How many clusters were drawn from, or None if rows were.
    is_penalized
        Whether a set or a penalty shaped the fit, so that the intervals are biased.
    constant_frequency
        The share of resamples in which each feature, such as a rare indicator, stopped varying.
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

    @property
    def stderr(self) -> Array:
        """The standard deviation of each coefficient over the resamples."""
        return self.coefs.std(axis=0, ddof=1)

    @property
    def interval(self) -> Array:
        """The percentile interval of each coefficient. The last axis holds its low and high end."""
        return self._percentiles(self.coefs)

    @property
    def selection_frequency(self) -> Array:
        """The share of resamples in which each coefficient is not zero."""
        return (self.coefs != 0).mean(axis=0)

    @property
    def intercept_stderr(self) -> Any:
        return self.intercepts.std(axis=0, ddof=1)

    @property
    def intercept_interval(self) -> Array:
        return self._percentiles(self.intercepts)

    def summary(self) -> str:
        """The estimates as a table, with notes on how far they can be trusted."""
        return CardText(self._card())

    def _percentiles(self, draws: Array) -> Array:
        # This method puts a new draw outside with the stated probability, however few there are.
        tails = (1 + self.confidence * np.array([-1, 1])) / 2
        return np.moveaxis(np.quantile(draws, tails, axis=0, method="weibull"), 0, -1)

    def _card(self) -> Card:
        units = "rows" if self.n_clusters is None else count(self.n_clusters, "cluster")
        ends = [f"{50 * (1 + side * self.confidence):g}%" for side in (-1, 1)]
        columns, skipped = (
            ("quantile", "", "coef", "stderr", *ends, "selected"),
            self.quantiles is None,
        )
        return Card(
            f"Bootstrap: {count(len(self.coefs), 'resample')} of {units}",
            columns=columns[skipped:],
            rows=[row[skipped:] for row in self._rows()],
            notes=list(self._notes()),
        )

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        levels = [None] if self.quantiles is None else self.quantiles
        first = (self.intercept, self.intercept_stderr, self.intercept_interval)
        rest = (self.coef, self.stderr, self.interval, self.selection_frequency)
        intercepts = np.column_stack([np.reshape(part, (len(levels), -1)) for part in first])
        shape = len(levels), self.coef.shape[-1], -1
        tables = np.concatenate([np.reshape(part, shape) for part in rest], axis=2)
        for level, intercept, table in zip(levels, intercepts, tables, strict=True):
            yield (level, "intercept", *intercept, None)
            # A long table is abridged, so the features that are chosen most often come first.
            for at in np.argsort(-table[:, -1], kind="stable"):
                if table[at].any():
                    name = feature_label(self.feature_names, at)
                    yield (level, name, *table[at, :-1], f"{table[at, -1]:.0%}")

    def _notes(self) -> Iterator[str]:
        if self.is_penalized:
            yield _BIASED
        if unused := int(((self.selection_frequency == 0) & (self.coef == 0)).sum()):
            yield f"Not shown: {count(unused, 'coefficient')} that stayed at zero in every fit."
        if (reach := (len(self.coefs) - 1) / (len(self.coefs) + 1)) < round(self.confidence, 12):
            yield (
                f"With {len(self.coefs)} resamples the intervals span all the values, "
                f"and their level is only {reach:.1%}. Raise n_resamples."
            )
        if self.n_clusters is not None and self.n_clusters < _FEW_CLUSTERS:
            yield f"With only {self.n_clusters} clusters, the intervals tend to be too short."
        if (rare := np.flatnonzero(self.constant_frequency)).size:
            names = listing((feature_label(self.feature_names, at) for at in rare.tolist()), str)
            yield (
                f"Some resamples had no variation in {names}. They say nothing of those "
                "coefficients, yet are counted in the table."
            )
