"""The outcome of `inference`: estimates with their covariance, and Wald tests on them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from robustreg._data.axis import Axis, feature_list
from robustreg._render.cards import Card, Displayed
from robustreg._support.text import count
from robustreg._support.types import TINY, Array
from robustreg.errors import SpecificationError
from robustreg.estimators._inference.tables import Tabulated, written_pvalue

_SINGULAR = 1e-13
"""A correlation matrix with a smaller eigenvalue than this cannot be inverted for a test."""


class InferenceWarning(UserWarning):
    """Standard errors or intervals were computed, but on this data they may be far off."""

    __module__ = "robustreg.estimators"


@dataclass(frozen=True, repr=False)
class WaldTest(Displayed):
    """A joint test of linear restrictions on the coefficients, in its F form.

    Attributes
    ----------
    hypothesis : str
        What was tested.
    statistic : float
        Wald's statistic, divided by the number of restrictions.
    pvalue : float
        The chance of so large a statistic under the hypothesis.
    df : (int, float)
        The degrees of freedom of the F distribution. The first is the number of restrictions.
    """

    __module__ = "robustreg.estimators"

    hypothesis: str
    statistic: float
    pvalue: float
    df: tuple[int, float]

    def _card(self) -> Card:
        df = f"{self.df[0]} and {self.df[1]:.10g}"
        facts = {
            "F": self.statistic,
            "degrees of freedom": df,
            "p-value": written_pvalue(self.pvalue),
        }
        return Card(f"Wald test that {self.hypothesis}", facts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Inference(Tabulated):
    """An unpenalized fit with its large-sample covariance. `inference` makes one.

    With m features and a list of q quantiles, what belongs to `coef` has shape (q, m), and what
    belongs to `intercept` has shape (q,). Otherwise they have shape (m,), and are floats. If no
    intercept was fitted, its standard error, interval and p-value are None.

    Attributes
    ----------
    coef : ndarray
    intercept : float or ndarray
        The fit.
    covariance : ndarray of shape (q·p, q·p)
        The joint covariance in the order of the rows of `to_frame()`: quantile by quantile, each
        with its p parameters, of which the intercept is the first.
    df : float
        The degrees of freedom of the t distribution behind intervals and p-values. It may be inf.
    confidence : float
        The level of the intervals.
    method : str
        How the covariance was estimated.
    feature_names, term_names : tuple or None
        The name of each column of X; and with a formula, the term that it came from.
    quantiles : ndarray of shape (q,) or None
        The levels, if the estimator has a list of them.
    n_samples : float
    n_clusters : int or None
        How many observations and clusters there are.
    loss : str
        The loss that was minimized, if there is a single one.
    notes : tuple of str
        What to know before trusting the numbers.
    """

    __module__ = "robustreg.estimators"

    coef: Array
    intercept: Any
    covariance: Array
    df: float
    confidence: float
    method: str
    feature_names: tuple[Hashable, ...] | None
    term_names: tuple[str, ...] | None
    quantiles: Array | None
    n_samples: float
    n_clusters: int | None
    loss: str
    notes: tuple[str, ...]

    @property
    def stderr(self) -> Array:
        """The standard error of each coefficient, shaped like `coef`."""
        return self._stderrs[..., self._shows_intercept :]

    @property
    def interval(self) -> Array:
        """The confidence interval of each coefficient. A last axis holds its two ends."""
        return self._interval(self.coef, self.stderr)

    @property
    def pvalues(self) -> Array:
        """The two-sided p-value for each coefficient being zero, shaped like `coef`."""
        return self._pvalues(self.coef, self.stderr)

    @property
    def intercept_stderr(self) -> Any:
        """The standard error of the intercept, shaped like `intercept`."""
        return self._stderrs.T[0] if self._shows_intercept else None

    @property
    def intercept_interval(self) -> Array | None:
        """The confidence interval of the intercept. A last axis holds its two ends."""
        stderr = self.intercept_stderr
        return None if stderr is None else self._interval(self.intercept, stderr)

    @property
    def intercept_pvalues(self) -> Any:
        """The two-sided p-value for the intercept being zero, shaped like `intercept`."""
        stderr = self.intercept_stderr
        return None if stderr is None else self._pvalues(self.intercept, stderr)

    def test_equal_slopes(self, features: Any = None) -> WaldTest:
        """Test that the slopes are the same at all the quantiles, so that X only shifts y.

        Parameters
        ----------
        features : str, int, list of them, or None
            The columns or terms whose slopes are compared. By default, all.

        Returns
        -------
        WaldTest
            With `statistic` and `pvalue`, as `anova` in R's quantreg gives them.

        References
        ----------
        Koenker and Bassett (1982), Robust tests for heteroscedasticity based on regression
        quantiles, Econometrica 50.
        """
        if self.quantiles is None or len(self.quantiles) < 2:
            raise SpecificationError(
                "test_equal_slopes needs several quantiles, but there is one fit. Give the "
                "estimator a list, such as quantile=[0.25, 0.5, 0.75]."
            )
        if features is None and not self._shows_intercept:
            raise SpecificationError(
                "test_equal_slopes: the fit has no intercept, so some coefficients must differ "
                "between quantiles in its place. Fit an intercept, or name the features to compare."
            )
        picked, what = self._picked(features, "test_equal_slopes")
        restrictions = np.kron(np.diff(np.eye(len(self.quantiles)), axis=0), picked)
        df = len(self.quantiles) * self.n_samples - len(restrictions)
        hypothesis = f"the slopes{what} are equal at {count(len(self.quantiles), 'quantile')}"
        return self._wald(hypothesis, restrictions, df if self.n_clusters is None else self.df)

    def test_zero(self, features: Any = None) -> WaldTest:
        """Test that some coefficients, such as those of a factor, are all zero at every quantile.

        Parameters
        ----------
        features : str, int, list of them, or None
            Columns or terms. By default, all but the intercept.

        Returns
        -------
        WaldTest
        """
        picked, what = self._picked(features, "test_zero")
        restrictions = np.kron(np.eye(len(np.atleast_2d(self.coef))), picked)
        return self._wald(f"the coefficients{what} are zero", restrictions, self.df)

    @property
    def _shows_intercept(self) -> bool:
        return len(self.covariance) > self.coef.size

    @property
    def _stderrs(self) -> Array:
        return np.sqrt(self.covariance.diagonal().clip(0)).reshape(*self.coef.shape[:-1], -1)

    def _interval(self, estimate: Any, stderr: Any) -> Array:
        margin = special.stdtrit(self.df, (1 + self.confidence) / 2) * stderr
        return np.stack([estimate - margin, estimate + margin], axis=-1)

    def _pvalues(self, estimate: Any, stderr: Any) -> Any:
        return 2 * special.stdtr(self.df, -np.abs(_ratio(estimate, stderr)))

    def _picked(self, features: Any, who: str) -> tuple[Array, str]:
        """The rows of the identity that pick `features` from one fit's parameters, and in words."""
        size, label = self.coef.shape[-1], f"{who}: features"
        rows = np.eye(size + self._shows_intercept)[self._shows_intercept :]
        if features is None:
            return rows, ""
        keys = feature_list([features] if np.isscalar(features) else features, label)
        axis = Axis(size, self.feature_names, terms=self.term_names)
        return rows[list(axis.positions(keys, label))], f" of {', '.join(map(str, keys))}"

    def _wald(self, hypothesis: str, restrictions: Array, df: float) -> WaldTest:
        size, covariance = len(restrictions), restrictions @ self.covariance @ restrictions.T
        stderr = np.sqrt(covariance.diagonal().clip(TINY))
        variances, directions = np.linalg.eigh(covariance / stderr / stderr[:, None])
        if variances[0] <= _SINGULAR or size >= (self.n_clusters or np.inf):
            raise SpecificationError(
                f"That {hypothesis} is {count(size, 'restriction')}, and their covariance is "
                "singular: there are too few clusters, or nearly dependent columns. Name fewer "
                "features."
            )
        contrasts = restrictions @ self._stacked(self.intercept, self.coef) / stderr
        statistic = float(np.mean((contrasts @ directions) ** 2 / variances))
        pvalue = (
            special.chdtrc(size, size * statistic)
            if np.isinf(df)
            else special.fdtrc(size, df, statistic)
        )
        return WaldTest(hypothesis, statistic, float(pvalue), (size, df))

    def _outputs(self) -> dict[str, Sequence[Any]]:
        return {} if self.quantiles is None else {"quantile": self.quantiles.tolist()}

    def _numbers(self) -> dict[str, Array]:
        coef, stderr = self._stacked(self.intercept, self.coef), self._stderrs.ravel()
        lower, upper = self._interval(coef, stderr).T
        tests = {"statistic": _ratio(coef, stderr), "pvalue": self._pvalues(coef, stderr)}
        return {"coef": coef, "stderr": stderr, "lower": lower, "upper": upper} | tests

    def _card(self, is_whole: bool = False) -> Card:
        columns, rows = self._written()
        facts = {"observations": f"{self.n_samples:.10g}", "clusters": self.n_clusters}
        facts |= {"standard errors": self.method}
        return Card(
            f"Inference: {self.loss}",
            {name: value for name, value in facts.items() if value is not None},
            columns,
            rows,
            self.notes,
        )


def _ratio(estimate: Any, stderr: Any) -> Any:
    """The t statistic. With no variance it is infinite, or else zero like its estimate."""
    with np.errstate(over="ignore"):
        return estimate / np.maximum(stderr, TINY)
