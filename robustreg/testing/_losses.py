"""The contract of a loss, with conic solves and enumeration as the references."""

from __future__ import annotations

import itertools
from dataclasses import replace

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._data.data import Data
from robustreg._support.arguments import instance, whole_number
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.losses import Loss, loss_ops
from robustreg.norms import L1
from robustreg.problem import Problem
from robustreg.sets import RowWise
from robustreg.testing._expect import Expect, patterns

_N_ROWS = 6
_LABELS = np.resize([1.0, -1.0], _N_ROWS)


def check_loss(loss: Loss, *, seed: int = 0) -> None:
    """Raise `AssertionError` unless `loss` is a loss whose methods agree with its CVXPY form.

    This tests that the form is elementwise, convex, finite and never negative. At random points it
    then tests the value, the weights, the slopes, the conjugate that certificates rest on, the
    worst value over a box, and that a small fit is certified.

    Parameters
    ----------
    loss : Loss
        The loss to test.
    seed : int, default 0
        Chooses the points.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import robustreg as rr
    >>> rr.testing.check_loss(rr.CustomLoss(lambda r: cp.huber(r, 0.7)))
    """
    instance(loss, Loss, "check_loss: loss", "a loss such as Quantile(0.5)")
    rng = np.random.default_rng(whole_number(seed, "check_loss: seed", at_least=0))
    layout = Data.read(np.ones((_N_ROWS, 1)), _LABELS).layout
    try:
        bound = loss_ops.bind(loss, replace(layout, labels=_LABELS))
    except SpecificationError as refusal:
        raise AssertionError(f"{loss!r} is not a usable loss. {refusal}") from refusal
    size = bound.residual_size(1.0)
    for r, other in zip(patterns(_N_ROWS, rng), patterns(_N_ROWS, rng), strict=True):
        _check_value(loss, bound, size * r)
        _check_duality(loss, bound, size * r, size * other)
    _check_fit(loss, rng, size)


def _arguments(loss: Loss, r: Array) -> Array:
    """What the loss is called with, for the residuals r."""
    return 1 - _LABELS * r if loss.margin else r


def _check_value(loss: Loss, bound: loss_ops.BoundLoss, r: Array) -> None:
    given, x = _arguments(loss, r), cp.Variable(_N_ROWS)
    expect, counts = Expect(loss, {"r": given}, 1.0), np.resize([2, 0, 1], _N_ROWS)
    form, constraints = bound.form(x)
    problem = cp.Problem(cp.Minimize(form), [x == r, *constraints])
    expect.that(conic.run(problem, cp.CLARABEL) in conic.SOLVED, "that its form can be solved")
    expect.equal(loss(given), conic.optimum(problem), "loss(r) = the mean of its CVXPY form")
    expect.equal(loss(given, counts), loss(given.repeat(counts)), "weights = repeated rows")


def _check_duality(loss: Loss, bound: loss_ops.BoundLoss, r: Array, other: Array) -> None:
    expect = Expect(loss, {"r": _arguments(loss, r), "s": _arguments(loss, other)}, 1.0)
    u, value = bound.subgradient(r), bound.value(r)
    expect.at_most(value + u @ (other - r), bound.value(other), "loss(r) + uᵀ(s − r) ≤ loss(s)")
    expect.equal(bound.conjugate(u), u @ r - value, "loss*(u) = uᵀr − loss(r) for its slopes u")


def _check_fit(loss: Loss, rng: np.random.Generator, size: float) -> None:
    X = rng.standard_normal((_N_ROWS, 2))
    y = _LABELS if loss.margin else size * rng.standard_normal(_N_ROWS)
    coef, expect = size * np.array([1.0, 0.0]), Expect(loss, {"X": X, "y": y}, 1.0)
    problem = Problem(X, y, loss=loss, uncertainty=RowWise(0.1), penalty=0.01 / size * L1())
    corners = 0.1 * size * np.array(list(itertools.product([-1, 1], repeat=_N_ROWS)))
    worst = max(loss(_arguments(loss, y - X @ coef + corner)) for corner in corners)
    expect.equal(problem.worst_case(coef, 0.0).loss, worst, "the worst case = the worst corner")
    expect.that(problem.solve(tol=1e-6).status == "optimal", "that a fit can be certified")
