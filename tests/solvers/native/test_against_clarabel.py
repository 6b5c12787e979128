"""The native solver and Clarabel share no iteration, so where they agree both are right."""

import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustreg as rr
from benchmarks.random_problems import LOSSES, PENALTIES, random_problem
from benchmarks.stress import is_beaten

SMALL = [(8, 3), (20, 50), (30, 30), (60, 12), (15, 160)]


@pytest.mark.parametrize("structure", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_no_optimal_answer_is_beaten_and_one_is_found(loss, structure, seed):
    problem, _ = random_problem(seed, loss, structure, SMALL)
    with warnings.catch_warnings(action="ignore", category=rr.ConvergenceWarning):
        native, conic = problem.solve("native"), problem.solve("clarabel")
    # An exact fit by huge, cancelling coefficients leaves more rounding than the gap allows.
    rounding = 1e-14 * problem.loss(abs(problem.X) @ abs(native.coef))
    assert "optimal" in (native.status, conic.status) or native.objective < rounding
    for one, other in [(native, conic), (conic, native)]:
        if one.status == "optimal":
            assert not is_beaten(problem, one, other)


@pytest.mark.parametrize("structure", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_native_solver_certifies_every_pair_by_itself(loss, structure):
    problem, _ = random_problem(1, loss, structure, [(40, 130)])
    solution = problem.solve("native")
    assert (solution.solver, solution.status) == ("native", "optimal")
    assert solution.gap <= 1e-8


@pytest.mark.parametrize("seed", [200363, 200532, 200602, 201059, 200915, 300296, 300760])
def test_tall_or_collinear_data_that_is_fitted_all_but_exactly(seed):
    assert random_problem(seed)[0].solve("native").status == "optimal"


@pytest.mark.parametrize("seed", [100219, 100310, 2062, 2398])
def test_newton_takes_over_where_gradient_steps_slow_down_or_stand_still(seed):
    assert random_problem(seed)[0].solve("native").status == "optimal"
