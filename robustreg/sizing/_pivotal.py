"""A strength for a penalty that does not depend on the level of the noise."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustreg._data.data import Layout, make_layout, read_weights
from robustreg._data.design import Design, design_of
from robustreg._data.span import Span
from robustreg._data.tables import Table, read_table
from robustreg._support.arguments import flag, instance, number, probability, whole_number
from robustreg._support.random import batches, generator
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.losses import Quantile, loss_ops
from robustreg.norms import Norm, norm_ops


def pivotal_strength(
    X: Any,
    loss: Norm | Quantile,
    penalty: Norm,
    *,
    risk: float = 0.1,
    factor: float = 1.1,
    fit_intercept: bool = True,
    draws: int = 1000,
    seed: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """`factor` times the 1 − `risk` quantile of R*(Xᵀu), with u the loss's gradient at the truth.

    Under `Quantile(tau)`, u is (τ − 1[U ≤ τ])/n for uniform U, whatever the noise (Sivakumar and
    Banerjee, Theorem 4.1). Under `L2()` it is g/‖g‖₂ for Gaussian g, whatever the noise's scale.
    So u can be simulated without y. With `factor=1`, a response of pure noise gets a nonzero
    coefficient with a probability of about `risk`.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (n, m)
        The features, as for `Problem`.
    loss : Quantile or Norm
        `Quantile(tau)`, or a multiple of `L2()` or `L1()`.
    penalty : Norm
        The norm R that the result is to multiply. What it leaves free is projected out of X.
    risk : float, default 0.1
        The probability that R*(Xᵀu) exceeds the quantile.
    factor : float, default 1.1
        A margin. The default suits the theory; 0.5 finds a sparse signal in fewer samples.
    fit_intercept : bool, default True
        As for `Problem`.
    draws : int, default 1000
        The size of the simulation.
    seed : optional
        Anything that `numpy.random.default_rng` takes.
    sample_weight : array_like of shape (n,), optional
        A row of weight 3 counts as three rows with independent noise.

    Returns
    -------
    float
        The number to multiply `penalty` by.

    References
    ----------
    Sivakumar and Banerjee (2017). High-dimensional structured quantile regression. International
    Conference on Machine Learning.

    Belloni and Chernozhukov (2011). ℓ1-penalized quantile regression in high-dimensional sparse
    models. Annals of Statistics 39, 82–130.

    Belloni, Chernozhukov and Wang (2011). Square-root lasso: pivotal recovery of sparse signals
    via conic programming. Biometrika 98, 791–806.

    Examples
    --------
    >>> import robustreg as rr
    >>> rng = np.random.default_rng(0)
    >>> X, loss = rng.normal(size=(200, 50)), rr.Quantile(0.5)
    >>> y = 3 * X[:, 7] + rng.standard_cauchy(200)
    >>> strength = pivotal_strength(X, loss, rr.L1(), seed=0)
    >>> rr.Problem(X, y, loss=loss, penalty=strength * rr.L1()).solve().support
    array([7])
    """
    who = "pivotal_strength"
    instance(penalty, Norm, f"{who}: penalty", "a norm such as L1()")
    factor, rng = number(factor, f"{who}: factor", above=0), generator(seed, who)
    risk, draws = probability(risk, f"{who}: risk"), whole_number(draws, f"{who}: draws")
    # A new score exceeds the k-th largest of N others with probability k/(N + 1).
    rank = math.floor(risk * (draws + 1))
    if rank < 1:
        raise SpecificationError(
            f"{who}: draws is {draws}, too few to see a risk of {risk:g}. "
            f"Give at least {math.ceil(1 / risk)}."
        )
    table = X if isinstance(X, Table) else read_table(X)
    weights = read_weights(sample_weight, table.rows)
    layout = make_layout(table.columns, table.rows, table.values, weights)
    if (gradients := loss_ops.bind(loss, layout).pivot) is None:
        raise SpecificationError(
            f"{who}: loss is {loss!r}, whose gradient depends on the size or the tails of the "
            "noise. Use Quantile(tau), L2() or L1(), or choose the strength by cross-validation."
        )
    norm = norm_ops.bind(penalty, layout.features)
    free = norm_ops.free(norm, layout.features.size)
    if free.all():
        raise SpecificationError(
            f"{who}: penalty is {penalty!r}, which leaves every feature free, so no strength has "
            "any effect. Penalize some feature."
        )
    centered = flag(fit_intercept, f"{who}: fit_intercept")
    design = design_of(layout.X, layout.weights, centered)
    project, dual_norms = _projection(design, norm, layout, centered), []
    for size in batches(draws, max(design.shape)):
        u = gradients(rng, size, layout, project)
        scores = design.transposed_dot(u)
        dual_norms += [norm_ops.dual_value(norm, score) for score in np.where(free, 0, scores)]
    return float(factor * np.sort(dual_norms)[-rank])


def _projection(design: Design, norm: Norm, layout: Layout, centered: bool) -> loss_ops.Projection:
    """A function that takes, out of each row of its argument, all that is fitted at no cost."""
    free = np.flatnonzero(norm_ops.free(norm, design.shape[1]))
    chosen = free[design.spread[free] > 0]
    if (flat := norm_ops.visible_flat(norm, design).images).size:
        images = np.c_[design.columns(chosen).toarray(), flat]
        design = design_of(images, layout.weights, centered=False)
        chosen = np.arange(images.shape[1])
    span = Span(design, chosen, layout.weights) if chosen.size else None
    if centered + (span.whitening.shape[1] if span else 0) >= layout.n_rows:
        raise SpecificationError(
            f"pivotal_strength: X has n_samples = {layout.n_rows}, and the intercept and the free "
            "features fit them all exactly. Give more rows, or penalize more features."
        )

    def project(u: Array) -> Array:
        if centered:
            u = u - np.outer(u.sum(axis=1), layout.shares)
        return u if span is None else np.array([span.corrected(row) for row in u])

    return project
