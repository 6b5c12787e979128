"""Sivakumar and Banerjee's rates for three norms, with every unknown constant set to 1."""

from __future__ import annotations

from dataclasses import dataclass
from functools import singledispatch
from math import ceil, log, sqrt

import numpy as np

from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import instance, number, probability, whole_number
from robustreg._support.types import Array, PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.norms import L1, GroupL2, KSupport, Norm, norm_ops
from robustreg.theory._error_set import read_truth


@dataclass(frozen=True, repr=False)
class Rates(Displayed):
    """Orders of magnitude. Each holds only up to a constant that the paper leaves open.

    Attributes
    ----------
    ball_width, error_set_width : float
        The Gaussian widths w(Ω) of the unit ball and w(C) of the error set.
    compatibility : float
        Ψ(C), the largest R(u)/‖u‖₂ in the error set.
    sample_complexity : float
        w(C)²: the order of the samples that recovery needs, and of those that a fit interpolates.
    strength : float
        λ = √(τ(1 − τ))·w(Ω)/√n.
    error_bound : float
        Ψ(C)·λ/(density·eigenvalue), for ‖estimate − coef‖₂, once n is past the sample complexity.
    """

    ball_width: float
    error_set_width: float
    compatibility: float
    sample_complexity: float
    strength: float
    error_bound: float

    def _card(self) -> Card:
        rows = [(name.replace("_", " "), value) for name, value in vars(self).items()]
        note = "Compare these between settings. They are not guarantees: the constants are unknown."
        return Card("Rates, up to constants", {}, ("quantity", "order"), rows, [note])


def recovery_rates(
    norm: Norm,
    coef: PerFeatureLike,
    n_samples: int,
    *,
    tau: float = 0.5,
    density: float = 1.0,
    eigenvalue: float = 1.0,
) -> Rates:
    """The sample complexity and the error of penalized quantile regression, up to constants.

    These are Sivakumar and Banerjee's Theorems 3.1, 4.1 and 4.3, for independent, isotropic,
    sub-Gaussian rows. `ErrorSet` and `sizing.gaussian_width` simulate the widths of any norm.

    Parameters
    ----------
    norm : Norm
        A multiple of `L1()`, of `GroupL2` with equal weights, or of `KSupport(k)`.
    coef : array-like of shape (n_features,) or mapping
        The true coefficients. Only where they are zero matters.
    n_samples : int
        The number of rows.
    tau : float, default 0.5
        The quantile.
    density : float, default 1
        A lower bound on the noise's density at its τ-quantile.
    eigenvalue : float, default 1
        The restricted eigenvalue of XᵀX/n, which `restricted_convexity` estimates.

    Returns
    -------
    Rates
        The widths, the sample complexity, the strength and the error bound.

    References
    ----------
    Sivakumar and Banerjee (2017), "High-Dimensional Structured Quantile Regression", ICML,
    Theorems 3.1, 4.1 and 4.3.

    Examples
    --------
    >>> import robustreg as rr
    >>> round(recovery_rates(rr.L1(), [1] * 6 + [0] * 494, 200).sample_complexity)  # 6·log 500
    37
    """
    who = "recovery_rates"
    instance(norm, Norm, f"{who}: norm", "a norm such as L1()")
    bound, truth, _ = read_truth(norm, coef, who)
    n_samples, tau = whole_number(n_samples, f"{who}: n_samples"), probability(tau, f"{who}: tau")
    density = number(density, f"{who}: density", above=0)
    eigenvalue = number(eigenvalue, f"{who}: eigenvalue", above=0)
    factor, plain = norm_ops.split(bound)
    if (squares := _squares(plain, truth)) is None:
        raise SpecificationError(
            f"{who}: norm is {norm!r}, for which the paper has no formula. Give L1, GroupL2 or "
            "KSupport with equal weights, or simulate the widths with ErrorSet."
        )
    ball, error_set, compatibility = map(sqrt, squares)
    strength = sqrt(tau * (1 - tau) / n_samples) * ball
    return Rates(
        ball_width=ball / factor,
        error_set_width=error_set,
        compatibility=compatibility * factor,
        sample_complexity=squares[1],
        strength=strength / factor,
        error_bound=compatibility * strength / (density * eigenvalue),
    )


Squares = tuple[float, float, float] | None


@singledispatch
def _squares(norm: Norm, coef: Array) -> Squares:
    """The paper's table: w(Ω)², w(C)² and Ψ(C)², if it has the norm."""
    return None


@_squares.register
def _sparse(norm: L1, coef: Array) -> Squares:
    weights, used = norm_ops.l1_weights(norm, len(coef)), np.count_nonzero(coef)
    choices = max(log(len(coef)), 1)  # So that a single feature still needs a sample.
    if weights is None or np.ptp(weights):
        return None
    return choices / weights[0] ** 2, used * choices, used * weights[0] ** 2


@_squares.register
def _grouped(norm: GroupL2, coef: Array) -> Squares:
    members = norm_ops.members(norm)
    if np.ptp(members.weights):
        return None
    per_group = np.bincount(members.owners).max() + log(len(members.weights))
    used, weight = np.count_nonzero(members.lengths(coef)), members.weights[0]
    return per_group / weight**2, used * per_group, used * weight**2


@_squares.register
def _k_sparse(norm: KSupport, coef: Array) -> Squares:
    k = min(norm.k, len(coef))
    # The paper takes k < s. A larger k gives k features a weight at no extra cost.
    used, per_feature = max(int(np.count_nonzero(coef)), k), 1 + log(ceil(len(coef) / k))
    return k * per_feature, used * per_feature, used / k
