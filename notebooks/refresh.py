"""Run notebooks and save small outputs: `python notebooks/refresh.py [NOTEBOOK ...]`."""

import base64
import io
import sys
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=path.parent, record_timing=False, store_widget_state=False)
    return notebook


def shrink(data: dict[str, str]) -> None:
    # A saved widget has no kernel behind it, and would open as an error message.
    data.pop(WIDGET, None)
    if "image/png" in data:
        image, smaller = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))), io.BytesIO()
        image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(smaller, "png")
        data["image/png"] = base64.b64encode(smaller.getvalue()).decode()


if __name__ == "__main__":
    for path in [*map(Path, sys.argv[1:])] or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook = executed(path)
        for cell in notebook.cells:
            for output in cell.get("outputs", []):
                shrink(output.get("data", {}))
        nbformat.write(notebook, path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB")
