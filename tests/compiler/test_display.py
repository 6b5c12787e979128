import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import robustreg as rr
from tests.display.reading import AWKWARD, Reading, assert_stays_text

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(16, 3)), columns=["a", "b", "c"])
y = X.sum(axis=1) + rng.normal(size=16)


def row(shown, name):
    line = next(line for line in repr(shown).splitlines() if line.startswith(name + "  "))
    return [float(cell) for cell in line.split()[1:]]


def test_a_problem_shows_its_min_max_form_above_its_counterpart():
    noise = rr.FeatureWise({"a": 0.5, ...: 1}, per_sample=True)
    assert repr(rr.Problem(X, y, uncertainty=noise)).splitlines()[:7] == [
        "Problem on 16 rows and 3 columns",
        "    min  max{‖r − Δ coef‖₂ : ‖δⱼ‖₂/√n ≤ cⱼ}",
        "is exactly equivalent to",
        "    min  ‖r‖₂ + √n·Σ cⱼ|coefⱼ|",
        "    r = y − X coef − intercept",
        "    c = {'a': 0.5, ...: 1}",
        "    n = 16",
    ]


@pytest.mark.parametrize(
    ("noise", "sizes"),
    [
        (rr.FeatureWise([0.5, 1, 1], per_sample=True), [2, 0.5]),
        (rr.FeatureWise(2), [2, 0.5]),
        (rr.Cardinality(0.5, 4), [2, 0.5]),
        (rr.Polytope([[2, 1, 1]], [4]), [2, 0.5]),
        (rr.FeatureWise(4, norm=2 * rr.L2()), [2, 0.5]),
        (rr.FeatureWise(0.5, norm=rr.L1(), per_sample=True), [8, 0.5]),
        (rr.EntryWise(0.25), [0.25]),
    ],
)
def test_sizes_show_in_total_and_per_sample(noise, sizes):
    assert row(rr.Problem(X, y, uncertainty=noise), "a") == pytest.approx(sizes)


def test_weights_count_as_rows():
    problem = rr.Problem(X, y, uncertainty=rr.FeatureWise(8), sample_weight=np.full(16, 4))
    assert row(problem, "a") == [8, 1] and "n = 64" in repr(problem)


def test_bounds_constraints_and_errors_in_y_show():
    problem = rr.Problem(
        X,
        y,
        uncertainty=rr.ResponseNoise(2),
        bounds=(-1, {"a": 3, ...: None}),
        constraints=lambda coef: [coef[0] <= 7],
    )
    assert row(problem, "a") == [-1, 3] and row(problem, "b") == [-1, np.inf]
    assert "coef[0] <= 7" in repr(problem) and "2 in total, 0.5 per sample" in repr(problem)


class Unstated(rr.UncertaintySet):
    def definition(self, delta, X):
        return [cp.sigma_max(delta) <= 1]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"loss": rr.Lp(3), "uncertainty": rr.FeatureWise(1)}, "no exact counterpart"),
        ({"uncertainty": Unstated()}, "does not state its balls"),
        ({"uncertainty": rr.Polytope([[1, 1, 1]], [-1])}, "empty"),
    ],
)
def test_a_problem_that_does_not_compile_still_shows_and_says_why(arguments, reason):
    text = Reading(rr.Problem(X, y, **arguments)._repr_html_()).text
    assert r"\max" in text and reason in text and "equivalent to" not in text


def test_a_bound_is_labelled_wherever_it_shows():
    problem = rr.Problem(X, y, loss=rr.Lp(3), uncertainty=rr.FeatureWise(1), allow_bound=True)
    counterpart = problem.compile()
    for shown in (problem, counterpart, counterpart.steps[-1], problem.solve()):
        for text in (repr(shown), shown._repr_html_()):
            assert "upper bound" in text.lower() and "exactly equivalent" not in text
    assert "upper bound" in counterpart.latex()


def test_the_derivation_follows_the_data_where_the_data_changes_the_rule():
    # Weights below 1 widen the ℓ4 bound over an ℓ2 ball, by (1/16)^(1/4 − 1/2) = 2.
    problem = rr.Problem(
        X,
        y,
        loss=rr.Lp(4),
        uncertainty=rr.FeatureWise(1),
        sample_weight=np.full(16, 1 / 16),
        allow_bound=True,
    )
    assert "min  ‖r‖_4 + 2·‖coef‖₁" in repr(problem.compile())


def test_names_stay_text():
    frame = X.set_axis(AWKWARD, axis=1)
    noise = rr.FeatureWise(dict.fromkeys(AWKWARD, 0.1))
    problem = rr.Problem(frame, y, uncertainty=noise, penalty=rr.L2().on(AWKWARD[:2]))
    solution = problem.solve()
    for shown in (problem, solution, solution.summary(), solution.worst_case()):
        assert_stays_text(shown._repr_html_(), AWKWARD)
    for shown in (noise, problem.penalty, problem.compile(), problem.compile().steps[0]):
        assert_stays_text(shown._repr_html_(), AWKWARD[:2])


def test_a_wide_problem_shows_briefly():
    wide = sp.random_array((20, 50_000), density=1e-3, random_state=0)
    problem = rr.Problem(wide, np.arange(20), uncertainty=rr.FeatureWise(np.arange(50_000)))
    assert len(repr(problem).splitlines()) < 50 and len(problem._repr_html_()) < 8000
