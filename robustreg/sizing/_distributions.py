"""The radius of a column whose errors are independent draws from a known distribution."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from scipy import stats

from robustreg._support.arguments import as_mapping
from robustreg._support.limits import Limit
from robustreg._support.random import batches
from robustreg._support.text import brief
from robustreg.errors import SpecificationError
from robustreg.sizing._sampled import covering_size, draws_needed

ReadingError: TypeAlias = tuple[Any, float]
"""A feature's spread (a standard deviation, a distribution or None), and its bias."""

SIMULATED_READINGS = Limit(
    1_000_000_000, "simulated readings", "Give std in place of distribution, raise the risk"
)

_CONFIDENCE = 0.95

_EXCEEDANCES = 200
"""With this many draws expected past the quantile, the radius leaves a tenth of the risk unused."""

_AFFORDABLE_READINGS = 50_000_000
"""Beyond about a second's worth, fewer draws are made. The radii are as safe, but larger."""

_LARGEST_NONCENTRALITY = 1e9
"""SciPy's noncentral quantile gives up soon after. The triangle inequality then takes over."""

_ROUND_UP = 1 + 1e-12
"""Keeps an exact quantile on the safe side of its own rounding."""


def read_distributions(value: Any) -> Any:
    """Check one distribution, a sequence of them (returned as an array), or a mapping."""
    label = "feature_wise: distribution"
    if (mapping := as_mapping(value, label)) is not None:
        return {key: _checked(entry, f"{label}[{brief(key)}]") for key, entry in mapping.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | set | frozenset):
        return np.array([_checked(one, f"{label}[{at}]") for at, one in enumerate(value)], object)
    return _checked(value, label)


def simulated_radii(
    noises: list[ReadingError], n_samples: int, risk: float, rng: np.random.Generator
) -> list[float]:
    """A radius for each noise. Features that share a distribution share its simulation."""
    radii = {noise: _exact_radius(*noise, n_samples, risk) for noise in dict.fromkeys(noises)}
    readings = n_samples * sum(radius is None for radius in radii.values())
    least = draws_needed(risk, _CONFIDENCE)
    SIMULATED_READINGS.check(least * readings, "feature_wise")
    affordable = _AFFORDABLE_READINGS // max(readings, 1)
    draws = max(least, min(math.ceil(_EXCEEDANCES / risk), affordable))

    def simulated(distribution: Any, bias: float) -> float:
        sizes = [
            np.linalg.norm(
                distribution.rvs(size=(size, n_samples), random_state=rng) + bias, axis=1
            )
            for size in batches(draws, n_samples)
        ]
        return covering_size(np.concatenate(sizes), risk, _CONFIDENCE)

    found = {noise: simulated(*noise) if r is None else r for noise, r in radii.items()}
    return [found[noise] for noise in noises]


def _exact_radius(distribution: Any, bias: float, n_samples: int, risk: float) -> float | None:
    if distribution is None:
        return math.sqrt(n_samples) * abs(bias)
    if not isinstance(getattr(distribution, "dist", distribution), type(stats.norm)):
        return None
    deviation = float(distribution.std())
    noncentrality = n_samples * ((distribution.mean() + bias) / deviation) ** 2
    if 0 < noncentrality < _LARGEST_NONCENTRALITY:
        return _ROUND_UP * deviation * math.sqrt(stats.ncx2.isf(risk, n_samples, noncentrality))
    return _ROUND_UP * deviation * (math.sqrt(noncentrality) + stats.chi.isf(risk, n_samples))


def _checked(distribution: Any, label: str) -> Any:
    if distribution is None:
        return None
    try:
        lowest = distribution.support()[0]
        if hasattr(distribution, "rvs") and np.ndim(lowest) == 0 and not np.isnan(lowest):
            return distribution
    except (AttributeError, TypeError):
        pass
    raise SpecificationError(
        f"{label} is {brief(distribution)}. Give a frozen scipy.stats distribution of one number, "
        "with valid parameters, such as stats.t(4, scale=0.1), or None for an exact feature."
    )
