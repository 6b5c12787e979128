"""What Numba may cost: nothing until a path needs it, and no loss of control while one runs."""

import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg.solvers import Settings, _jit
from robustreg.solvers.paths import _solver
from robustreg.solvers.paths._kernels import groups, lasso

ROOT = Path(__file__).parents[3]
PENALTIES = [rr.L1(), rr.GroupL2(np.arange(300) // 3)]

IN_A_NEW_PROCESS = """
import runpy, sys
runpy.run_module("robustreg.__main__")["main"]()
assert "numba" not in sys.modules

import robustreg as rr
rr.Problem([[0, 1], [1, 0], [2, 1], [4, 0]], [1, 3, 6, 7], penalty=rr.L1()).path()
from robustreg.solvers.paths._kernels.lasso import solve
assert solve.stats.cache_hits and not solve.stats.cache_misses
"""


def problem(penalty, loss=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 300))
    y = np.sign(X[:, :3].sum(axis=1) + rng.normal(size=50))
    return rr.Problem(X, y, loss=loss or rr.SquaredError(), penalty=penalty)


def test_the_readme_and_the_demo_load_no_numba_and_a_later_path_compiles_nothing(tmp_path):
    problem(rr.L1()).path(n_scales=2)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    first = next(at for at, block in enumerate(blocks) if "robustreg" in block)
    opening = f"import sys; sys.path.insert(0, {str(Path(rr.__file__).parents[1])!r})"
    program = "\n".join([opening, *blocks[: first + 1], IN_A_NEW_PROCESS])
    command = [sys.executable, "-X", "utf8", "-c", program]
    subprocess.run(command, cwd=tmp_path, stdout=subprocess.DEVNULL, check=True)


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (blocked := tmp_path / "__pycache__").touch()  # Not even root can make a folder of a file.
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    (source := tmp_path / "kernel.py").write_text(
        "from robustreg.solvers.paths._kernels.basics import compiled\n"
        "@compiled\ndef double(x):\n    return 2 * x\n"
    )
    double = runpy.run_path(str(source))["double"]
    assert double(2.0) == 4 and double.signatures and double.stats.cache_path is None


def test_a_path_is_the_same_if_numba_cannot_be_imported(monkeypatch):
    expected = problem(rr.L1()).path(n_scales=3, min_ratio=0.3)
    monkeypatch.setitem(sys.modules, lasso.__name__, None)
    monkeypatch.setattr(_jit, "_can_import", _jit._can_import.__wrapped__)
    monkeypatch.setattr(lasso, "solve", None)
    assert problem(rr.L1()).path(expected.scales).coefs == approx(expected.coefs, abs=1e-6)


def test_a_short_time_limit_starts_no_compiler(monkeypatch):
    monkeypatch.setattr(Settings, "seconds_left", 2.0)
    monkeypatch.delitem(sys.modules, lasso.__name__)
    assert problem(rr.L1()).path(n_scales=2, min_ratio=0.5, time_limit=2).gaps.max() <= 1e-8
    assert lasso.__name__ not in sys.modules


@pytest.mark.parametrize(
    ("penalty", "loss", "kernel"),
    [
        (PENALTIES[0], rr.SquaredError(), lasso),
        (PENALTIES[1], rr.SquaredError(), groups),
        (PENALTIES[0], rr.Logistic(), lasso),
    ],
)
def test_a_path_that_runs_out_of_time_has_true_gaps(penalty, loss, kernel, monkeypatch):
    whole, calls, solve = problem(penalty, loss).path(n_scales=30), [], kernel.solve
    monkeypatch.setattr(kernel, "solve", lambda *args: calls.append(1) or solve(*args))
    monkeypatch.setattr(Settings, "seconds_left", property(lambda _: -1 if calls else 60))
    with pytest.warns(rr.ConvergenceWarning, match="not certified"):
        cut = problem(penalty, loss).path(whole.scales, time_limit=60)
    assert len(calls) == 1
    assert (cut.objectives * (1 - cut.gaps) <= whole.objectives * (1 + 1e-12)).all()


def test_a_long_group_path_returns_to_python_where_ctrl_c_is_heard(monkeypatch):
    rng, solve, rows_left = np.random.default_rng(0), groups.solve, []

    def counted(*args):
        rows_left.append(len(args[2]) - (reached := solve(*args)))
        return reached

    monkeypatch.setattr(groups, "solve", counted)
    X, y = rng.normal(size=(120, 126)).cumsum(axis=1), rng.normal(size=120)
    long = rr.Problem(X, y, loss=rr.SquaredError(), penalty=rr.GroupL2(np.arange(126) // 3))
    assert long.path(n_scales=400, min_ratio=1e-4).gaps.max() <= 1e-8
    assert rows_left[0] > 0 and rows_left[-1] == 0


@pytest.mark.parametrize("penalty", PENALTIES)
def test_threads_share_a_problem(penalty):
    shared = problem(penalty)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda size: shared.path(n_scales=size).coefs, range(10, 18)))
    for coefs in found:
        assert coefs == approx(problem(penalty).path(n_scales=len(coefs)).coefs, abs=1e-9)


def test_only_a_large_logistic_fit_takes_the_kernels(monkeypatch):
    calls, solve, single = [], lasso.solve, problem(0.05 * rr.L1(), rr.Logistic())
    monkeypatch.setattr(lasso, "solve", lambda *args: calls.append(1) or solve(*args))
    expected = single.solve()
    monkeypatch.setattr(_solver, "_LARGE", 50 * 300)
    single.replace(loss=rr.SquaredError()).solve()
    assert not calls
    found = single.solve()
    assert calls and found.status == "optimal" and found.coef == approx(expected.coef, abs=1e-5)
    assert found.dual == approx(expected.dual, abs=1e-6)
