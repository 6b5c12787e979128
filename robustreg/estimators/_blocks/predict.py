"""Predictions and scores on data in blocks."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from robustreg._data.blocks import BlockData, Folds, Moments, Slab, code_of, is_blocked
from robustreg._data.predictions import by_block
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.estimators._input.classes import foreign_labels
from robustreg.losses import Quantile
from robustreg.problem import Problem, block_solver_of
from robustreg.solvers import Settings
from robustreg.solvers.blocks import Sums, answer, share_passes

_Method = TypeVar("_Method", bound=Callable[..., Any])


def blockwise(method: _Method) -> _Method:
    """Apply a method that maps rows to predictions to each block. On Dask that stays lazy."""

    @wraps(method)
    def mapped(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_blocked(X):
            return method(self, X, *arguments, **options)
        check_is_fitted(self)
        if self._encoder is not None:
            raise SpecificationError(
                "X is in blocks, but the model has a formula. Apply it to each partition, as in "
                "X.map_partitions(model.predict, meta=np.zeros(0))."
            )
        # With a copy, fitting again does not change a prediction that is still lazy.
        return by_block(partial(_called, copy(self), method.__name__, arguments, options), X)

    return cast(_Method, mapped)


def explained(estimator: Any, X: Any, y: Any, weights: Any, levels: Any) -> float:
    """The mean D² over the quantile `levels`, or R² if that is None."""
    data = BlockData(_predicted(estimator, X), y, weights, False)
    if levels is None:
        moments = data.survey.moments
        errors = Moments(moments.weight, moments.mean @ [-1, 1], moments.factor @ [-1, 1])
        losses = [errors.factor @ errors.factor + errors.weight * errors.mean**2]
        constants = [moments.factor[:, 1] @ moments.factor[:, 1]]
    else:
        levels = np.atleast_1d(levels)
        problems = [Problem(data, None, loss=Quantile(tau), bounds=(0, 0)) for tau in levels]
        askings = [block_solver_of(problem, Settings()).fit() for problem in problems]
        totals, *fits = share_passes(data, [answer(Sums(partial(_pinball, levels))), *askings])
        losses, constants = totals[0] / data.survey.moments.weight, [fit.objective for fit in fits]
    pairs = zip(losses, constants, strict=True)
    return float(np.mean([1 - loss / null if null else float(not loss) for loss, null in pairs]))


def accuracy(estimator: Any, X: Any, y: Any, weights: Any) -> float:
    check_is_fitted(estimator)
    coded = copy(estimator)
    coded.classes_ = np.array(list(map(code_of, estimator.classes_)))
    data = BlockData(_predicted(coded, X), y, weights, True, Folds())
    if not (labels := data.survey.labels).keys() & set(coded.classes_):
        raise foreign_labels(list(labels.values()), estimator.classes_)
    ((right, total),) = share_passes(data, [answer(Sums(_right))])
    return float(right / total)


def _called(estimator: Any, name: str, arguments: Any, options: Any, X: Any) -> Array:
    return getattr(estimator, name)(X, *arguments, **options)


def _predicted(estimator: Any, X: Any) -> Any:
    """The predictions as columns. Those of a frame keep its index, so that y's is checked."""
    predictions = estimator.predict(X)
    predictions = predictions[:, None] if predictions.ndim == 1 else predictions
    if not hasattr(X, "columns"):
        return predictions
    framed = partial(_framed, estimator, list(X.columns), predictions.shape[1])
    return X.map_partitions(framed, meta=dict.fromkeys(range(predictions.shape[1]), float))


def _framed(estimator: Any, names: list[Any], width: int, X: Any) -> Any:
    from pandas import DataFrame

    return DataFrame(estimator.predict(X[names]) if len(X) else np.empty((0, width)), X.index)


def _pinball(levels: Array, slab: Slab) -> list[Array]:
    r = slab.y[:, None] - slab.X
    return [slab.weights @ (r * (levels - (r < 0)))]


def _right(slab: Slab) -> list[float]:
    return [slab.weights @ (slab.X[:, 0] == slab.y), slab.weights.sum()]
