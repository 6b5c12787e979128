import re
from pathlib import Path

import nbformat
import pytest

from notebooks.refresh import executed

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def complaints(cells):
    return [out for cell in cells for out in cell.outputs if out.get("name") == "stderr"]


def test_the_notebooks_are_found():
    assert len(NOTEBOOKS) >= 8


@each_notebook
def test_a_notebook_is_saved_small_with_its_outputs_and_no_local_paths(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any(cell.outputs for cell in cells) and not complaints(cells)
    assert path.stat().st_size < 150_000
    assert not re.search(r"site-packages|/home/|/Users/|/tmp/", path.read_text("utf-8"))


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_without_errors_or_warnings(path):
    cells = code_cells(executed(path))
    assert not complaints(cells)
    # IPython reports a display that fails as an output, and carries on.
    assert not [out for cell in cells for out in cell.outputs if out.output_type == "error"]
