"""Whole paths against their peers: python -m benchmarks.paths [--seeds 3] [WORD ...].

A path has 100 points, from the critical scale down to 1% of it. Our time runs from building the
`Problem` until every point is certified. A peer is timed at the loosest of its tolerances at which
all its objectives are within 1e-6 of the best, and is given the scales and its preferred memory
order for nothing. Times are CPU seconds on one thread. Words select the rows that contain them all.

adelie pins an old NumPy but runs on the new: pip install --no-deps adelie. glmnet needs Rscript.
"""

import argparse
import importlib.util
import shutil
import subprocess
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LassoCV, lasso_path
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.path_designs import DESIGNS
from benchmarks.timing import short
from benchmarks.workloads import GROUP, Workload
from robustreg.estimators import RobustRegressor

POINTS, ACCURACY = 100, 1e-6

_ENOUGH = 0.2
"""Runs are repeated for this many seconds, and the fastest counts."""

_HOPELESS = 10
"""A peer that takes this many times our time, and is still inaccurate, is tried no further."""

SHAPES = [(100, 20), (200, 500), (500, 5000), (5000, 50), (20_000, 500)]
ROWS = [
    *(("lasso", shape) for shape in SHAPES),
    *(("groups", shape) for shape in SHAPES),
    *(("lasso", name) for name in DESIGNS),
    ("logistic", (500, 5000)),
    ("logistic", (20_000, 100)),
    *(("cross-validation", shape) for shape in [(200, 20), (5000, 50), (200, 500), (500, 5000)]),
]

_GLMNET = """
suppressMessages(library(glmnet)); a <- commandArgs(TRUE); setwd(a[1])
read <- function(name, ...) readBin(name, "double", file.size(name) / 8)
y <- read("y"); scales <- read("scales"); X <- read("X")
X <- if (file.exists("rows")) sparseMatrix(read("rows"), read("columns"), x = X,
  dims = c(length(y), as.numeric(a[3]))) else matrix(X, length(y))
glmnet.control(fdev = 0, devmax = 1)
fit <- function(tol) glmnet(X, y, a[2], lambda = scales,
  standardize = FALSE, thresh = tol, maxit = 1e7)
input <- file("stdin", "r")
while (length(tol <- as.numeric(readLines(input, 1)))) {
  runs <- 0; start <- proc.time()
  repeat { f <- fit(tol); runs <- runs + 1
    spent <- sum((proc.time() - start)[1:2]); if (spent > 0.1) break }
  writeBin(as.vector(as.matrix(coef(f))), "coefs"); cat(spent / runs, "\\n"); flush(stdout())
}
"""


@dataclass
class Work:
    kind: str
    X: np.ndarray
    y: np.ndarray

    def ours(self):
        labels = np.arange(self.X.shape[1]) // GROUP
        penalty = rr.GroupL2(labels) if self.kind == "groups" else rr.L1()
        loss = rr.Logistic() if self.kind == "logistic" else rr.SquaredError()
        return rr.Problem(self.X, self.y, loss=loss, penalty=penalty).path(n_scales=POINTS)

    @cached_property
    def path(self):
        return self.ours()

    def objectives(self, coefs, intercepts):
        """In plain NumPy, as an independent judge."""
        z = coefs @ self.X.T + intercepts[:, None]
        losses = np.logaddexp(0, -self.y * z) if self.kind == "logistic" else (self.y - z) ** 2 / 2
        groups = coefs.reshape(len(coefs), -1, GROUP if self.kind == "groups" else 1)
        return losses.mean(axis=1) + self.path.scales * np.linalg.norm(groups, axis=2).sum(axis=1)


def fastest(function):
    """The least CPU time of a few calls, and the last result."""
    times = []
    while sum(times) < _ENOUGH:
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), result


# A peer yields (seconds, coefs, intercepts) at ever tighter tolerances.


def scikit_learn(work):
    X, y = work.X, work.y
    if work.kind != "lasso" or sp.issparse(X):  # lasso_path has no intercept for a sparse X.
        return

    def run(tol):
        means, mean = X.mean(axis=0), y.mean()
        options = {"alphas": work.path.scales, "tol": tol, "max_iter": 100_000, "copy_X": False}
        coefs = lasso_path(X - means, y - mean, **options)[1].T
        return coefs, mean - coefs @ means

    for tol in 10.0 ** -np.arange(3, 11):
        seconds, found = fastest(lambda tol=tol: run(tol))
        yield seconds, *found


