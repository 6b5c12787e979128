"""A histogram of the residuals' sizes, which gives Huber's scale on all the rows in one pass.

A sample cannot give it if about 1 − 1/ε² of the weight is fitted closely, since the scale then
depends on which side of that share the rows fall.
"""

import numpy as np

from robustreg._support.types import Array

_PER_OCTAVE, _OCTAVES = 8, 64
_SIZES = 2 ** (np.arange(_PER_OCTAVE * _OCTAVES + 1) / _PER_OCTAVE)


def histogram(r: Array, weights: Array, least: float) -> Array:
    """The weight at each of some sizes from `least` upwards."""
    bins = _PER_OCTAVE * np.log2(np.abs(r).clip(least, least * _SIZES[-1]) / least)
    return np.bincount(bins.round().astype(int), weights, len(_SIZES))


def scale_of(weights: Array, least: float, epsilon: float) -> float:
    """About the largest σ at which min(|r|/σ, ε) has a mean square of at least 1, or else 0."""
    squares = np.minimum(_SIZES[1:] / _SIZES[:, None], epsilon) ** 2 @ weights[1:]
    return least * float(_SIZES[squares >= weights.sum()].max(initial=0))
