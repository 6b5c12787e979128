"""A safe screening rule: features nearly orthogonal to y and the kept columns get zero."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from robustreg._data.axis import feature_list
from robustreg._render.cards import Card, Displayed, feature_label
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.problem import Problem, model_of
from robustreg.theory._forms import DENSE_COPY, lasso_radii

_STRICT = 1e-9
"""The theorem needs a strict inequality. One that holds by less than this may be rounding."""

_BLOCK = 64
"""Basis vectors are taken this many at a time, so that a wide X needs little memory."""


@dataclass(frozen=True, eq=False, repr=False)
class Screening(Displayed):
    """The features that are zero in every solution, and the proof.

    Attributes
    ----------
    zero, kept : ndarray of int
        The positions of the features that are proved zero, and of the others.
    projections, radii : ndarray of shape (n_features,)
        For each feature, the length of its projection onto the span of y and the kept columns,
        and its radius. The first is below the second for all of `zero`.
    feature_names : tuple or None
        The names of X's columns, or None.
    """

    zero: Array
    kept: Array
    projections: Array
    radii: Array
    feature_names: tuple[Hashable, ...] | None

    def _card(self) -> Card:
        rows = [
            (feature_label(self.feature_names, at), self.projections[at], self.radii[at])
            for at in self.zero
        ]
        facts = {"proved zero": len(self.zero), "not decided": len(self.kept)}
        return Card("Near-orthogonality test", facts, ("feature", "projection", "radius"), rows)


def provably_zero(problem: Problem, keep: Iterable[Hashable] | None = None) -> Screening:
    """Find, without solving, features that every solution leaves out.

    If each column outside a set I has a projection onto span(y, the columns in I) that is shorter
    than its radius, all of them get zero (Xu, Caramanis and Mannor, Theorem 6). Columns that fail
    join I until none does. Projections only grow with I, so that gives the least I that passes.

    Parameters
    ----------
    problem : Problem
        One with the ℓ2 loss, and a `FeatureWise` set or an `L1` penalty.
    keep : iterable of hashable, optional
        Names or positions to put in I from the start.

    Returns
    -------
    Screening
        The features that are proved zero. The test is sufficient, not necessary.

    References
    ----------
    Xu, Caramanis and Mannor, "Robust Regression and Lasso", Theorem 6.

    Examples
    --------
    >>> import robustreg as rr
    >>> X, y = [[1, 0.1], [1, 0], [0, 1]], [2, 1, 0]
    >>> problem = rr.Problem(X, y, uncertainty=rr.FeatureWise(0.2), fit_intercept=False)
    >>> provably_zero(problem).zero
    array([1])
    """
    radii, model = lasso_radii(problem, "provably_zero"), model_of(problem)
    kept = radii == 0
    if keep is not None:
        label = "provably_zero: keep"
        kept[list(model.layout.features.positions(feature_list(keep, label), label))] = True
    while True:
        projections = _projections(model, np.flatnonzero(kept))
        failing = ~kept & (projections >= (1 - _STRICT) * radii)
        if not failing.any():
            parts = np.flatnonzero(~kept), np.flatnonzero(kept), projections, radii
            return Screening(*parts, problem.feature_names)
        kept |= failing


def _projections(model: Model, kept: Array) -> Array:
    """The length of each column's projection. With an intercept, all is centred already."""
    design, layout = model.design, model.layout
    if len(kept) == model.n_features:
        return design.spread * np.sqrt(layout.n_samples)
    DENSE_COPY.check(layout.n_rows * len(kept), "provably_zero")
    roots = np.sqrt(layout.counts)[:, None]
    spanning = roots * np.c_[design.columns(kept).toarray(), model.y]
    lengths = np.linalg.norm(spanning, axis=0)
    basis = roots * orth(spanning / np.where(lengths > 0, lengths, 1))
    squares = np.zeros(model.n_features)
    for block in np.split(basis.T, range(_BLOCK, basis.shape[1], _BLOCK)):
        products = design.transposed_dot(block)
        squares += (products**2).sum(axis=0)
    return np.sqrt(squares)
