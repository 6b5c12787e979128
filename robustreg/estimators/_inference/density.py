"""The density of y at a fitted quantile, row by row. It is the curvature of the pinball loss.

References
----------
Koenker (2005), Quantile Regression, section 3.4.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from robustreg._support.matrices import dense
from robustreg._support.types import Array
from robustreg.estimators._inference.sandwich import ColumnBasis, Sampling


def hall_sheather(tau: float, n_samples: float) -> float:
    """The bandwidth h of Hall and Sheather (1988), halved until τ ± h lies inside (0, 1)."""
    z = ndtri(tau)
    ratio = 1.5 * ndtri(0.975) ** 2 * _normal_density(z) ** 2 / (2 * z**2 + 1)
    bandwidth = float((ratio / n_samples) ** (1 / 3))
    while bandwidth >= min(tau, 1 - tau):
        bandwidth /= 2
    return bandwidth


def difference_quotient(widths: Array, bandwidth: float, rounding: float) -> Array:
    """Hendricks and Koenker's (1992) estimate: 2h over the distance between the fits at τ ± h.

    It is zero in rows where those fits touch or cross.
    """
    return 2 * bandwidth / np.where(widths > rounding, widths, np.inf)


def kernel(
    residuals: Array, tau: float, bandwidth: float, sampling: Sampling, rounding: float
) -> Array:
    """Powell's (1991) estimate with a Gaussian kernel. It is zero if the residuals have no spread.

    As in R's quantreg, the kernel sees residuals times their sampling weights.
    """
    copies = sampling.copies
    stretch = sampling.weights / copies
    seen = stretch * residuals
    variance = copies @ (seen - np.average(seen, weights=copies)) ** 2 / (copies.sum() - 1)
    width = kernel_width(tau, bandwidth, variance, _interquartile_range(seen, copies), rounding)
    return stretch * gaussian(seen, width)


def kernel_width(
    tau: float, bandwidth: float, variance: float, quartile_range: float, rounding: float
) -> float:
    """Infinite if the residuals have no spread."""
    spread = min(np.sqrt(variance), quartile_range / 1.34)
    return (
        spread * (ndtri(tau + bandwidth) - ndtri(tau - bandwidth)) if spread > rounding else np.inf
    )


def gaussian(values: Array, width: float) -> Array:
    return _normal_density(values / width) / width


def pinball_slopes(
    residuals: Array, tau: float, is_fitted: Array, basis: ColumnBasis, weights: Array
) -> Array:
    """τ − 1{r < 0}. The rows that the fit passes through get what makes the gradient zero."""
    slopes = np.where(is_fitted, 0.0, tau - (residuals < 0))
    roots = np.sqrt(weights[is_fitted])
    rows = roots[:, None] * dense(basis.columns[np.flatnonzero(is_fitted)])
    if len(rows):
        slopes[is_fitted] = np.linalg.lstsq(rows.T, -(weights * slopes) @ basis.columns)[0] / roots
    return slopes.clip(tau - 1, tau)


def _normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _interquartile_range(values: Array, copies: Array) -> float:
    """By linear interpolation, as if each value were written down `copies` times."""
    order = np.argsort(values)
    ends = copies[order].cumsum()
    places = np.array([0.25, 0.75]) * (ends[-1] - 1)
    ranks = np.searchsorted(ends, [np.floor(places), np.floor(places) + 1], "right")
    below, above = values[order[ranks.clip(0, len(ends) - 1)]]
    return float(np.diff(below + places % 1 * (above - below))[0])
