"""A robust problem as a worst case over distributions, and the consistency that follows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.tables import read_column, read_table
from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import number, per_feature, whole_number
from robustreg._support.matrices import dense
from robustreg._support.random import generator
from robustreg._support.types import Array, PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.problem import Problem, model_of
from robustreg.sets.effects import sample_factor
from robustreg.theory._forms import DENSE_COPY, read_problem


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Displayed):
    """A distribution of (features, response): a mixture of uniform boxes, which may be points.

    Attributes
    ----------
    X : ndarray of shape (n_boxes, n_features)
        The features at the boxes' centres.
    y : ndarray of shape (n_boxes,)
        The response at their centres.
    probabilities : ndarray of shape (n_boxes,)
        Their masses.
    half_widths : ndarray of shape (n_features,)
        How far every box extends along each feature.
    response_half_width : float
        How far it extends along the response.
    feature_names : tuple or None
        The names of X's columns, or None.
    """

    X: Array
    y: Array
    probabilities: Array
    half_widths: Array
    response_half_width: float
    feature_names: tuple[Hashable, ...] | None

    def rms_error(self, coef: PerFeatureLike, intercept: float = 0.0) -> float:
        """√E(y − xᵀcoef − intercept)², exactly.

        Parameters
        ----------
        coef : array-like of shape (n_features,) or mapping
            The coefficients, by position or by name.
        intercept : float, default 0
            The intercept.

        Returns
        -------
        float
            The root-mean-square error under the distribution.
        """
        label, features = "rms_error: coef", self._features
        coef = features.resolve(per_feature(coef, label, at_least=None), label)
        weights = np.full(features.size, coef)
        residuals = self.y - self.X @ weights - number(intercept, "rms_error: intercept")
        within = (np.sum((self.half_widths * weights) ** 2) + self.response_half_width**2) / 3
        return float(np.sqrt(self.probabilities @ residuals**2 + within))

    def sample(self, size: int, seed: Any = None) -> tuple[Array, Array]:
        """Draw independent samples.

        Parameters
        ----------
        size : int
            The number of draws.
        seed : int or numpy.random.Generator, optional
            Anything that `numpy.random.default_rng` takes.

        Returns
        -------
        X : ndarray of shape (size, n_features)
            The features.
        y : ndarray of shape (size,)
            The response.
        """
        size, rng = whole_number(size, "sample: size"), generator(seed, "sample")
        boxes = rng.choice(len(self.y), size, p=self.probabilities)
        X = self.X[boxes] + self.half_widths * rng.uniform(-1, 1, (size, self.X.shape[1]))
        return X, self.y[boxes] + self.response_half_width * rng.uniform(-1, 1, size)

    def density(self, X: Any, y: Any) -> Array:
        """The density at each row of `(X, y)`.

        Parameters
        ----------
        X : array-like or data frame of shape (n_points, n_features)
            The points' features.
        y : array-like of shape (n_points,)
            Their response.

        Returns
        -------
        ndarray of shape (n_points,)
            The joint density. A distribution whose boxes have no volume has none, and refuses.
        """
        widths = np.r_[self.half_widths, self.response_half_width]
        if not widths.all():
            raise SpecificationError(
                "density: the boxes are flat along some feature or along y, so there is no "
                "density. Use kernel_density with a positive radius for each, and ResponseNoise."
            )
        table = read_table(X, like=self._features)
        points = np.c_[dense(table.values), read_column(y, "y", table.rows)]
        centres = np.c_[self.X, self.y]
        masses = [self.probabilities @ (np.abs(centres - at) <= widths).all(1) for at in points]
        with np.errstate(divide="ignore"):  # In logarithms, since the volume may underflow.
            return np.exp(np.log(masses) - np.log(2 * widths).sum())

    @property
    def _features(self) -> Axis:
        return Axis(self.X.shape[1], self.feature_names)

    def _card(self) -> Card:
        kind = "boxes" if self.half_widths.any() or self.response_half_width else "points"
        return Card("Distribution", {kind: len(self.y), "features": self.X.shape[1]})


def worst_case_distribution(
    problem: Problem, coef: PerFeatureLike, intercept: float = 0.0
) -> Distribution:
    """The distribution near the data that is worst for `coef`: each sample, disturbed.

    With the ℓ2 loss and `FeatureWise(c, per_sample=True) + ResponseNoise(c, per_sample=True)`,
    Corollary 3 of Xu, Caramanis and Mannor says that

        √n·rms_error(coef) = ‖y − X coef‖₂ + √n·c·(‖coef‖₁ + 1),

    and that no distribution of the ambiguity set does worse. Any other problem is accepted too.

    Parameters
    ----------
    problem : Problem
        The data, the loss and the set.
    coef : array-like of shape (n_features,) or mapping
        The coefficients, by position or by name.
    intercept : float, default 0
        The intercept.

    Returns
    -------
    Distribution
        The disturbed samples, as point masses.

    References
    ----------
    Xu, Caramanis and Mannor, "Robust Regression and Lasso", Proposition 1 and Corollary 3.

    Examples
    --------
    >>> import robustreg as rr
    >>> noise = rr.FeatureWise(0.1, per_sample=True) + rr.ResponseNoise(0.1, per_sample=True)
    >>> problem = rr.Problem([[1], [2]], [3, 3], uncertainty=noise)
    >>> round(worst_case_distribution(problem, [2]).rms_error([2]), 6)  # 1 + 0.1·(2 + 1)
    1.3
    """
    X = _dense_features(problem, "worst_case_distribution")
    worst = problem.worst_case(coef, intercept)
    return Distribution(
        X=X[worst.rows] + worst.toarray(),
        y=problem.y[worst.rows] + worst.response,
        probabilities=worst.weights / worst.weights.sum(),
        half_widths=np.zeros(X.shape[1]),
        response_half_width=0.0,
        feature_names=problem.feature_names,
    )


def kernel_density(problem: Problem) -> Distribution:
    """The box-kernel density estimate that lies inside the problem's ambiguity set.

    The boxes are centred on the samples, and their half-widths are the set's radii per sample
    (Xu, Caramanis and Mannor, equation 9). So the robust objective bounds the error under it.

    Parameters
    ----------
    problem : Problem
        One whose set limits each feature on its own, such as `FeatureWise` in an ℓp norm, with or
        without `ResponseNoise`.

    Returns
    -------
    Distribution
        A box around each sample.

    References
    ----------
    Xu, Caramanis and Mannor, "Robust Regression and Lasso", equation 9.

    Examples
    --------
    >>> import robustreg as rr
    >>> noise = rr.FeatureWise(0.5, per_sample=True) + rr.ResponseNoise(0.5, per_sample=True)
    >>> estimate = kernel_density(rr.Problem([[1], [2]], [3, 3], uncertainty=noise))
    >>> estimate.density([[1.2], [5]], [3.1, 3]).round(6)
    array([0.5, 0. ])
    """
    X, model = _dense_features(problem, "kernel_density"), model_of(problem)
    layout, half_widths, response = model.layout, np.zeros(X.shape[1]), 0.0
    if problem.uncertainty is None:
        raise SpecificationError("kernel_density: the problem has no set. Give it a FeatureWise.")
    for effect, price in zip(model.rule.effects, model.rule.unit_prices(), strict=True):
        reach, radius = effect.priced(price)
        radii = norm_ops.l1_weights(reach, X.shape[1])
        if radii is None or effect.differs_by_row or norm_ops.exponent(effect.norm) is None:
            raise SpecificationError(
                f"kernel_density: the set {problem.uncertainty!r} does not give each feature one "
                "width for all rows. Use FeatureWise, with or without ResponseNoise."
            )
        total = sample_factor(effect.norm, layout.n_samples)
        half_widths, response = half_widths + radii / total, response + radius / total
    centres = np.array(layout.keep(X)), np.array(layout.keep(problem.y))
    return Distribution(*centres, layout.shares, half_widths, response, problem.feature_names)


def consistent_radius(
    n_samples: int, n_features: int, *, scale: float = 1.0, exponent: float | None = None
) -> float:
    """cₙ = scale·n^(−exponent), a radius per sample that makes the robust fit consistent.

    Theorem 7 of Xu, Caramanis and Mannor asks that cₙ → 0 and n·cₙ^(m+1) → ∞, which holds for any
    exponent between 0 and 1/(m + 1). The default is 1/(m + 2). The condition is sufficient, and
    cautious when m is large.

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X: n and m.
    scale : float, default 1
        The radius at n = 1, in the features' units.
    exponent : float, optional
        How fast the radius falls with n.

    Returns
    -------
    float
        The radius, for `FeatureWise` and `ResponseNoise` with `per_sample=True`.

    References
    ----------
    Xu, Caramanis and Mannor, "Robust Regression and Lasso", Theorem 7.

    Examples
    --------
    >>> round(consistent_radius(10_000, 2), 6)
    0.1
    """
    who = "consistent_radius"
    n = whole_number(n_samples, f"{who}: n_samples")
    m = whole_number(n_features, f"{who}: n_features")
    exponent = 1 / (m + 2) if exponent is None else exponent
    exponent = number(exponent, f"{who}: exponent", above=0, below=1 / (m + 1))
    return number(scale, f"{who}: scale", above=0) * n**-exponent


def _dense_features(problem: Any, who: str) -> Array:
    X = read_problem(problem, who).X
    DENSE_COPY.check(X.shape[0] * X.shape[1], who)
    return dense(X)
