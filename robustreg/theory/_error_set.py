"""The set that holds an estimate's error, and its size, for any norm."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import brentq

from robustreg._data.axis import Axis
from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import as_mapping, numbers, per_feature, whole_number
from robustreg._support.parallel import run_all
from robustreg._support.random import generator, seeds_for
from robustreg._support.types import Array, PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.norms import Norm, norm_ops
from robustreg.sets.set_ops import MEMBERSHIP
from robustreg.sizing import Width, proper_norm, width_of

_FAR = 1e3
"""Seen from this many times a step's length away, the set around the truth looks like its cone."""

_STALLED = 1e-3
"""An ascent stops when it gains less than this fraction, far below the Monte Carlo error."""

_NUDGE = 1e-9
"""A subgradient taken this far from a kink is one of the kink's, and an extreme one."""

_MOST_STEPS = 20


class ErrorSet(Displayed):
    """C = {u : R(coef + u) ≤ R(coef) + R(u)/2}, Sivakumar and Banerjee's equation 6.

    If the penalty's strength is at least twice R* of the loss's gradient at the true `coef`, then
    the estimate minus `coef` lies in C. C is not convex, so its width and its compatibility
    constant are found by local ascent, and are estimates from below.

    Parameters
    ----------
    norm : Norm
        Any norm R that leaves no direction free.
    coef : array-like of shape (n_features,) or mapping
        The true coefficients.

    References
    ----------
    Sivakumar and Banerjee (2017), "High-Dimensional Structured Quantile Regression", ICML,
    equations 4, 6 and 7.

    Examples
    --------
    >>> import robustreg as rr
    >>> errors = ErrorSet(rr.L1(), [1, 0, 0])
    >>> errors.contains([-0.1, 0.2, 0]), errors.contains([-0.1, 0.2, 0.2])
    (True, False)
    """

    def __init__(self, norm: Norm, coef: PerFeatureLike) -> None:
        self.norm = norm
        self._norm, self.coef, self._features = read_truth(norm, coef, "ErrorSet")

    def contains(self, error: PerFeatureLike) -> bool:
        """Whether `error`, an estimate minus `coef`, is in the set.

        Parameters
        ----------
        error : array-like of shape (n_features,) or mapping
            The vector u.

        Returns
        -------
        bool
            Whether u meets the inequality, to a relative 1e-7.
        """
        label, size = "contains: error", self._features.size
        u = np.full(size, self._features.resolve(per_feature(error, label, at_least=None), label))
        growth = norm_ops.value(self._norm, self.coef + u) - norm_ops.value(self._norm, self.coef)
        return bool(growth <= (0.5 + MEMBERSHIP) * norm_ops.value(self._norm, u))

    def width(
        self,
        *,
        draws: int = 200,
        seed: Any = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> Width:
        """w(C) = E max gᵀu over the unit vectors u that point into C, by Monte Carlo.

        Parameters
        ----------
        draws : int, default 200
            The number of standard Gaussian vectors g.
        seed : int or numpy.random.Generator, optional
            Anything that `numpy.random.default_rng` takes.
        n_jobs : int, optional
            The number of joblib workers, or -1 for all cores.
        progress : bool, default False
            Whether to show a progress bar.

        Returns
        -------
        Width
            The estimate, with its standard error.
        """
        seeds = seeds_for(seed, whole_number(draws, "width: draws", at_least=2), "width")
        draw = partial(_farthest_along_noise, ErrorCone(self._norm, self.coef))
        return width_of(run_all(draw, seeds, n_jobs=n_jobs, progress=progress, label="width"))

    def compatibility(self, *, starts: int = 10, seed: Any = None) -> float:
        """Ψ(C) = max R(u)/‖u‖₂ over C: the best of `starts` ascents from random directions.

        Parameters
        ----------
        starts : int, default 10
            The number of ascents.
        seed : int or numpy.random.Generator, optional
            Anything that `numpy.random.default_rng` takes.

        Returns
        -------
        float
            A lower bound on the norm compatibility constant.
        """
        cone, rng = ErrorCone(self._norm, self.coef), generator(seed, "compatibility")

        def steepest(u: Array) -> Array:
            return norm_ops.subgradient(self._norm, u + _NUDGE * rng.standard_normal(len(u)))

        ascents = [
            cone.ascend(cone.random_start(rng), steepest, partial(norm_ops.value, self._norm))
            for _ in range(whole_number(starts, "compatibility: starts"))
        ]
        return max(map(partial(norm_ops.value, self._norm), ascents))

    def __reduce__(self) -> tuple[Any, ...]:
        names, values = self._features.names, self.coef.tolist()
        return ErrorSet, (self.norm, dict(zip(names, values, strict=True)) if names else values)

    def _card(self) -> Card:
        used = f"{np.count_nonzero(self.coef)} of {len(self.coef)}"
        return Card("Error set", {"norm": repr(self.norm), "nonzero coefficients": used})


class ErrorCone:
    """The directions that point into the error set.

    R(u) is the largest vᵀu over the dual ball. For a fixed v the set is convex, and a prox projects
    onto it. Taking v as the subgradient at the last point keeps that point inside, so each
    projection can only improve on it.
    """

    def __init__(self, norm: Norm, coef: Array) -> None:
        sizes = np.abs(coef[coef != 0])
        # Entries more than _FAR below the largest are left to count as zero, to save digits.
        self._apex = _FAR * coef / max(sizes.min(), sizes.max() / _FAR)
        self._norm, self._height = norm, norm_ops.value(norm, self._apex)
        self.inwards = -coef / np.linalg.norm(coef)

    def random_start(self, rng: np.random.Generator) -> Array:
        """A unit vector of the cone that has all features in play."""
        noise = _unit(rng.standard_normal(len(self.inwards)))
        return self.nearest(noise + self.inwards, noise + self.inwards)

    def nearest(self, g: Array, near: Array) -> Array:
        """The unit vector most aligned with `g`, in the convex part of the cone around `near`."""
        g = _unit(g)
        half = norm_ops.subgradient(self._norm, near + _NUDGE * g) / 2

        def step(price: float) -> Array:
            return norm_ops.prox(self._norm, self._apex + g + price * half, price) - self._apex

        def excess(price: float) -> float:
            u = step(price) if price else g
            return norm_ops.value(self._norm, self._apex + u) - self._height - float(half @ u)

        if excess(0) <= 0:
            return g
        enough = norm_ops.dual_value(self._norm, g)
        while excess(enough) > 0:
            enough *= 2
        u = step(brentq(excess, 0, enough, xtol=1e-7 * enough) or 1e-7 * enough)
        # If g points away from this part, the projection is zero and its direction is rounding.
        return _unit(u) if np.linalg.norm(u) > 1 / _FAR else self.inwards

    def ascend(
        self, u: Array, target: Callable[[Array], Array], score: Callable[[Array], float]
    ) -> Array:
        """Move to the point nearest `target(u)` for as long as that raises `score`."""
        for _ in range(_MOST_STEPS):
            better = self.nearest(target(u), u)
            if score(better) <= score(u) + _STALLED * abs(score(u)):
                return max(u, better, key=score)
            u = better
        return u


def read_truth(norm: Any, coef: Any, who: str) -> tuple[Norm, Array, Axis]:
    """The norm bound to the features of `coef`, the coefficients, and those features."""
    mapping = as_mapping(coef, f"{who}: coef")
    values = numbers(coef if mapping is None else list(mapping.values()), f"{who}: coef")
    features = Axis(len(values), None if mapping is None else list(mapping), "coef", "feature")
    bound = proper_norm(norm, features, who)
    if not 0 < (size := norm_ops.value(bound, values)) < np.inf:
        raise SpecificationError(
            f"{who}: coef has a norm of {size:g}, so its error set is trivial. "
            "Give coefficients with a positive, finite norm."
        )
    return bound, values, features


def _farthest_along_noise(cone: ErrorCone, seed: int) -> float:
    g = np.random.default_rng(seed).standard_normal(len(cone.inwards))
    starts = [cone.nearest(g, near) for near in (g, g + np.linalg.norm(g) * cone.inwards)]
    return max(float(g @ cone.ascend(u, lambda _: g, g.dot)) for u in starts)


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1.0)
