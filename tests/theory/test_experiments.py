from functools import partialmethod

import joblib
import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import lasso_path

import robustreg as rr
from robustreg.theory import (
    Study,
    _figures,
    _simulations,
    phase_transition,
    recovery_rates,
    robustness,
)
from robustreg.theory._command import main

SMALL = {"n_features": [60], "n_samples": [8, 120], "taus": [0.3], "trials": 4}


@pytest.mark.parametrize("structure", ["l1", "group", "k-support"])
def test_recovery_fails_with_few_samples_and_succeeds_with_many(structure):
    study = phase_transition(structure, **SMALL)
    assert list(study["success"]) == [0, 1]
    assert study["error"][1] < study["error"][0] / 3
    assert study["interpolated"][1] < 120 / 3


@pytest.fixture
def solved(monkeypatch):
    """Every problem that a study solves, with its solution."""
    pairs, solve = [], rr.Problem.solve

    def recording(problem, **options):
        pairs.append((problem, solve(problem, **options)))
        return pairs[-1][1]

    monkeypatch.setattr(rr.Problem, "solve", recording)
    return pairs


@pytest.mark.parametrize(
    ("structure", "norm", "n_true", "group_size"),
    [
        ("l1", rr.L1(), 6, 1),
        ("group", rr.GroupL2(np.arange(40) // 5), 15, 5),
        ("k-support", rr.KSupport(3), 6, 1),
    ],
)
def test_a_record_describes_the_stated_simulation(structure, norm, n_true, group_size, solved):
    sizes = {"n_features": [40], "n_samples": [35], "taus": [0.2], "trials": 20}
    [record] = phase_transition(structure, **sizes).records
    truth, first_false = 1.0 * (np.arange(40) < n_true), n_true // group_size
    for problem, _ in solved:
        assert problem.loss == rr.Quantile(0.2) and problem.penalty == record["strength"] * norm
    noise = np.concatenate([problem.y - problem.X @ truth for problem, _ in solved])
    assert np.mean(noise < 0) == approx(0.2, abs=0.05) and noise.std() == approx(0.5, rel=0.1)

    coefs = np.array([fit.coef for _, fit in solved])
    lengths = np.linalg.norm(coefs.reshape(20, -1, group_size), axis=2)
    found = lengths[:, :first_false].min(axis=1) > lengths[:, first_false:].max(axis=1)
    exact = [np.sum(np.abs(problem.y - problem.X @ fit.coef) < 1e-6) for problem, fit in solved]
    assert record["success"] == found.mean()
    assert record["error"] == approx(np.linalg.norm(coefs - truth, axis=1).mean())
    assert record["interpolated"] == approx(np.mean(exact), abs=0.2)
    assert record["rescaled"] == approx(35 / recovery_rates(norm, truth, 35).sample_complexity)


def test_the_strength_is_proportional_to_the_factor():
    weak, strong = (phase_transition(**SMALL, factor=factor)["strength"] for factor in (0.2, 0.6))
    assert strong == approx(3 * weak)


def test_a_record_can_be_reproduced_alone():
    alone = phase_transition(**SMALL | {"n_samples": [120]})
    assert alone.records == phase_transition(**SMALL).records[1:]


@pytest.mark.parametrize(("noise", "levels"), [("student", [30, 2]), ("contaminated", [0, 0.3])])
def test_the_lasso_suffers_as_the_noise_gets_wilder(noise, levels):
    mild, wild = robustness(noise, levels=levels, n_features=10, trials=8)["lasso_error"]
    assert wild > 1.5 * mild


def test_a_share_of_less_than_one_row_still_contaminates():
    rng = np.random.default_rng(0)
    noise = [_simulations._contaminated(0.025, 20, rng) for _ in range(4000)]
    assert np.var(noise) == approx(0.25 * (0.975 + 0.025 * 100), rel=0.1)


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
def test_uncertified_fits_are_counted_and_announced(monkeypatch):
    monkeypatch.setattr(rr.Problem, "solve", partialmethod(rr.Problem.solve, "native", max_iter=1))
    with pytest.warns(rr.ConvergenceWarning, match="phase_transition: 4 fits could not be"):
        study = phase_transition(**SMALL | {"n_samples": [120]})
    assert list(study["uncertified"]) == [4]


def test_a_study_names_its_columns():
    study = Study("Two records", [{"level": 1, "error": 0.5}, {"level": 2, "error": 0.25}])
    assert list(study) == ["level", "error"] and "error" in study
    with pytest.raises(KeyError, match="Choose from level, error"):
        study["eror"]


def test_each_panel_draws_its_own_studys_curve():
    studies = {
        name: phase_transition(name, **SMALL | {"n_features": [size]})
        for name, size in [("l1", 20), ("group", 30), ("k-support", 40)]
    }
    for panel, study in zip(_figures._transitions(studies).axes, studies.values(), strict=False):
        [curve] = [line.get_xydata() for line in panel.lines if len(line.get_xdata())]
        assert curve == approx(np.c_[study["rescaled"], study["success"]])


def test_results_do_not_depend_on_the_backend(capsys):
    alone = phase_transition(**SMALL)
    with joblib.parallel_config("threading"):
        assert phase_transition(**SMALL, n_jobs=2, progress=True).records == alone.records
    assert "2/2" in capsys.readouterr().err
    assert phase_transition(**SMALL, seed=1).records != alone.records


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results():
    from distributed import Client

    # Without a host and TCP, Dask looks for this machine's outward address.
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, **loopback), joblib.parallel_config("dask"):
        shared = phase_transition(**SMALL, n_jobs=-1)
    assert shared["error"] == approx(phase_transition(**SMALL)["error"])


@pytest.mark.parametrize(("noise", "level"), [("student", 1), ("contaminated", 0.15)])
def test_the_median_beats_the_best_lasso_under_wild_noise(noise, level):
    study = robustness(noise, levels=[level], n_features=30, n_samples=150, trials=5)
    assert study["quantile_error"][0] < 0.6 * study["lasso_error"][0]


def test_the_lasso_gets_the_best_strength_of_scikit_learns_path():
    rng, truth = np.random.default_rng(0), 1.0 * (np.arange(40) < 6)
    X = rng.normal(size=(60, 40))
    y = X @ truth + rng.normal(size=60)
    path = lasso_path(X, y, alphas=np.geomspace(3, 0.01, 200), tol=1e-8, max_iter=10**5)[1]
    problem = rr.Problem(X, y, fit_intercept=False)
    found = _simulations._least_lasso_error(problem, truth, _simulations._Tally())
    assert found == approx(np.linalg.norm(path.T - truth, axis=1).min(), rel=0.02)


def test_the_command_saves_numbers_that_redraw_the_same_figures(tmp_path, capsys):
    main(["--out", str(tmp_path), "--small"])
    assert "l1: 9 fits" in capsys.readouterr().out
    drawn = {path: path.read_bytes() for path in tmp_path.glob("*.png")}
    for path in drawn:
        path.unlink()
    main(["--out", str(tmp_path), "--redraw"])
    assert len(drawn) == 2 and all(path.read_bytes() == drawn[path] for path in drawn)
    with pytest.raises(SystemExit):
        main(["--out", str(tmp_path / "empty"), "--redraw"])


def test_a_small_run_replaces_no_results(tmp_path):
    (tmp_path / "group.csv").write_text("precious")
    with pytest.raises(SystemExit):
        main(["--out", str(tmp_path), "--small"])
    assert (tmp_path / "group.csv").read_text() == "precious"


@pytest.mark.parametrize("text", ["", "tau,success\n", "tau,success\n0.5", "tau\nhalf"])
def test_a_damaged_file_is_named(text, tmp_path, capsys):
    (tmp_path / "l1.csv").write_text(text)
    with pytest.raises(SystemExit):
        main(["--out", str(tmp_path), "--redraw"])
    assert "l1.csv is not a whole table" in capsys.readouterr().err


@pytest.mark.parametrize(
    "call",
    [
        lambda: phase_transition("owl"),
        lambda: phase_transition("group", n_features=[10]),
        lambda: phase_transition(taus=[1]),
        lambda: robustness("contaminated", levels=[5]),
        lambda: robustness("cauchy"),
    ],
)
def test_bad_settings_are_refused(call):
    with pytest.raises(rr.SpecificationError):
        call()
