"""What the regressors share."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from robustreg._data.blocks import is_blocked
from robustreg._support.types import Array
from robustreg.estimators._blocks.predict import blockwise, explained
from robustreg.estimators._estimator import Estimator
from robustreg.estimators._input.sample import Sample


class Regressor(RegressorMixin, Estimator):
    """A linear model of a numerical response."""

    @blockwise
    def predict(self, X: Any) -> Array:
        """X coef + intercept.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_quantiles)
            The predictions. With a list of quantiles there is a column for each. For a Dask
            collection they are a Dask array, which is not yet computed.
        """
        return self._predict(self._table(X))

    def _score(self, X: Any, y: Any, sample_weight: Any, levels: Any) -> float:
        """The mean D² over the quantile `levels`, or R² if that is None."""
        if is_blocked(X):
            return explained(self, X, y, sample_weight, levels)
        table = self._table(X)
        sample = Sample.read(table, self._response(X, y), sample_weight)
        y, weights = sample.y, sample.weights
        if levels is None:
            return float(r2_score(y, self._predict(table), sample_weight=weights))
        predictions = self._predict(table).reshape(len(y), -1).T
        scores = [
            d2_pinball_score(y, predicted, sample_weight=weights, alpha=level)
            for predicted, level in zip(predictions, np.atleast_1d(levels), strict=True)
        ]
        return float(np.mean(scores))
