"""Running a peer in R. Starting R and passing it the data are not timed."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

_READ = '{name} <- readBin("{name}", "double", {size}); if ({is_matrix}) dim({name}) <- c({shape})'

_TIME = """
set.seed(0); spent <- c()
while (sum(spent) < 0.2) spent <- c(spent, sum(system.time(found <- {expression})[1:2]))
writeBin(c(min(spent), as.double(found)), "found")
"""


@cache
def has(package):
    command = ["Rscript", "-e", f"library({package})"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def timed(package, expression, **arrays):
    """The least CPU time of a few runs, and the value, flattened by columns."""
    lines = [f"library({package})"]
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, float).T.tofile(Path(folder, name))
            sizes = {"size": values.size, "shape": ", ".join(map(str, values.shape))}
            lines.append(_READ.format(name=name, is_matrix=values.ndim - 1, **sizes))
        Path(folder, "run.R").write_text("\n".join([*lines, _TIME.format(expression=expression)]))
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, capture_output=True)
        found = np.fromfile(Path(folder, "found"))
    return found[0], found[1:]
