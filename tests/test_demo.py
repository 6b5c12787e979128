import os
import re
import subprocess
import sys
from pathlib import Path

from robustreg import __main__ as demo

# Importing a module that is None in sys.modules fails, as if it were not installed.
WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["pandas", "sklearn", "matplotlib", "ipywidgets", "dask"]))
runpy.run_module("robustreg", run_name="__main__")
"""


def test_the_demo_runs_the_main_job_without_any_extra():
    command = [sys.executable, "-X", "utf8", "-W", "error", "-c", WITHOUT_EXTRAS]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert "median = 81.482247 + 0.5601806·income" in shown
    assert shown.count("Exact counterpart") == 4 and "native" in shown
    robust, plain = (
        [float(line.split()[-1]) for line in re.findall(f"^{fit}  .*", shown, re.MULTILINE)]
        for fit in ("robust", "least squares")
    )
    assert len(robust) == 4 and all(a < b for a, b in zip(robust, plain, strict=True))
    assert shown.endswith("6 of 6 problems verified.\n")


def test_the_demo_fails_if_a_verification_does(monkeypatch, capsys):
    verify = demo.verify
    monkeypatch.setattr(demo, "_four_sets", list)
    monkeypatch.setattr(
        demo,
        "verify",
        lambda problem, claim: verify(problem, claim=problem.replace(y=2 * problem.y)),
    )
    assert demo.main() == 1
    assert "0 of 2 problems verified" in capsys.readouterr().out


def test_the_demo_and_the_readme_print_to_a_pipe_that_cannot_encode_mathematics():
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    tour = "import runpy; runpy.run_module('robustreg', run_name='__main__')"
    shown = subprocess.run(
        [sys.executable, "-c", f"{example}\n{tour}"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        stdout=subprocess.PIPE,
        encoding="cp1252",
        check=True,
    ).stdout
    assert "||" in shown and "\\u" not in shown and "·" in shown
    assert shown.endswith("problems verified.\n")


def test_help_works_without_any_extra():
    program = WITHOUT_EXTRAS.replace('runpy.run_module("robustreg", run_name="__main__")', "")
    program += "import pydoc, robustreg; print('FeatureWise' in pydoc.render_doc(robustreg))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"
