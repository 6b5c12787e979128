"""Intervals by conformalized quantile regression (Romano, Patterson and Candès, 2019)."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from robustreg._support.text import brief, count
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.estimators._pipelines import last_step, transformed

_Model = TypeVar("_Model")

_DIGITS = 9
"""Products are rounded to this many decimals, so that 0.9·20 is 18 and not a little more."""


def calibrate(model: _Model, X: Any, y: Any = None) -> _Model:
    """Call `calibrate` on a fitted quantile estimator, which may be the end of a Pipeline.

    Parameters
    ----------
    model : StructuredQuantileRegressor or Pipeline
        It is changed in place.
    X : array-like or data frame of shape (n, m)
    y : array-like of shape (n,), optional with a formula
        Rows that no step of `model` was fitted on, in the form that its first step takes.

    Returns
    -------
    StructuredQuantileRegressor or Pipeline
        `model`.
    """
    _quantile_step(model, "calibrate").calibrate(transformed(model, X), y)
    return model


def predict_interval(model: Any, X: Any, coverage: float | None = None) -> Array:
    """Call `predict_interval` on a fitted quantile estimator, which may be the end of a Pipeline.

    Parameters
    ----------
    model : StructuredQuantileRegressor or Pipeline
    X : array-like or data frame of shape (n, m)
        New rows, in the form that the first step takes.
    coverage : float, optional
        As for `StructuredQuantileRegressor.predict_interval`.

    Returns
    -------
    ndarray of shape (n, 2)
        The low and the high end for each row.
    """
    step = _quantile_step(model, "predict_interval")
    return step.predict_interval(transformed(model, X), coverage)


def shortage(n_rows: int, coverage: float) -> str | None:
    """Why `n_rows` calibration rows cannot guarantee `coverage`, if they cannot."""
    if _rank(n_rows, coverage) <= n_rows:
        return None
    needed = math.ceil(round(coverage / (1 - coverage), _DIGITS - 3))
    return (
        f"The model is calibrated on {count(n_rows, 'row')}, too few for a coverage of "
        f"{coverage:g}: only an infinite interval would have the guarantee. Calibrate on at least "
        f"{needed} rows, or ask for a coverage of at most {n_rows}/{n_rows + 1}."
    )


def widened(ends: Array, held_out: Array, coverage: float) -> Array:
    """Move both `ends` outwards by the margin that covers enough of the held-out rows.

    Parameters
    ----------
    ends
        Two predictions for each new row, in order.
    held_out
        y minus the same two predictions, in any order, for each calibration row.
    """
    if (message := shortage(len(held_out), coverage)) is not None:
        raise SpecificationError(message)
    excess = np.maximum(-held_out.max(axis=1), held_out.min(axis=1))
    margin = np.sort(excess)[_rank(len(excess), coverage) - 1]
    # A negative margin can leave nothing between the ends. The midpoint then stands for that.
    middle = ends.mean(axis=1)
    return np.c_[np.minimum(ends[:, 0] - margin, middle), np.maximum(ends[:, 1] + margin, middle)]


def _rank(n_rows: int, coverage: float) -> int:
    return max(math.ceil(round((n_rows + 1) * coverage, _DIGITS)), 1)


def _quantile_step(model: Any, who: str) -> Any:
    if not hasattr(step := last_step(model), "calibrate"):
        raise SpecificationError(
            f"{who}: model is {brief(model)}. Give a StructuredQuantileRegressor, or a Pipeline "
            "that ends in one."
        )
    return step
