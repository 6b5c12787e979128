"""How many features may fail at once."""

from __future__ import annotations

from bisect import bisect_left

from scipy import stats

from robustreg._support.arguments import number, probability, whole_number
from robustreg.errors import SpecificationError


def cardinality_budget(n_features: int, rate: float, risk: float) -> int:
    """The least k with Pr(Binomial(n_features, rate) > k) ≤ risk, for `Cardinality(k, radii)`.

    Parameters
    ----------
    n_features : int
        How many features can fail.
    rate : float
        The probability that a feature fails, independently of the others.
    risk : float
        The probability that more than k may fail.

    Returns
    -------
    int
        The budget k.

    Examples
    --------
    >>> cardinality_budget(20, rate=0.1, risk=0.05)
    4
    """
    n_features = whole_number(n_features, "cardinality_budget: n_features")
    rate = number(rate, "cardinality_budget: rate", at_least=0)
    risk = probability(risk, "cardinality_budget: risk")
    if rate > 1:
        raise SpecificationError(f"cardinality_budget: rate is {rate:g}. Give one from 0 to 1.")
    failures = stats.binom(n_features, rate)
    return bisect_left(range(n_features), True, key=lambda k: failures.sf(k) <= risk)
