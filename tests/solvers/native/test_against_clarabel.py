"""The native solver and Clarabel share no iteration, so where they agree both are right."""

import warnings

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import robustreg as rr
from benchmarks.random_problems import LOSSES, MORE_LOSSES, PENALTIES, random_problem
from benchmarks.stress import is_beaten

SMALL = [(8, 3), (20, 50), (30, 30), (60, 12), (15, 160)]


def solved(problem, solver):
    try:
        with warnings.catch_warnings(action="ignore", category=rr.ConvergenceWarning):
            return problem.solve(solver)
    except rr.SpecificationError as error:
        assume("no minimizer" not in str(error))  # Separable classes under the logistic loss.
        raise


@pytest.mark.parametrize("structure", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES + MORE_LOSSES)
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_the_native_answer_is_certified_and_clarabel_does_not_beat_it(loss, structure, seed):
    problem, _ = random_problem(seed, loss, structure, SMALL)
    native, conic = solved(problem, "native"), solved(problem, "clarabel")
    # An exact fit by huge, cancelling coefficients leaves more rounding than the gap allows.
    rounding = 1e-14 * (abs(problem.X) @ abs(native.coef)).sum()
    assert native.solver == "native"
    assert native.status == "optimal" or native.objective < rounding
    assert not is_beaten(problem, native, conic.objective)
    assert not is_beaten(problem, conic, native.objective)
