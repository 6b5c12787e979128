"""Each way to install the project gives a working one, with no extras and no checkout nearby."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packaging")]


def run(*command, cwd):
    return subprocess.run(
        command, cwd=cwd, check=True, stdout=subprocess.PIPE, encoding="utf-8"
    ).stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    built = {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}
    return built | {"git": f"git+{ROOT.as_uri()}"}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """One for all the sources, so that the dependencies are fetched once."""
    folder = tmp_path_factory.mktemp("env")
    venv.create(folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_demo_runs_after_a_plain_install(source, sources, environment, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python, marker = environment / "bin" / "python", "lib/*/site-packages/robustreg/py.typed"
    pip = [sys.executable, "-m", "pip", "--python", python, "--quiet"]
    run(*pip, "uninstall", "--yes", "robustreg", cwd=tmp_path)
    assert not list(environment.glob(marker))
    run(*pip, "install", "--no-compile", sources[source], cwd=tmp_path)
    assert list(environment.glob(marker))
    assert "81.482247" in run(python, "-m", "robustreg", cwd=tmp_path)
    missing = subprocess.run(
        [python, "-c", "import robustreg.estimators"], cwd=tmp_path, capture_output=True
    )
    assert b'pip install ".[sklearn]"' in missing.stderr
