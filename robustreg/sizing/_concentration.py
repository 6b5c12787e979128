"""The radius of a column of independent errors whose tails are known to be light.

Each error is bias + e, where e has mean zero. The squared length of n of them concentrates around
n(std² + bias²), so these radii tend to the typical length as n grows.
"""

import math


def subgaussian_radius(std: float, bias: float, n_samples: int, risk: float) -> float:
    """For errors with E exp(te) ≤ exp(std²t²/2) for all t.

    The squared length then has a moment generating function no larger than that of std² times a
    noncentral χ², so the Chernoff bound for that distribution holds.
    """
    rate = -math.log(risk)
    typical = math.sqrt(n_samples) * math.hypot(std, bias)
    spread = 2 * std * math.sqrt(n_samples * rate) * math.hypot(std, math.sqrt(2) * bias)
    return math.sqrt(typical**2 + spread + 2 * std**2 * rate)


def kurtosis_radius(std: float, bias: float, n_samples: int, risk: float, kurtosis: float) -> float:
    """For errors with E e² = std² and E e⁴ ≤ kurtosis·std⁴, by Cantelli's inequality.

    The standard deviation of (bias + e)² is at most that of e² plus that of 2·bias·e.
    """
    deviation = std * (std * math.sqrt(kurtosis - 1) + 2 * abs(bias))
    margin = deviation * math.sqrt(n_samples * (1 - risk) / risk)
    return math.sqrt(n_samples * (std**2 + bias**2) + margin)
