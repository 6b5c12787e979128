import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import robustreg as rr
from robustreg.display._choice import LOSSES, NORMS, PENALTIES, SETS
from robustreg.solvers._solver import Solver
from tests.display.reading import AWKWARD, Reading, assert_stays_text

rng = np.random.default_rng(2)
X = rng.normal(size=(20, 3))
y = X @ [2, -1, 0.5] + rng.normal(size=20)
PROBLEM = rr.Problem(X, y, uncertainty=rr.FeatureWise(0.5))


def html(panel):
    return "".join(child.value for child in panel.children[2].children)


def choose(panel, **values):
    for name, value in values.items():
        panel.controls[name].value = value


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"loss": rr.Quantile(0.8), "penalty": 0.01 * rr.L1()},
        {"loss": rr.Quantile(0.999)},
        {"uncertainty": None},
        {"uncertainty": rr.FeatureWise(1e-9), "bounds": (0.1, None)},
        {"uncertainty": rr.FeatureWise(1e9)},
    ],
)
def test_the_panel_opens_on_the_problem_as_it_was_given(changes):
    problem = PROBLEM.replace(**changes)
    panel = rr.explore(problem)
    assert panel.problem.loss == problem.loss
    assert panel.solution.objective == pytest.approx(problem.solve().objective)


def test_each_slider_changes_the_problem_and_what_shows():
    panel = rr.explore(PROBLEM)
    choose(panel, set="Cardinality", loss="Quantile")
    for name, value in {"scale": 0.25, "k": 1, "tau": 0.8}.items():
        before = panel.solution.objective
        choose(panel, **{name: value})
        assert panel.solution.objective != pytest.approx(before)
        assert f"{panel.solution.objective:.8g}" in html(panel)
    assert panel.problem.loss == rr.Quantile(0.8)
    assert panel.problem.uncertainty == rr.Cardinality(1, 0.25 * X.std(axis=0), per_sample=True)


@given(*(st.sampled_from(list(table)) for table in (SETS, NORMS, LOSSES, PENALTIES)), st.booleans())
def test_the_code_on_show_gives_the_fit_on_show(noise, norm, loss, penalty, is_sparse):
    problem = PROBLEM.replace(X=sp.csr_array(X) if is_sparse else X, penalty=0.01 * rr.L1())
    panel = rr.explore(problem)
    choose(panel, allow_bound=True, set=noise, norm=norm, loss=loss, penalty=penalty)
    namespace = {"rr": rr, "problem": problem}
    exec(Reading(panel.children[-1].value).text, namespace)
    assert namespace["solution"].objective == pytest.approx(panel.solution.objective)


@pytest.mark.parametrize("units", [1e-6, 1e6])
def test_the_slider_ends_past_the_critical_scale_in_any_units(units):
    panel = rr.explore(rr.Problem(units * X, y))
    choose(panel, set="RowWise")
    assert panel.solution.coef.any()
    slider = panel.controls["scale"]
    slider.value = 10**slider.max
    assert not panel.solution.coef.any() and "critical scale" in html(panel)


@pytest.mark.parametrize("noise", [rr.FeatureWise(1), rr.FeatureWise(1) + rr.ResponseNoise(0.1)])
def test_every_solve_with_the_features_has_the_time_limit(noise, monkeypatch):
    limits, solve = [], Solver.solve

    def recorded(solver, *arguments, **options):
        if solver.model.n_features == 3:
            limits.append(solver.settings.seconds_left)
        return solve(solver, *arguments, **options)

    monkeypatch.setattr(Solver, "solve", recorded)
    # With ties in y, critical_scale() takes a search.
    panel = rr.explore(rr.Problem(X, np.sign(y), loss=rr.L1(), uncertainty=noise), time_limit=5)
    choose(panel, scale=10 ** panel.controls["scale"].max)
    assert not panel.solution.coef.any() and "critical scale" in html(panel)
    assert len(limits) == 2 and max(limits) <= 5


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_weighted_row_counts_as_its_copies(container):
    weights = np.arange(20) % 3
    weighted = rr.explore(rr.Problem(container(X), y, sample_weight=weights))
    repeated = rr.explore(rr.Problem(X.repeat(weights, axis=0), y.repeat(weights)))
    for panel in (weighted, repeated):
        choose(panel, set="FeatureWise")
    assert weighted.solution.objective == pytest.approx(repeated.solution.objective)


def test_a_refusal_shows_in_the_panel_and_allow_bound_lifts_it():
    panel = rr.explore(PROBLEM)
    choose(panel, set="FeatureWise", norm="L1")
    assert panel.solution is None and panel.problem is None
    assert "no exact counterpart" in html(panel) and "objective" not in html(panel)
    choose(panel, allow_bound=True)
    assert not panel.solution.exact and "upper bound" in html(panel)


def test_a_control_that_has_no_effect_is_switched_off():
    def enabled():
        return {name for name in ("norm", "scale", "k", "tau") if not panel.controls[name].disabled}

    panel = rr.explore(PROBLEM)
    assert enabled() == {"scale"}
    choose(panel, set="none")
    assert enabled() == set()
    choose(panel, set="RowWise", loss="Quantile", penalty="KSupport")
    assert enabled() == {"norm", "scale", "k", "tau"}


def test_names_stay_text():
    panel = rr.explore(PROBLEM.replace(X=pd.DataFrame(X, columns=AWKWARD)))
    assert_stays_text(html(panel), AWKWARD)


def test_of_many_features_the_largest_get_a_bar_and_the_rest_are_counted():
    panel = rr.explore(rr.Problem(rng.normal(size=(20, 40)), y, penalty=rr.L2()))
    assert html(panel).count("<svg") == 15 and "25 smaller" in html(panel)
    assert f">x{np.abs(panel.solution.coef).argmax()}<" in html(panel)


def test_only_a_problem_can_be_explored():
    with pytest.raises(rr.SpecificationError, match="explore: problem is FeatureWise"):
        rr.explore(rr.FeatureWise(1))


def test_the_extra_is_not_loaded_until_it_is_needed_and_then_names_itself():
    script = """
import sys
sys.modules.update(ipywidgets=None, matplotlib=None)
import robustreg as rr
problem = rr.Problem([[0], [1], [2]], [1, 2, 4])
rr.compare({"a": problem})._repr_html_()
for use in (lambda: rr.explore(problem), lambda: rr.plots):
    try:
        use()
    except ModuleNotFoundError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.count('pip install ".[notebook]"') == 2
