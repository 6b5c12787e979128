"""The first two moments of a random vector v, and the tight bound on its length in closed form.

With wᵢ the eigenvalues of the covariance, αᵢ the mean in that basis, and T = E‖v‖², let

    γ(s) = Σ wᵢ + Σ αᵢ² wᵢ/(wᵢ + s),        h(s) = −γ′(s) = Σ αᵢ² wᵢ/(wᵢ + s)².

Every s ≥ 0 proves that Pr(‖v‖² ≥ T + s + γ(s)(1 − η)/η) ≤ η, and the best s makes that tight.
Written so, no sum has terms that cancel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq

from robustreg._data.axis import Axis
from robustreg._support.arguments import number, numbers
from robustreg._support.limits import Limit
from robustreg._support.text import brief
from robustreg._support.types import EPSILON, TINY, Array
from robustreg.errors import SpecificationError

DECOMPOSED_ROWS = Limit(
    5000, "rows in a matrix to decompose", "Give cov as a number or as a diagonal"
)

_ROUNDED = 1e-6
"""An asymmetry or a negative eigenvalue this small, relative to the matrix, is put down to
rounding. It is wide enough for a covariance that was computed in single precision."""

_SHIFT_TOLERANCE = 1e-10
"""Any s gives a true bound, and the error near the best one is of second order."""


@dataclass(frozen=True, eq=False)
class SpectralMoments:
    """The covariance's eigenvalues, and the mean in their basis.

    Each entry stands for `repeats` coordinates that are alike.
    """

    variances: Array
    means: Array
    repeats: int = 1

    @classmethod
    def read(cls, who: str, mean: Any, cov: Any, second_moment: Any) -> "SpectralMoments":
        if (cov is None) == (second_moment is None):
            given = "neither cov nor" if cov is None else "both cov and"
            raise SpecificationError(f"{who} was given {given} second_moment. Give exactly one.")
        name, spread = ("cov", cov) if second_moment is None else ("second_moment", second_moment)
        label = f"{who}: {name}"
        _check_same_labels(mean, spread, label)
        center, spread = _array(mean, f"{who}: mean", 1), _array(spread, label, 2)
        size = len(center) if center.ndim else len(np.atleast_1d(spread))
        for length in spread.shape:
            Axis(size, None, "the vector", "component").expect(length, label)
        center = np.broadcast_to(center, size)
        if spread.ndim < 2 and spread.min() < 0:
            raise SpecificationError(
                f"{label} holds {spread.min():g}, which no distribution has. Give 0 or more."
            )
        subtracted = center if name == "second_moment" else np.zeros(size)
        if spread.ndim < 2 and not subtracted.any():
            moments = cls(np.broadcast_to(spread, size), center)
        else:
            DECOMPOSED_ROWS.check(size, who)
            matrix = spread if spread.ndim == 2 else np.diag(np.broadcast_to(spread, size))
            variances, basis = _decomposed(matrix, subtracted, label)
            moments = cls(variances, center @ basis)
        with np.errstate(over="ignore"):
            if moments.mean_square == np.inf or (center.any() and not moments.mean_square):
                raise SpecificationError(
                    f"{who}: mean is {brief(mean)}, whose square is out of range. Rescale it."
                )
        return moments

    @property
    def size(self) -> int:
        return len(self.means) * self.repeats

    @cached_property
    def mean_square(self) -> float:
        """T = E‖v‖²."""
        return self.repeats * float(self.variances.sum() + self.means @ self.means)

    def tail_bound(self, radius: float) -> float:
        """The least γ(s)/(γ(s) + radius² − T − s)."""
        if radius <= np.sqrt(self.mean_square):
            return 1.0
        if not self.variances.any():
            return 0.0
        ratio = radius / float(np.sqrt(self.mean_square))
        curve, room = _Curve(self), (ratio - 1) * (ratio + 1)
        if room * EPSILON > 1:  # So far out that Markov's bound on the fluctuation is exact.
            return curve.total / room

        def slope(shift: float) -> float:
            gamma, steepness = curve.at(shift)
            return gamma / steepness - (room - shift)

        shift = _root(slope, room) if curve.bends else 0.0
        gamma = curve.at(shift)[0]
        return gamma / (gamma + room - shift)

    def radius(self, risk: float) -> float:
        """The root of the least T + s + γ(s)(1 − risk)/risk."""
        if not self.variances.any():
            return float(np.sqrt(self.mean_square))
        curve, odds, shift = _Curve(self), (1 - risk) / risk, 0.0
        if curve.bends:
            # 1/√h is nearly a straight line, so its root takes few steps.
            far = 2 * np.sqrt(curve.at(0.0)[0] * odds)
            shift = _root(lambda s: curve.at(s)[1] ** -0.5 - np.sqrt(odds), far)
        return float(np.sqrt(self.mean_square) * np.sqrt(1 + shift + curve.at(shift)[0] * odds))


class _Curve:
    """γ and h, in units in which T is 1."""

    def __init__(self, moments: SpectralMoments) -> None:
        variances = moments.variances / moments.mean_square
        products = moments.repeats * moments.means**2 / moments.mean_square * variances
        self.total = moments.repeats * float(variances.sum())
        self._variances, self._products = variances[products > 0], products[products > 0]
        self.bends = bool(self._products.size)

    def at(self, shift: float) -> tuple[float, float]:
        inverse = 1 / (self._variances + shift)
        terms = self._products * inverse
        return self.total + float(terms.sum()), float(terms @ inverse)


def _root(increasing: Callable[[float], float], far: float) -> float:
    if increasing(0.0) >= 0:
        return 0.0
    return brentq(increasing, 0, far, xtol=TINY, rtol=_SHIFT_TOLERANCE, maxiter=999)


def _array(value: Any, label: str, most_dimensions: int) -> Array:
    ndim = getattr(value, "ndim", len(getattr(value, "shape", ())) or None)
    if ndim is None and isinstance(value, list | tuple):
        ndim = 2 if value and hasattr(value[0], "__len__") else 1
    if not ndim:
        return np.array(number(value, label))
    return numbers(value, label, ndim=min(ndim, most_dimensions))


def _check_same_labels(mean: Any, spread: Any, label: str) -> None:
    """pandas objects are read by position, which is only right if their labels agree."""
    labelled = [value for value in (mean, spread) if hasattr(value, "axes")]
    axes = [list(axis) for value in labelled for axis in value.axes]
    named = [axis for axis in axes if axis != list(range(len(axis)))]
    for axis in named:
        if axis != named[0]:
            raise SpecificationError(
                f"{label} is labelled {brief(axis)}, against {brief(named[0])} elsewhere in the "
                "moments. Put them in the same order."
            )


def _decomposed(matrix: Array, subtracted: Array, label: str) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of a matrix less the outer square of `subtracted`."""
    largest = np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > _ROUNDED * largest:
        raise SpecificationError(
            f"{label} is {brief(matrix)}, which is not symmetric, so no distribution has it. "
            "Give a symmetric matrix."
        )
    variances, basis = np.linalg.eigh((matrix + matrix.T) / 2 - np.outer(subtracted, subtracted))
    if variances[0] < -_ROUNDED * variances[-1] - 8 * EPSILON * len(matrix) * largest:
        remedy = (
            "The second moment is E[vvᵀ], the covariance plus mean·meanᵀ; pass a covariance as cov"
            if subtracted.any()
            else "Give a positive semidefinite matrix"
        )
        raise SpecificationError(
            f"{label} implies a variance of {variances[0]:.3g} in some direction, so no "
            f"distribution has these moments. {remedy}."
        )
    return variances.clip(0), basis
