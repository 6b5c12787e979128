import joblib
import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import lasso_path

import robustreg as rr
from robustreg.theory import _experiments, phase_transition, robustness
from robustreg.theory._command import main

SMALL = {"n_features": [60], "n_samples": [8, 120], "taus": [0.3], "trials": 4}


@pytest.mark.parametrize("structure", ["l1", "group", "k-support"])
def test_recovery_fails_with_few_samples_and_succeeds_with_many(structure):
    study = phase_transition(structure, **SMALL)
    assert list(study["success"]) == [0, 1]
    assert study["error"][1] < study["error"][0] / 3
    assert study["interpolated"][1] < 120 / 3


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
    found = _experiments._least_lasso_error(problem, truth, _experiments._Tally())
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
