"""Why a coefficient is zero: a small change to its column would make the feature irrelevant."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq

from robustreg._data.axis import feature_list
from robustreg._render.cards import Card, Displayed, feature_label
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.errors import SpecificationError
from robustreg.norms import L2, Norm, norm_ops
from robustreg.norms.norm_ops import add_up, weighted
from robustreg.problem import Problem, model_of
from robustreg.sets.set_ops import MEMBERSHIP
from robustreg.theory._forms import DENSE_COPY, penalized

_DUAL_NOISE = 1e-9
"""A dual norm that a conic solve evaluates may vary by this much where it is in fact flat."""


@dataclass(frozen=True, eq=False, repr=False)
class Irrelevance(Displayed):
    """For each of some features with a zero coefficient, the disturbance that explains it.

    Attributes
    ----------
    features : ndarray of shape (n_zeros,)
        Their positions.
    distances : ndarray of shape (n_zeros,)
        How far each column must move for the feature to be irrelevant. The fit then stays optimal
        even if that feature has no penalty and no uncertainty of its own.
    margins : ndarray of shape (n_zeros,)
        How far any one of these columns can move, in any direction, with the fit still optimal.
    norm : Norm
        What measures those moves: the norm of the set's ball, or else `L2()`.
    in_set : bool or None
        Whether `perturbation()` is a member of the problem's set. None if that has no single ball.
    coef : ndarray of shape (n_features,)
        The fit that is explained.
    feature_names : tuple or None
        The names of X's columns, or None.
    """

    features: Array
    distances: Array
    margins: Array
    norm: Norm
    in_set: bool | None
    coef: Array
    feature_names: tuple[Hashable, ...] | None
    _direction: Array
    _steps: Array

    def perturbation(self) -> Array:
        """The matrix Δ for which all of `features` are irrelevant in X + Δ.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            A matrix of rank one at most, whose columns have the sizes `distances`.
        """
        DENSE_COPY.check(len(self._direction) * len(self._steps), "Irrelevance.perturbation")
        return np.outer(self._direction, self._steps) + 0.0

    def _card(self) -> Card:
        names = [feature_label(self.feature_names, at) for at in self.features]
        rows = sorted(zip(names, self.distances, self.margins, strict=True), key=lambda row: row[2])
        verdicts = {
            True: ["The set allows all these moves at once, which is why the features get zero."],
            False: ["The set does not allow all these moves at once; the margins hold anyway."],
            None: [],
        }
        return Card(
            "Why these coefficients are zero",
            {"zeros": len(rows), "measured by": repr(self.norm)},
            ("feature", "distance to irrelevance", "margin"),
            rows,
            verdicts[self.in_set] if rows else [],
        )


def why_zero(problem: Problem, features: Iterable[Hashable] | None = None) -> Irrelevance:
    """Solve `problem`, and explain its zeros as Xu, Caramanis and Mannor's Theorems 5 and 5′ do.

    Let u be the dual solution: under the ℓ2 loss, the unit vector along the residuals. A feature
    is irrelevant if its column is orthogonal to u. The shortest move that makes it so has the
    length |xⱼᵀu|/‖u‖, and under `FeatureWise(c)` the margin is cⱼ minus that.

    Parameters
    ----------
    problem : Problem
        Any problem that comes to a loss plus an absolute norm, with no bounds or constraints.
    features : iterable of hashable, optional
        The names or positions to explain. By default, all whose coefficient is zero.

    Returns
    -------
    Irrelevance
        Each feature's distance to irrelevance, and its margin.

    References
    ----------
    Xu, Caramanis and Mannor, "Robust Regression and Lasso", Theorems 5 and 5′.

    Examples
    --------
    >>> import robustreg as rr
    >>> X, y = [[1, 0], [0, 0.25], [0, 1]], [5, 1, 0]
    >>> problem = rr.Problem(X, y, uncertainty=rr.FeatureWise([0, 0.75]), fit_intercept=False)
    >>> reason = why_zero(problem)
    >>> reason.features, reason.distances.round(6), reason.margins.round(6), reason.in_set
    (array([1]), array([0.25]), array([0.5]), True)
    """
    plain = penalized(problem, "why_zero")
    model, layout = model_of(plain), model_of(plain).layout
    if not model.penalty.is_absolute:
        raise SpecificationError(
            f"why_zero: the regularizer is {model.penalty!r}, which is not absolute, so a zero in "
            "its solution is a coincidence. Use a norm that depends on |coef| alone."
        )
    solution = plain.solve()
    chosen, u = _zeros(solution.coef, features, model), layout.keep(solution.dual)
    ball, reach = _single_ball(model_of(problem))
    measure = weighted(ball, layout.weights)
    correlations = np.where(model.free, 0, model.design.transposed_dot(u))
    steps, margins = np.zeros(len(correlations)), np.full(len(chosen), np.inf)
    if length := norm_ops.dual_value(measure, u):
        steps[chosen] = -correlations[chosen] / length
        margins = _slack(model.penalty, np.abs(correlations), chosen) / length
    return Irrelevance(
        features=chosen,
        distances=np.abs(steps[chosen]),
        margins=margins,
        norm=ball,
        in_set=None if reach is None else _allows(reach, steps),
        coef=solution.coef,
        feature_names=problem.feature_names,
        _direction=layout.restore(norm_ops.atom(measure, u)),
        _steps=steps,
    )


def _zeros(coef: Array, features: Any, model: Model) -> Array:
    if features is None:
        return np.flatnonzero(coef == 0)
    axis, label = model.layout.features, "why_zero: features"
    chosen = np.array(axis.positions(feature_list(features, label), label))
    for at in chosen[coef[chosen] != 0]:
        raise SpecificationError(
            f"{label} holds {brief(axis.name(at))}, whose coefficient is {coef[at]:g}. "
            "Ask about features whose coefficient is zero."
        )
    return chosen


def _single_ball(model: Model) -> tuple[Norm, Norm | None]:
    """The norm of the set's ball and its reach, if the disturbances of X fill just one ball."""
    priced = zip(model.rule.effects, model.rule.unit_prices(), strict=True)
    reaches = [(effect, effect.priced(price)[0]) for effect, price in priced]
    moving = [pair for pair in reaches if not norm_ops.free(pair[1], model.n_features).all()]
    if len({e.norm for e, _ in moving}) != 1 or any(e.differs_by_row for e, _ in moving):
        return L2(), None
    return moving[0][0].norm, add_up([reach for _, reach in moving], model.n_features)


def _allows(reach: Norm, steps: Array) -> bool:
    return not steps.any() or bool(norm_ops.value(reach.dual(), steps) <= 1 + MEMBERSHIP)


def _slack(norm: Norm, correlations: Array, chosen: Array) -> Array:
    """How far each chosen entry of |Xᵀu| can grow, alone, before it leaves the dual ball."""
    if (weights := norm_ops.l1_weights(norm, len(correlations))) is not None:
        return (weights - correlations)[chosen].clip(0)
    level = max(norm_ops.dual_value(norm, correlations), 1) * (1 + _DUAL_NOISE)

    def slack(at: int) -> float:
        axis = np.eye(1, len(correlations), at)[0]
        most = norm_ops.value(norm, axis)  # No entry of a vector in the dual ball exceeds this.
        if most in (0, np.inf):
            return most
        step = most * axis
        return most * brentq(
            lambda t: norm_ops.dual_value(norm, correlations + t * step) - level, 0, 2, xtol=1e-9
        )

    return np.array([slack(at) for at in chosen])
