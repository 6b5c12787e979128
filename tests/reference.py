"""Norms and sets written out from their definitions, sharing no code with the library."""

import itertools

import cvxpy as cp
import numpy as np

import robustreg as rr

M = 4
"""The number of features of everything in the two catalogues."""


def least(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)


def data(n, m=M, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, m))
    return X, X[:, 0] - 2 * X[:, 1 % m] + 3 + 0.5 * rng.normal(size=n)


def plain(function):
    """The ball of a function that CVXPY can write directly."""
    return lambda x, t: [function(x) <= t]


def largest_of(rows):
    """The ball of x ↦ max rows·|x|."""
    return lambda x, t: [np.array(rows, float) @ cp.abs(x) <= t]


def hull(supports, weights=None):
    """The ball whose atoms are the unit vectors on each support, over that support's weight."""

    def ball(x, t):
        parts = [cp.Variable(len(support)) for support in supports]
        placed = [np.eye(M)[:, list(s)] @ part for s, part in zip(supports, parts, strict=True)]
        lengths = cp.hstack([cp.norm2(part) for part in parts])
        return [x == sum(placed), np.full(len(parts), weights or 1) @ lengths <= t]

    return ball


def spanned(atoms):
    def ball(x, t):
        amounts = cp.Variable((2, len(atoms)), nonneg=True)
        return [x == (amounts[0] - amounts[1]) @ atoms, cp.sum(amounts) <= t]

    return ball


def added(*balls):
    def ball(x, t):
        parts = cp.Variable(len(balls))
        each = [c for at, inner in enumerate(balls) for c in inner(x, parts[at])]
        return [*each, cp.sum(parts) <= t]

    return ball


def ranked(shares, weights=1):
    return largest_of(np.array(list(set(itertools.permutations(shares)))) * weights)


W = np.array([0.5, 2.0, 1.0, 3.0])
GAPPED = np.array([0.5, 0.0, 1.0, 3.0])
MATRIX = np.array([[2, 1, 0, 0], [1, 2, 1, 0], [0, 1, 2, -1], [0, 0, -1, 3.0]])
ATOMS = np.r_[np.eye(M), [[1, 1, 0, 0], [0, 1, -1, 1]]]
PAIRS = list(itertools.combinations(range(M), 2))
STEPS = np.diff(np.eye(M), axis=0)
CYCLE = np.roll(np.eye(M), 1, axis=1) - np.eye(M)
CHAIN = [[0, 1], [1, 2], [2, 3]]


def fused(x):
    return cp.norm1(x) + cp.norm1(cp.diff(x))


def variation(x):
    return cp.norm1(cp.diff(x))


def split(x):
    part = cp.Variable(x.size)
    return cp.norm1(x - part) + 1.5 * cp.norm2(part), [cp.abs(part) <= cp.Variable()]


def split_ball(x, t):
    part = cp.Variable(M)
    return [cp.norm1(x - part) + 1.5 * cp.norm2(part) <= t]


def _halves(x):
    return cp.norm2(x[:2]) + cp.norm2(x[2:])


