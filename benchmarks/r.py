"""Running a peer in R. Starting R and passing it the data are not timed."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse as sp

# R's CPU clock counts milliseconds, so short runs are timed several at once.
_PRELUDE = """
read <- function(name) readBin(name, "double", file.size(name) / 8)
now <- function() sum(proc.time()[1:2])
measure <- function(run, enough) {
  set.seed(0); least <- Inf; first <- now()
  repeat {
    start <- now(); runs <- 0
    repeat { found <- run(); runs <- runs + 1; if (now() - start >= 0.03) break }
    least <- min(least, (now() - start) / runs)
    if (now() - first >= enough) break
  }
  writeBin(c(least, as.double(found)), "found"); cat("\\ndone\\n"); flush(stdout())
}
"""


@cache
def has(package):
    command = ["Rscript", "-e", f'stopifnot(nzchar(system.file(package = "{package}")))']
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def _sent(folder, name, values):
    """Write an array or a sparse matrix, and return the R that reads it."""
    if not sp.issparse(values):
        np.asarray(values, float).T.tofile(Path(folder, name))
        return f'read("{name}")' if values.ndim == 1 else f'matrix(read("{name}"), {len(values)})'
    entries = values.tocoo()
    parts = {"i": entries.row + 1, "j": entries.col + 1, "x": entries.data}
    arguments = (f"{key} = {_sent(folder, name + key, part)}" for key, part in parts.items())
    return f"Matrix::sparseMatrix({', '.join(arguments)}, dims = c{values.shape})"


@contextmanager
def session(package, **arrays):
    """A function like `timed`, of an expression and the seconds for which to repeat it."""
    command, pipe = ["R", "--no-echo", "--no-save"], subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True) as process,
    ):
        lines = [f"{name} <- {_sent(folder, name, values)}" for name, values in arrays.items()]
        opening = f"options(warn = -1); suppressMessages(library({package}))"
        print(opening, _PRELUDE, *lines, sep="\n", file=process.stdin)

        def run(expression, enough=0.2):
            print(f"measure(function() {expression}, {enough})", file=process.stdin, flush=True)
            if "done\n" not in process.stdout:
                raise RuntimeError(f"R failed in {expression}.")
            found = np.fromfile(Path(folder, "found"))
            return found[0], found[1:]

        yield run


def timed(package, expression, **arrays):
    """The least CPU time of a few runs, and the value, flattened by columns."""
    with session(package, **arrays) as run:
        return run(expression)
