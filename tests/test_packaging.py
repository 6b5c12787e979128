"""Each way to install the project gives a working one, with no extras and no checkout nearby."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.slow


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


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_demo_runs_after_a_plain_install(source, sources, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "--quiet", sources[source], cwd=tmp_path)
    assert "81.482247" in run(python, "-m", "robustreg", cwd=tmp_path)
    assert list((tmp_path / "env").glob("lib/*/site-packages/robustreg/py.typed"))
    missing = subprocess.run(
        [python, "-c", "import robustreg.estimators"], cwd=tmp_path, capture_output=True
    )
    assert b'pip install ".[sklearn]"' in missing.stderr
