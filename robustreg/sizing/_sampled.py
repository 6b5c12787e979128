"""A radius from draws of a disturbance, by order statistics."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import stats

from robustreg._data.tables import read_table
from robustreg._support.arguments import instance, probability
from robustreg._support.matrices import dense
from robustreg._support.text import count
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import L2, Norm, norm_ops


def sampled_radius(
    draws: Any, risk: float, *, confidence: float = 0.95, norm: Norm = L2()
) -> float:
    """A radius c with Pr(norm(v) > c) ≤ risk, at the stated confidence, from draws of v.

    It is the k-th smallest of the N draws' sizes, for the least k with
    Pr(Binomial(N, 1 − risk) < k) ≥ confidence. That holds for every distribution.

    Parameters
    ----------
    draws : array-like of shape (n_draws, n_samples)
        Independent draws of one column's disturbance, one in each row.
    risk : float
        The probability that a new draw may exceed the radius.
    confidence : float, default 0.95
        The probability, over the draws, that the radius keeps that promise.
    norm : Norm, default L2()
        What measures a draw. Use the same for the set.

    Returns
    -------
    float
        The radius, as a total over the rows.

    Examples
    --------
    >>> sampled_radius(np.arange(1, 101)[:, None], risk=0.1)
    96.0
    """
    risk = probability(risk, "sampled_radius: risk")
    confidence = probability(confidence, "sampled_radius: confidence")
    instance(norm, Norm, "sampled_radius: norm", "a norm such as L2()")
    table = read_table(draws, "draws")
    if table.rows.size < (needed := draws_needed(risk, confidence)):
        raise SpecificationError(
            f"sampled_radius: draws has {count(table.rows.size, 'row')}, too few for a risk of "
            f"{risk:g} at a confidence of {confidence:g}. Give at least {needed}, one draw a row."
        )
    bound = norm_ops.bind(norm, table.columns)
    sizes = np.array([norm_ops.value(bound, draw) for draw in dense(table.values)])
    return covering_size(sizes, risk, confidence)


def draws_needed(risk: float, confidence: float) -> int:
    """The least N for which the largest of N draws will do: (1 − risk)ᴺ ≤ 1 − confidence."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-risk))


def covering_size(sizes: Array, risk: float, confidence: float) -> float:
    below = int(stats.binom.ppf(confidence, len(sizes), 1 - risk))
    return float(np.sort(sizes)[min(below, len(sizes) - 1)])
