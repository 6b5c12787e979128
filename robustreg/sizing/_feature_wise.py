"""A `FeatureWise` set that holds the true disturbance with a stated probability."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from robustreg._support.arguments import flag, number, per_feature, probability, whole_number
from robustreg._support.random import generator
from robustreg._support.text import brief, count
from robustreg._support.types import PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.sets import FeatureWise
from robustreg.sizing._concentration import kurtosis_radius, subgaussian_radius
from robustreg.sizing._distributions import ReadingError, read_distributions, simulated_radii
from robustreg.sizing._moments import SpectralMoments
from robustreg.sizing._tail import least_radius, read_method

_WHO = "feature_wise"


def feature_wise(
    n_samples: int,
    *,
    std: PerFeatureLike | None = None,
    bias: PerFeatureLike = 0.0,
    distribution: Any = None,
    risk: float = 0.05,
    joint: bool = True,
    method: str = "spectral",
    seed: Any = None,
    n_features: int | None = None,
    subgaussian: bool = False,
    kurtosis: float | None = None,
) -> FeatureWise:
    """Radii cⱼ with Pr(‖δⱼ‖₂ ≤ cⱼ for every j) ≥ 1 − risk, from the error of one reading.

    With that probability the loss on the true data is at most the robust objective, for all
    coefficients at once. The features' errors may depend on each other in any way.

    Parameters
    ----------
    n_samples : int
        The number of rows. The radii are totals over them.
    std : float, sequence or mapping, optional
        Each feature's standard deviation. With nothing more, the radii hold for every distribution
        whose errors are uncorrelated between rows. That includes rare huge errors, so a radius is
        then 1/√risk times the typical size. `subgaussian` or `kurtosis` gives a far smaller one.
    bias : float, sequence or mapping, default 0
        A constant that is added to each feature's errors.
    distribution : frozen `scipy.stats` distribution, sequence or mapping, optional
        In place of `std`, each feature's distribution, or None for an exact one. Rows are
        independent. Normal errors are sized exactly, and others by simulation.
    risk : float, default 0.05
        The probability that the set may miss the disturbance.
    joint : bool, default True
        Whether `risk` is for all the features together, and so is split evenly among the noisy
        ones, or for each on its own.
    method : {"spectral", "sdp"}, default "spectral"
        With `std` alone, as for `moment_radius`.
    seed : int or numpy.random.Generator, optional
        For the simulation.
    n_features : int, optional
        The number of columns. A joint guarantee needs it when one value stands for many features.
    subgaussian : bool, default False
        With `std`: whether rows are independent and each centred error e has E exp(te) ≤
        exp(std²t²/2). Normal, uniform and triangular errors do. So does any error of mean zero
        within ±a, if a is given as its `std`.
    kurtosis : float, optional
        With `std`: rows are independent, and E e⁴ ≤ kurtosis·std⁴. It is 3 for normal errors, and
        6 for Laplace's.

    Returns
    -------
    FeatureWise
        With the radii in the form in which the noise was given.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Theorem 2.

    Examples
    --------
    >>> feature_wise(100, std={"flow": 0.5, "heat": 0.25, ...: 0}, risk=0.125)
    FeatureWise({'flow': 20.0, 'heat': 10.0, ...: 0.0})
    >>> feature_wise(100, std=[0.5], risk=0.125, subgaussian=True).radii.round(1)
    array([5.8])
    """
    n_samples, rng = whole_number(n_samples, f"{_WHO}: n_samples"), generator(seed, _WHO)
    risk, solver = probability(risk, f"{_WHO}: risk"), read_method(method, None, _WHO)
    if (std is None) == (distribution is None):
        given = "neither std nor" if std is None else "both std and"
        raise SpecificationError(f"{_WHO} was given {given} distribution. Give exactly one.")
    if solver is not None and (distribution is not None or subgaussian):
        raise SpecificationError(
            f"{_WHO}: method is {method!r}, which works from moments. Give std alone, or leave "
            "method out."
        )
    bounds = _light_tail_bounds(subgaussian, kurtosis, has_std=std is not None)
    if std is None:
        name, spread = "distribution", read_distributions(distribution)
    else:
        name, spread = "std", per_feature(std, f"{_WHO}: std")
    features = _NoiseByKey.of(name, spread, per_feature(bias, f"{_WHO}: bias", at_least=None))
    copies = features.copies(n_features)
    if flag(joint, f"{_WHO}: joint"):
        risk /= max(_count_noisy(features.noises, copies, name), 1)

    @cache
    def from_moments(deviation: float, mean: float) -> float:
        unit = max(deviation, abs(mean)) or 1.0  # No square overflows in these units.
        moments = SpectralMoments(
            np.array([deviation / unit]) ** 2, np.array([mean / unit]), n_samples
        )
        radii = [bound(deviation / unit, mean / unit, n_samples, risk) for bound in bounds]
        if not subgaussian:  # Under it `std` may exceed the standard deviation.
            radii.append(least_radius(moments, risk, solver if deviation else None, _WHO))
        return unit * min(radii)

    if std is None:
        radii = simulated_radii(features.noises, n_samples, risk, rng)
    else:
        radii = [from_moments(*noise) for noise in features.noises]
    return FeatureWise(features.arranged(radii, copies))


def _light_tail_bounds(
    subgaussian: Any, kurtosis: Any, has_std: bool
) -> list[Callable[..., float]]:
    """The radii that what is known of the tails allows, as functions of std, bias, n and risk."""
    bounds: list[Callable[..., float]] = []
    if flag(subgaussian, f"{_WHO}: subgaussian"):
        bounds.append(subgaussian_radius)
    if kurtosis is not None:
        kurtosis = number(kurtosis, f"{_WHO}: kurtosis (3 for normal errors)", at_least=1)
        bounds.append(partial(kurtosis_radius, kurtosis=kurtosis))
    if bounds and not has_std:
        raise SpecificationError(
            f"{_WHO}: subgaussian and kurtosis describe errors of a given std, but distribution "
            "is given. Leave them out."
        )
    return bounds


@dataclass(frozen=True)
class _NoiseByKey:
    """The noise under each key: a name, a position, or `...` for all the other features."""

    keys: list[Hashable]
    noises: list[ReadingError]
    is_mapping: bool

    @classmethod
    def of(cls, name: str, spread: Any, bias: Any) -> _NoiseByKey:
        given = {name: spread, "bias": bias}
        lengths = {len(value) for value in given.values() if isinstance(value, np.ndarray)}
        is_mapping = any(isinstance(value, Mapping) for value in given.values())
        if len(lengths) + is_mapping > 1:
            raise SpecificationError(
                f"{_WHO}: {name} is {brief(spread)} and bias is {brief(bias)}, which cannot be "
                "matched. Give two sequences of one length, two mappings, or a single bias."
            )
        tables = {label: _by_key(value) for label, value in given.items()}
        keys = list(dict.fromkeys(key for table in tables.values() for key in table))
        if not all(... in table for table in tables.values()):
            keys = [key for key in keys if key is not ...]
        for label, table in tables.items():
            if ... not in table and (missing := [key for key in keys if key not in table]):
                raise SpecificationError(
                    f"{_WHO}: {label} has no value for {brief(missing)}. Name the same features "
                    f"in {name} and bias, or give a default under `...`."
                )
        if not keys:
            raise SpecificationError(f"{_WHO}: {name} is empty. Give a value for each feature.")
        columns = [[table.get(key, table.get(...)) for key in keys] for table in tables.values()]
        return cls(keys, list(zip(*columns, strict=True)), is_mapping)

    def copies(self, n_features: Any) -> list[int | None]:
        """How many features each key stands for, where that is known."""
        named, rest = sum(key is not ... for key in self.keys), None
        if n_features is not None:
            rest = whole_number(n_features, f"{_WHO}: n_features") - named
            if rest < 0 or (rest > 0 and ... not in self.keys):
                raise SpecificationError(
                    f"{_WHO}: n_features is {n_features}, but the noise of "
                    f"{count(named, 'feature')} is given. Make them agree, or leave n_features out."
                )
        return [rest if key is ... else 1 for key in self.keys]

    def arranged(self, radii: list[float], copies: list[int | None]) -> Any:
        """The radii, in the form in which the noise was given.

        A single value is repeated `n_features` times, so that a wider X, for which the risk would
        be too high, is refused.
        """
        if self.is_mapping:
            return dict(zip(self.keys, radii, strict=True))
        if self.keys != [...]:
            return radii
        return radii[0] if copies[0] is None else np.repeat(radii, copies[0])


def _by_key(value: Any) -> Mapping[Hashable, Any]:
    if isinstance(value, np.ndarray):
        return dict(enumerate(value.tolist()))
    return value if isinstance(value, Mapping) else {...: value}


def _count_noisy(noises: list[ReadingError], copies: list[int | None], name: str) -> int:
    """A feature with a bias and no spread cannot leave its radius, so it takes no risk."""
    noisy = [times for (spread, _), times in zip(noises, copies, strict=True) if spread]
    if None in noisy:
        raise SpecificationError(
            f"{_WHO}: one value of {name} stands for an unknown number of features, and a joint "
            f"risk is split among them. Give n_features, a {name} for each, or joint=False."
        )
    return sum(filter(None, noisy))