NORMS = {
    "l1": (rr.L1(), plain(cp.norm1)),
    "weighted l1": (rr.L1(W), largest_of([W])),
    "l1 with a free feature": (rr.L1(GAPPED), largest_of([GAPPED])),
    "l2": (rr.L2(), plain(cp.norm2)),
    "linf": (rr.Linf(), largest_of(np.eye(M))),
    "l1.5": (rr.Lp(1.5), plain(lambda x: cp.pnorm(x, 1.5))),
    "l4": (rr.Lp(4), plain(lambda x: cp.pnorm(x, 4))),
    "groups": (rr.GroupL2(["a", "a", "b", "b"]), plain(_halves)),
    "groups with a free feature": (
        rr.GroupL2([[3, 0], [2]], "sqrt_size"),
        plain(lambda x: 2**0.5 * cp.norm2(x[[0, 3]]) + cp.abs(x[2])),
    ),
    "latent groups": (rr.LatentGroupL2(CHAIN, [1, 2, 1.5]), hull(CHAIN, [1, 2, 1.5])),
    "latent groups, one free": (rr.LatentGroupL2(CHAIN, [0, 2, 3]), hull(CHAIN, [0, 2, 3])),
    "k-support": (rr.KSupport(2), hull(PAIRS)),
    "k-support past m": (rr.KSupport(9), plain(cp.norm2)),
    "owl": (rr.OWL([3, 2, 2, 0]), ranked([3, 2, 2, 0])),
    "top 2": (rr.TopK(2), ranked([1, 1, 0, 0])),
    "top 2.5, weighted": (rr.TopK(2.5, W), ranked([1, 1, 0.5, 0], W)),
    "top 0.5, with a free feature": (rr.TopK(0.5, GAPPED), ranked([0.5, 0, 0, 0], GAPPED)),
    "top past m": (rr.TopK(7), plain(cp.norm1)),
    "mahalanobis": (
        rr.Mahalanobis(MATRIX),
        plain(lambda x: cp.norm2(np.linalg.cholesky(MATRIX).T @ x)),
    ),
    "atomic": (rr.Atomic(ATOMS), spanned(ATOMS)),
    "fused": (rr.CustomNorm(fused), plain(fused)),
    "total variation": (rr.CustomNorm(variation), plain(variation)),
    "custom with variables": (rr.CustomNorm(split, absolute=True), split_ball),
    "multiple": (2.5 * rr.KSupport(2), lambda x, t: hull(PAIRS)(x, t / 2.5)),
    "elastic": (rr.L1(W) + 0.5 * rr.L2(), added(largest_of([W]), plain(lambda x: cp.norm2(x) / 2))),
    "sparse groups": (
        rr.L1(GAPPED) + rr.GroupL2([0, 0, 1, 1]) + rr.L2(),
        added(largest_of([GAPPED]), plain(_halves), plain(cp.norm2)),
    ),
    "sum with no closed form": (rr.Linf() + rr.KSupport(2), added(plain(cp.norm_inf), hull(PAIRS))),
    "on": (
        rr.OWL([2, 1]).on([3, 1]),
        largest_of([[0, 2, 0, 1], [0, 1, 0, 2]]),
    ),
    "sum of parts": (
        rr.L2().on([0, 1]) + rr.L1([1, 2]).on([3, 2]),
        plain(lambda x: cp.norm2(x[:2]) + 2 * cp.abs(x[2]) + cp.abs(x[3])),
    ),
    "l1 of differences": (rr.L1().of(STEPS), plain(variation)),
    "l1 of a cycle": (rr.L1(W).of(CYCLE), plain(lambda x: W @ cp.abs(CYCLE @ x))),
    "l2 of dependent rows": (rr.L2().of(CYCLE), plain(lambda x: cp.norm2(CYCLE @ x))),
    "sparse fused": (rr.L1() + rr.L1().of(STEPS), plain(fused)),
    "l1 beside an ellipsoid": (
        rr.L1(GAPPED) + rr.L2().of(MATRIX[:2]),
        added(largest_of([GAPPED]), plain(lambda x: cp.norm2(MATRIX[:2] @ x))),
    ),
    "groups beside a weighted l2": (
        rr.GroupL2([0, 0, 1, 1]) + rr.L2().of(np.diag(GAPPED)),
        added(plain(_halves), plain(lambda x: cp.norm2(cp.multiply(GAPPED, x)))),
    ),
    "dual of weighted l1": (rr.L1(W).dual(), largest_of(np.diag(1 / W))),
    "dual of k-support": (
        rr.KSupport(2).dual(),
        lambda x, t: [cp.norm2(x[list(pair)]) <= t for pair in PAIRS],
    ),
    "dual of atomic": (rr.Atomic(ATOMS).dual(), plain(lambda x: cp.norm_inf(ATOMS @ x))),
}
"""Each norm, with a function that gives the constraints R(x) ≤ t."""


def norm_value(ball, x):
    t = cp.Variable()
    return least(t, ball(cp.Constant(x), t))


T = np.array([[1.0, 1, 0, 0], [0, 1, 1, 1], [1, 0, 0, 2], [-1, 0, 1, 0]])
S = np.array([0.6, 0.9, 1.0, 0.1])
C = W / 4


def entropic(z):
    return [cp.sum(cp.exp(z)) <= 6]


def cubic(z):
    return [cp.pnorm(z, 3, approx=False) <= 1, z[0] <= 0.2]


def _budget(z):
    return [z <= C, cp.sum(z / C) <= 1.5]


def _in_polytope(z):
    above = cp.Variable(M)
    return [z <= above, T @ above <= S]


COLUMN_SETS = {
    "feature-wise": (lambda **kw: rr.FeatureWise(C, **kw), lambda z: [z <= C]),
    "an exact feature": (lambda **kw: rr.FeatureWise(GAPPED, **kw), lambda z: [z <= GAPPED]),
    "frobenius": (lambda **kw: rr.NormCoupled(rr.L2(), 0.7, **kw), lambda z: [cp.norm2(z) <= 0.7]),
    "coupled by groups": (
        lambda **kw: rr.NormCoupled(rr.GroupL2([0, 0, 1, 1]), 0.7, **kw),
        lambda z: [_halves(z) <= 0.7],
    ),
    "polytope": (lambda **kw: rr.Polytope(T, S, **kw), _in_polytope),
    "cardinality": (lambda **kw: rr.Cardinality(1.5, C, **kw), _budget),
    "exponential cone": (lambda **kw: rr.ConvexCoupled(entropic, **kw), entropic),
    "power cone": (
        lambda **kw: rr.ConvexCoupled(cubic, **kw),
        lambda z: [cp.pnorm(z, 3) <= 1, z[0] <= 0.2],
    ),
    "multiple": (lambda **kw: 0.5 * rr.Polytope(T, S, **kw), lambda z: _in_polytope(2 * z)),
    "intersection": (
        lambda **kw: rr.FeatureWise(C, **kw) & rr.NormCoupled(rr.L2(), 0.7, **kw),
        lambda z: [z <= C, cp.norm2(z) <= 0.7],
    ),
}
"""How to make each column set, with the constraints on its columns' sizes."""


def reach(allowed, coef):
    z = cp.Variable(M, nonneg=True)
    return -least(-np.abs(coef) @ z, allowed(z))


def sign_patterns(n):
    return np.array(list(itertools.product([-1.0, 1.0], repeat=n)))


def conjugate(q):
    return {1: np.inf, np.inf: 1}.get(q) or q / (q - 1)
