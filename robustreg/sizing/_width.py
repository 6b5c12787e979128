"""The Gaussian width of a norm's unit ball."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustreg._data.axis import Axis, feature_list
from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import instance, whole_number
from robustreg._support.random import generator
from robustreg.errors import SpecificationError
from robustreg.norms import Norm, norm_ops


@dataclass(frozen=True, repr=False)
class Width(Displayed):
    """A Monte Carlo estimate of E max gᵀu over a set, for standard Gaussian g.

    Attributes
    ----------
    value, stderr : float
        The mean over the draws, and its standard error.
    draws : int
        How many there were.
    """

    value: float
    stderr: float
    draws: int

    def _card(self) -> Card:
        facts = {"value": self.value, "standard error": self.stderr, "draws": self.draws}
        return Card("Gaussian width", facts)


def width_of(maxima: ArrayLike) -> Width:
    values = np.asarray(maxima)
    stderr = values.std(ddof=1) / np.sqrt(len(values))
    return Width(float(values.mean()), float(stderr), len(values))


def gaussian_width(
    norm: Norm, n_features: int | Iterable[Hashable], *, draws: int = 1000, seed: Any = None
) -> Width:
    """E max{gᵀa : R(a) ≤ 1} = E R*(g), for standard Gaussian g.

    Parameters
    ----------
    norm : Norm
        The norm R. It must leave no direction free, or its ball has no finite width.
    n_features : int or sequence of names
        The dimension, or the features' names if the norm refers to them.
    draws : int, default 1000
        The size of the simulation.
    seed : int or numpy.random.Generator, optional
        Anything that `numpy.random.default_rng` takes.

    Returns
    -------
    Width
        The estimate, with its standard error.

    Examples
    --------
    >>> import robustreg as rr
    >>> round(gaussian_width(rr.L1(), 500, seed=0).value, 1)  # Below √(2·log 1000) = 3.7.
    3.3
    """
    who, label = "gaussian_width", "gaussian_width: n_features"
    if isinstance(n_features, Iterable):
        names = feature_list(n_features, label)
        features = Axis(len(names), names, "n_features", "feature")
    else:
        features = Axis(whole_number(n_features, label), None, "the space", "feature")
    bound, rng = proper_norm(norm, features, who), generator(seed, who)
    draws = whole_number(draws, f"{who}: draws", at_least=2)
    return width_of(
        [norm_ops.dual_value(bound, rng.standard_normal(features.size)) for _ in range(draws)]
    )


def proper_norm(norm: Any, features: Axis, who: str) -> Norm:
    """`norm`, bound to `features`, if its unit ball is bounded."""
    bound = norm_ops.bind(instance(norm, Norm, f"{who}: norm", "a norm such as L1()"), features)
    if norm_ops.free(bound, features.size).any() or norm_ops.flat(bound, features.size).size:
        raise SpecificationError(
            f"{who}: the norm is {norm!r}, which leaves some direction free, so its unit ball has "
            "an infinite width. Give the norm of the penalized features alone."
        )
    return bound
