"""The contract of a norm, with plain conic solves over its CVXPY form as the reference."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._data.axis import Axis
from robustreg._support.arguments import instance, whole_number
from robustreg._support.matrices import dense
from robustreg._support.types import Array, Form
from robustreg.norms import Norm, norm_ops
from robustreg.testing._expect import Expect, patterns

_NUDGE = 1e-5
"""The step of a finite difference, relative to the largest entry."""


def check_norm(norm: Norm, n_features: int, *, seed: int = 0) -> None:
    """Raise `AssertionError` unless `norm` is a norm whose methods agree with its CVXPY form.

    At random points this tests the axioms, `is_absolute`, the value, the dual and its CVXPY form,
    `atom` and `prox`. If the norm has them, it tests `prox_jacobian` against finite differences,
    and `restrict`. The norm may be zero or infinite along some directions.

    Parameters
    ----------
    norm : Norm
        The norm to test.
    n_features : int
        The length of the vectors. Each test is a conic solve, so keep it small.
    seed : int, default 0
        Chooses the points.

    Examples
    --------
    >>> import robustreg as rr
    >>> rr.testing.check_norm(rr.KSupport(2) + 0.5 * rr.L1(), 4)
    """
    instance(norm, Norm, "check_norm: norm", "a norm such as L1()")
    size = whole_number(n_features, "check_norm: n_features")
    rng = np.random.default_rng(whole_number(seed, "check_norm: seed", at_least=0))
    bound = norm_ops.bind(norm, Axis(size, None, "the test's vector", "component"))
    units, dual = norm_ops.ball(bound, size).units, norm_ops.bind(bound.dual(), Axis(size))
    anywhere = rng.standard_normal(size)
    _check_form(norm, units * anywhere, "R")
    _check_form(norm.dual(), anywhere / units, "R*")
    for first, second in zip(patterns(size, rng), patterns(size, rng), strict=True):
        x, other = _off_null_space(dual, units * first), _off_null_space(dual, units * second)
        _check_axioms(norm, x, other)
        _check_form(norm, x, "R")
        _check_dual(norm, _off_null_space(bound, second / units), units)
        _check_prox(norm, units * first, rng.uniform(0.1, 0.6))
    # Steps from short to long reach the pieces of the prox on which few or most entries vanish.
    for strength in (0.03, 0.3, 1.0, 3.0):
        v = units * rng.standard_normal(size)
        _check_prox(norm, v, strength)
        if norm_ops.has_jacobian(bound):
            _check_jacobian(norm, v, strength * float(v @ v) / size)
    for count in {1, (size + 1) // 2, size - 1} - {0}:
        _check_restriction(norm, units * anywhere, np.sort(rng.choice(size, count, replace=False)))


def _form(norm: Norm, x: cp.Expression) -> Form:
    return conic.users_form(norm.to_cvxpy, f"{type(norm).__name__}.to_cvxpy", x)


def _off_null_space(norm: Norm, vector: Array) -> Array:
    """The part of `vector` on which the dual of `norm` is finite."""
    return norm_ops.off_flat(norm, np.where(norm_ops.free(norm, len(vector)), 0, vector))


def _check_axioms(norm: Norm, x: Array, other: Array) -> None:
    value, expect = norm(x), Expect(norm, {"x": x, "y": other}, 1.0)
    expect.equal(norm(0 * x), 0, "R(0) = 0")
    expect.at_most(0, value, "0 ≤ R(x)")
    expect.equal(norm(-x), value, "R(−x) = R(x)")
    for factor in (1e-3, 1e3):
        expect.equal(norm(factor * x) / factor, value, f"R(cx)/c = R(x) for c = {factor:g}")
    for y in (other, -other):
        expect.at_most(norm(x + y), value + norm(y), "R(x ± y) ≤ R(x) + R(y)")
    if norm.is_absolute:
        for signs in (np.sign(x), np.where(other < 0, -1, 1)):
            expect.equal(norm(signs * x), value, "is_absolute, as a change of signs changes R(x)")


def _check_form(norm: Norm, x: Array, name: str) -> None:
    factor = cp.Variable()  # On a constant, CVXPY would evaluate the form and not solve it.
    expression, constraints = _form(norm, factor * x)
    expect = Expect(norm, {"x": x}, 1.0)
    claim = f"{name}(x) = the least value of its CVXPY form"
    if (value := norm(x)) < np.inf:
        expect.equal(value, conic.minimum(expression, [*constraints, factor == 1], claim), claim)
    else:  # A solver proves more readily that no multiple of x fits in the unit ball.
        expect.equal(0, -conic.minimum(-factor, [*constraints, expression <= 1], claim), claim)


def _check_dual(norm: Norm, g: Array, units: Array) -> None:
    dual, expect = norm.dual(), Expect(norm, {"g": g}, 1.0)
    a = cp.multiply(units, cp.Variable(len(g)))
    expression, constraints = _form(norm, a)
    reference = -conic.minimum(-g @ a, [expression <= 1, *constraints], f"the dual of {norm!r}")
    expect.equal(dual(g), reference, "R*(g) = max gᵀa over R(a) ≤ 1")
    _check_form(dual, g, "R*")
    atom = norm.atom(g)
    expect.at_most(norm(atom), 1, "R(atom(g)) ≤ 1")
    expect.equal(float(g @ atom), reference, "gᵀatom(g) = R*(g)")
    expect.equal(dual.dual()(atom), norm(atom), "R** = R")


def _check_prox(norm: Norm, v: Array, strength: float) -> None:
    """The objective is strongly convex, so a point that attains its least value is the prox."""
    length = float(np.linalg.norm(v))
    step, z = strength * length**2 / len(v), cp.Variable(len(v))
    expression, constraints = _form(norm, length * z)
    objective = step / length**2 * expression + cp.sum_squares(z - v / length) / 2
    reference = conic.minimum(objective, constraints, f"the prox of {norm!r}")
    found = norm.prox(v, step)
    value = (step * norm(found) + (found - v) @ (found - v) / 2) / length**2
    claim = "the rule that prox(v, step) minimizes step·R(x) + ‖x − v‖²/2"
    Expect(norm, {"v": v, "step": step}, 0.1).equal(value, reference, claim)


def _check_jacobian(norm: Norm, v: Array, step: float) -> None:
    """Along each axis, BBᵀ must match a difference of the prox on one side or on both."""
    B, expect = dense(norm.prox_jacobian(v, step)), Expect(norm, {"v": v, "step": step}, 1.0)
    expect.that(np.ndim(B) == 2 and len(B) == len(v), "the rule that B has a row for each feature")
    B, here, length = np.asarray(B, float), norm.prox(v, step), _NUDGE * np.abs(v).max()
    for nudge, column in zip(length * np.eye(len(v)), B @ B.T, strict=True):
        ahead, behind = norm.prox(v + nudge, step) - here, here - norm.prox(v - nudge, step)
        slopes = np.array([ahead, behind, (ahead + behind) / 2]) / length
        claim = "the rule that BBᵀ is the Jacobian of prox, for B = prox_jacobian(v, step)"
        expect.that(np.abs(slopes - column).max(axis=1).min() <= np.sqrt(_NUDGE), claim)


def _check_restriction(norm: Norm, x: Array, chosen: Array) -> None:
    if type(norm).restrict is Norm.restrict:
        return
    part, padded = norm.restrict(chosen, len(x)), np.bincount(chosen, x[chosen], len(x))
    claim = "restrict(features, n_features)(x[features]) = R(x), for an x that is zero elsewhere"
    Expect(norm, {"x": padded}, 1.0).equal(part(x[chosen]), norm(padded), claim)
    _check_prox(part, x[chosen], 0.3)
    _check_jacobian(part, x[chosen], 0.3 * np.mean(x[chosen] ** 2))