def adelie(work):
    if importlib.util.find_spec("adelie") is None:
        return
    import adelie as ad

    starts = np.arange(0, work.X.shape[1], GROUP if work.kind == "groups" else 1)
    X = sp.csc_matrix(work.X) if sp.issparse(work.X) else work.X
    options = {"groups": starts, "penalty": np.ones(len(starts)), "lmda_path": work.path.scales}
    options |= {"early_exit": False, "progress_bar": False, "adev_tol": 1.0, "ddev_tol": 0.0}

    def run(tol):
        is_logistic = work.kind == "logistic"
        family = ad.glm.binomial((work.y + 1) / 2) if is_logistic else ad.glm.gaussian(work.y)
        matrix = ad.matrix.sparse(X, method="naive") if sp.issparse(X) else X
        return ad.grpnet(matrix, family, tol=tol, irls_tol=tol, max_iters=10**7, **options)

    for tol in 10.0 ** -np.arange(7, 17):
        seconds, state = fastest(lambda tol=tol: run(tol))
        yield seconds, state.betas.toarray(), state.intercepts


@cache
def _has_glmnet():
    command = ["Rscript", "-e", "library(glmnet)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def glmnet(work):
    if work.kind == "groups" or not _has_glmnet():
        return
    arrays = {"y": work.y, "scales": work.path.scales}
    if sp.issparse(work.X):
        entries = work.X.tocoo()
        arrays |= {"X": entries.data, "rows": entries.row + 1, "columns": entries.col + 1}
    else:
        arrays["X"] = work.X.T
    family, width = "binomial" if work.kind == "logistic" else "gaussian", work.X.shape[1]
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, float).tofile(Path(folder, name))
        (script := Path(folder, "fit.R")).write_text(_GLMNET)
        command, pipe = ["Rscript", script, folder, family, str(width)], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            for tol in 10.0 ** -np.arange(7, 17):
                print(tol, file=process.stdin, flush=True)
                seconds = float(process.stdout.readline())
                found = np.fromfile(Path(folder, "coefs")).reshape(-1, width + 1)
                yield seconds, found[:, 1:], found[:, 0]


def race(work):
    """Our seconds, and each peer's with whether it became accurate. If not, it needs longer."""
    path, results = work.path, {}
    assert path.gaps.max() <= 1e-8
    ours, best = fastest(work.ours)[0], work.objectives(path.coefs, path.intercepts)
    for peer in (adelie, glmnet, scikit_learn):
        to_beat = min((s for s, is_accurate in results.values() if is_accurate), default=np.inf)
        for seconds, coefs, intercepts in peer(work):
            theirs = work.objectives(coefs, intercepts) if len(coefs) == POINTS else np.inf
            assert np.all(best <= theirs * (1 + 2e-8)), "A peer is below a certified point."
            is_accurate = bool(np.all(theirs <= best * (1 + ACCURACY)))
            results[peer.__name__.replace("_", "-")] = seconds, is_accurate
            if is_accurate or seconds > min(to_beat, _HOPELESS * ours):
                break
    return ours, results


def race_estimators(work):
    RobustRegressor().fit(work.X[:50, :10], work.y[:50])
    ours = fastest(lambda: RobustRegressor().fit(work.X, work.y))[0]
    return ours, {"LassoCV": (fastest(lambda: LassoCV().fit(work.X, work.y))[0], True)}


def work_of(kind, design, seed):
    if design in DESIGNS:
        return Work(kind, *DESIGNS[design](np.random.default_rng(seed)))
    loss = "logistic" if kind == "logistic" else "squared"
    return Work(kind, *Workload(*design, loss, "l1", 0.01, seed=seed).data)


def main(words, n_seeds):
    print(
        "| Work | Design | Ours | Fastest peer | Its time | Speed-up | Range |\n" + "|---" * 7 + "|"
    )
    gaussian = []
    for kind, design in ROWS:
        name = design if design in DESIGNS else "{}×{}".format(*design)
        if not all(word in f"{kind} {name}".replace("×", "x").split() for word in words):
            continue
        run = race_estimators if kind == "cross-validation" else race
        races = [run(work := work_of(kind, design, seed)) for seed in range(n_seeds)]
        if not races[0][1]:
            continue
        winners = [min(results.items(), key=lambda item: item[1]) for _, results in races]
        ours, theirs = np.array([r[0] for r in races]), np.array([w[1][0] for w in winners])
        ratios, bound = theirs / ours, "" if all(w[1][1] for w in winners) else "over "
        label = "{}, {}×{}".format(name, *work.X.shape) if design in DESIGNS else name
        cells = [kind, label, short(np.median(ours)), " or ".join(sorted({w[0] for w in winners}))]
        cells += [bound + short(np.median(theirs)), f"{bound}{np.median(ratios):.1f}×"]
        print("|", " | ".join(cells), f"| {ratios.min():.1f}–{ratios.max():.1f} |", flush=True)
        if kind in ("lasso", "groups") and design in SHAPES:
            gaussian.append(np.median(ratios))
    if gaussian:
        mean = np.exp(np.mean(np.log(gaussian)))
        print(f"\nGeometric mean of {len(gaussian)} least-squares paths, Gaussian X: {mean:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(arguments.words, arguments.seeds)
