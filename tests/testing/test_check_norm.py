import cvxpy as cp
import numpy as np
import pytest

import robustreg as rr
from robustreg.testing import check_norm

ATOMS = np.random.default_rng(0).standard_normal((6, 4))


class Fused(rr.Norm):
    def to_cvxpy(self, x):
        return cp.norm1(x) + 2 * cp.norm1(cp.diff(x)), []


class Unpaired(rr.Norm):
    def to_cvxpy(self, x):
        return cp.norm1(x) + cp.norm_inf(x)


NORMS = [
    rr.L1(),
    rr.L1([1e-4, 0, 3, 1e4]),
    rr.L2(),
    rr.Linf(),
    rr.Lp(1.3),
    rr.GroupL2([[0, 2], [1]], [1, 2]),
    rr.LatentGroupL2([[0, 1, 2], [2, 3]]),
    rr.KSupport(2),
    rr.OWL([3, 2, 2, 0]),
    rr.TopK(1.5, [1, 2, 0, 4]),
    rr.Mahalanobis(ATOMS.T @ ATOMS),
    rr.Atomic(ATOMS),
    rr.Atomic(ATOMS[:2]),
    rr.CustomNorm(lambda x: cp.norm1(cp.diff(x))),
    Fused(),
    Unpaired(),
    1e6 * rr.KSupport(3),
    rr.L1() + 0.5 * rr.L2(),
    rr.Lp(3).on([3, 0]),
    rr.OWL([3, 2, 1, 1]).dual(),
    (rr.L2().on([0, 1]) + rr.Linf().on([1, 2])).dual(),
]


@pytest.mark.parametrize("norm", NORMS, ids=lambda norm: repr(norm)[:30])
def test_built_in_norms_and_their_algebra_keep_the_contract(norm):
    check_norm(norm, 4)


class WrongValue(Fused):
    def __call__(self, x):
        return 1.001 * super().__call__(x)


class WrongDual(Fused):
    def dual(self):
        return rr.Linf()


class ShortAtom(Fused):
    def atom(self, g):
        return 0.999 * super().atom(g)


class LongAtom(Fused):
    def atom(self, g):
        return 1.001 * super().atom(g)


class WrongProx(Fused):
    def prox(self, v, step=1.0):
        return rr.L1().prox(v, step)


@pytest.mark.parametrize(
    "norm, message",
    [
        (WrongValue(), "least value of its CVXPY form"),
        (WrongDual(), r"R\*\(g\) = max"),
        (ShortAtom(), r"gᵀatom\(g\)"),
        (LongAtom(), r"R\(atom\(g\)\) ≤ 1"),
        (WrongProx(), "prox"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_method_that_disagrees_with_the_form_is_named(norm, message):
    with pytest.raises(AssertionError, match=message):
        check_norm(norm, 4)


@pytest.mark.parametrize(
    "norm",
    [
        rr.CustomNorm(cp.sum_squares),
        rr.CustomNorm(lambda x: cp.sum(cp.pos(x))),
        rr.CustomNorm(lambda x: cp.norm1(x) + cp.abs(x[1] - x[3]), absolute=True),
    ],
    ids=["not homogeneous", "not symmetric", "not absolute"],
)
def test_a_function_that_is_not_what_it_declares_fails(norm):
    with pytest.raises((AssertionError, rr.SpecificationError), match=r"R\("):
        check_norm(norm, 4)


def test_bad_arguments_are_named():
    with pytest.raises(rr.SpecificationError, match="n_features is 0"):
        check_norm(rr.L1(), 0)
    with pytest.raises(rr.SpecificationError, match="Call it"):
        check_norm(rr.L1, 3)
