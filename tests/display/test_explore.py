import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import robustreg as rr
from robustreg.display._choice import CLASSIFICATION, NORMS, PENALTIES, REGRESSION, SETS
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


@given(*(st.sampled_from([*menu]) for menu in (SETS, NORMS, REGRESSION, PENALTIES)), st.booleans())
def test_the_code_on_show_gives_the_fit_on_show(noise, norm, loss, penalty, is_sparse):
    problem = PROBLEM.replace(X=sp.csr_array(X) if is_sparse else X, penalty=0.01 * rr.L1())
    panel = rr.explore(problem)
    choose(panel, allow_bound=True, set=noise, norm=norm, loss=loss, penalty=penalty)
    code = Reading(panel.children[-1].value).text
    if panel.solution is None:
        with pytest.raises(rr.SpecificationError) as refusal:
            run_cell(code, problem=problem)
        assert str(refusal.value) in Reading(html(panel)).text
    else:
        assert run_cell(code, problem=problem)["solution"].objective == panel.solution.objective


@pytest.mark.parametrize("noise", SETS)
def test_every_set_gives_a_classifier_of_named_classes(noise):
    labels = np.where(y + 3 * np.cos(np.arange(20)) > 0, "yes", "no")
    panel = rr.explore(PROBLEM.replace(y=labels, loss=rr.Hinge()))
    assert panel.controls["loss"].options == ("as given", *CLASSIFICATION)
    choose(panel, set=noise)
    assert panel.solution.coef.any() and panel.solution.classes.tolist() == ["no", "yes"]


def test_every_loss_is_on_the_menu_and_has_its_control():
    panel = rr.explore(PROBLEM)
    choose(panel, set="EntryWise", tau=0.975, epsilon=0.4)
    for loss in (rr.Huber(), rr.Expectile(0.975), rr.EpsilonInsensitive(0.4)):
        choose(panel, loss=type(loss).__name__)
        assert panel.problem.loss == loss
    assert "Hinge" not in panel.controls["loss"].options


def test_a_set_with_no_critical_scale_does_not_inherit_the_units_of_another():
    panel = rr.explore(rr.Problem(1e6 * X, y))
    choose(panel, set="RowWise")
    choose(panel, set="Offset")
    assert 0.1 < panel.controls["scale"].value < 3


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


def run_cell(source, **variables):
    notebook = {"rr": rr, **variables}
    exec(source, notebook)
    return notebook


@pytest.mark.parametrize("name", ["rows", "chosen", "spread", "w", "solution"])
def test_the_code_names_the_problem_that_was_given_and_can_run_twice(name):
    rows = PROBLEM.replace(X=2 * X, sample_weight=np.arange(20), penalty=0.01 * rr.L1())
    notebook = run_cell(f"panel = rr.explore({name})", _=rows, problem=PROBLEM, **{name: rows})
    panel = notebook["panel"]
    choose(panel, set="FeatureWise")
    exec(f"{panel.code}\n{panel.code}", notebook)
    assert notebook[name] is rows
    assert notebook[panel.code.splitlines()[-1].split()[0]].objective == panel.solution.objective


@pytest.mark.parametrize(
    "cell",
    [
        "panel = rr.explore(problem.replace(loss=rr.L1()))",
        "panel = rr.explore(problem); problem = problem.replace(loss=rr.L1())",
    ],
)
def test_the_code_for_a_problem_in_no_variable_does_not_solve_another(cell):
    notebook = run_cell(cell, problem=PROBLEM)
    choose(notebook["panel"], scale=0.5)
    with pytest.raises(NameError, match="explored_problem"):
        exec(notebook["panel"].code, notebook)


def test_the_problem_can_be_named_by_an_expression():
    notebook = run_cell("panel = rr.explore(all['{X}'], name=\"all['{X}']\")", all={"{X}": PROBLEM})
    choose(notebook["panel"], set="FeatureWise")
    exec(notebook["panel"].code, notebook)
    assert notebook["solution"].objective == notebook["panel"].solution.objective


def test_the_code_gives_the_panels_coefficients_where_several_fits_tie():
    dummies = np.eye(4)[np.arange(20) % 4]
    problem = PROBLEM.replace(X=np.c_[dummies, X], y=y + dummies @ [10, 5, -5, 0])
    panel = rr.explore(problem)
    for scale in (2, 0.3, 1.234):
        choose(panel, scale=scale)
        solution = run_cell(panel.code, problem=problem)["solution"]
        np.testing.assert_array_equal(solution.coef, panel.solution.coef)
    assert "1.234 * problem.uncertainty" in panel.code
