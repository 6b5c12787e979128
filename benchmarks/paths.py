"""Whole paths against their peers: python -m benchmarks.paths [--seeds 3] [WORD ...].

A path has 100 points, from the critical scale down to 1% of it. Our time runs from building the
`Problem` until every point is certified. A peer is timed at the loosest of its tolerances at which
all its objectives are within 1e-6 of the best, and is given the scales and its preferred memory
order for nothing. Times are CPU seconds on one thread, as medians over the seeds. Words such as
`groups 200x500` or `cross-validation` select rows.

adelie pins an old NumPy but runs on the new: pip install --no-deps adelie. glmnet needs Rscript.
"""

import importlib.util
import sys
import time
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LassoCV, lasso_path

import robustreg as rr
from benchmarks import r
from benchmarks.command import print_heading, print_row, run_comparison
from benchmarks.designs import DESIGNS
from benchmarks.timing import short, spread, times
from benchmarks.workloads import GROUP, Workload
from robustreg.estimators import RobustRegressor

POINTS, ACCURACY = 100, 1e-6

_ENOUGH = 0.4
"""Runs are repeated for this many seconds, and the fastest counts."""

_HOPELESS, _BEHIND = 10, 1.5
"""A peer that is still inaccurate is tried no further once it takes the first multiple of our time,
or the second of an accurate peer's. Its time is then marked "over"."""

TITLES = {"lasso": "Lasso", "groups": "Group Lasso", "logistic": "ℓ1 logistic"}

SHAPES = [(100, 20), (200, 500), (500, 5000), (5000, 50), (20_000, 500)]
ROWS = [
    *(("lasso", shape) for shape in SHAPES),
    *(("groups", shape) for shape in SHAPES),
    *(("lasso", name) for name in DESIGNS),
    ("logistic", (500, 5000)),
    ("logistic", (20_000, 100)),
    *(("cross-validation", shape) for shape in [(200, 20), (5000, 50), (200, 500), (500, 5000)]),
]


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


def fastest(function, enough=_ENOUGH):
    """The least CPU time of a few calls, and the last result."""
    seconds = []
    while not seconds or sum(seconds) < enough:
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return min(seconds), result


# A peer gives a function of a tolerance and of the seconds for which to repeat its run. That
# returns the time and the path, with a row for each point and the intercept first.


@contextmanager
def scikit_learn(work):
    def run(tol):
        means, mean = work.X.mean(axis=0), work.y.mean()
        options = {"alphas": work.path.scales, "tol": tol, "max_iter": 100_000, "copy_X": False}
        coefs = lasso_path(work.X - means, work.y - mean, **options)[1].T
        return np.c_[mean - coefs @ means, coefs]

    yield lambda tol, enough: fastest(lambda: run(tol), enough)


@contextmanager
def adelie(work):
    import adelie as ad

    starts = np.arange(0, work.X.shape[1], GROUP if work.kind == "groups" else 1)
    X = sp.csc_matrix(work.X) if sp.issparse(work.X) else work.X
    options = {"groups": starts, "penalty": np.ones(len(starts)), "lmda_path": work.path.scales}
    options |= {"early_exit": False, "progress_bar": False, "adev_tol": 1.0, "ddev_tol": 0.0}

    def fit(tol):
        is_logistic = work.kind == "logistic"
        family = ad.glm.binomial((work.y + 1) / 2) if is_logistic else ad.glm.gaussian(work.y)
        matrix = ad.matrix.sparse(X, method="naive") if sp.issparse(X) else X
        return ad.grpnet(matrix, family, tol=tol, irls_tol=tol, max_iters=10**7, **options)

    def run(tol, enough):
        seconds, state = fastest(lambda: fit(tol), enough)
        return seconds, np.c_[state.intercepts, state.betas.toarray()]

    yield run


@contextmanager
def glmnet(work):
    family = "binomial" if work.kind == "logistic" else "gaussian"
    fit = (
        f'glmnet(X, y, "{family}", lambda = scales, standardize = FALSE, maxit = 1e7, thresh = %g)'
    )
    with r.session("glmnet", X=work.X, y=work.y, scales=work.path.scales) as timed:
        timed("{glmnet.control(fdev = 0, devmax = 1); 0}", 0)

        def run(tol, enough):
            seconds = timed(f"{{fit <<- {fit % tol}; 0}}", enough)[0]
            return seconds, timed("as.matrix(coef(fit))", 0)[1].reshape(-1, work.X.shape[1] + 1)

        yield run


PEERS = {"adelie": (adelie, 7), "glmnet": (glmnet, 7), "scikit-learn": (scikit_learn, 3)}
"""Each peer, and the digits of the first tolerance that it is given."""


def applies(peer, work):
    if peer == "scikit-learn":  # lasso_path has no intercept for a sparse X.
        return work.kind == "lasso" and not sp.issparse(work.X)
    return peer == "adelie" or work.kind != "groups"


def installed():
    has = {"adelie": importlib.util.find_spec("adelie"), "glmnet": r.has("glmnet")}
    for name in (name for name in has if not has[name]):
        print(f"Skipped {name}, which is not installed.", file=sys.stderr)
    return [name for name in PEERS if has.get(name, True)]


def race(work, peers):
    """Our seconds, and each peer's with whether it became accurate. If not, it needs longer."""
    path, results = work.path, {}
    assert path.gaps.max() <= 1e-8
    ours, best = fastest(work.ours)[0], work.objectives(path.coefs, path.intercepts)
    for name in (name for name in peers if applies(name, work)):
        to_beat = min((s for s, is_accurate in results.values() if is_accurate), default=np.inf)
        peer, digits = PEERS[name]
        with peer(work) as run:
            for tol in 10.0 ** -np.arange(digits, digits + 10):
                seconds, found = run(tol, 0)
                is_whole = len(found) == POINTS
                theirs = work.objectives(found[:, 1:], found[:, 0]) if is_whole else np.inf
                assert np.all(best <= theirs * (1 + 2e-8)), "A peer is below a certified point."
                is_accurate = bool(np.all(theirs <= best * (1 + ACCURACY)))
                if is_accurate or seconds > min(_BEHIND * to_beat, _HOPELESS * ours):
                    break
            if seconds < min(_BEHIND * to_beat, 2 * _ENOUGH) or seconds < _ENOUGH:
                seconds = min(seconds, run(tol, _ENOUGH)[0])
        results[name] = seconds, is_accurate
    return ours, results


def race_estimators(work):
    RobustRegressor().fit(work.X[:50, :10], work.y[:50])
    ours = fastest(lambda: RobustRegressor().fit(work.X, work.y))[0]
    return ours, fastest(lambda: LassoCV().fit(work.X, work.y))[0]


def work_of(kind, design, seed):
    if design in DESIGNS:
        return Work(kind, *DESIGNS[design](np.random.default_rng(seed)))
    loss = "logistic" if kind == "logistic" else "squared"
    return Work(kind, *Workload(*design, loss, "l1", 0.01, seed=seed).data)


def _name(design):
    return design if design in DESIGNS else "{}×{}".format(*design)


def _over(results):
    return "" if all(is_accurate for _, is_accurate in results) else "over "


def paths_table(rows, seeds):
    peers, gaussian = installed(), []
    print_heading("Path", "Design", "robustreg", *peers, "Speed-up on the fastest")
    for kind, design in rows:
        races = [race(work := work_of(kind, design, seed), peers) for seed in seeds]
        ours, results = zip(*races, strict=True)
        if not results[0]:
            continue
        cells = [TITLES[kind], _name(design), short(np.median(ours))]
        cells[1] += ", {}×{}".format(*work.X.shape) if design in DESIGNS else ""
        for name in peers:
            found = [result[name] for result in results if name in result]
            cells.append(_over(found) + short(np.median([s for s, _ in found])) if found else "")
        winners = [min(result.values()) for result in results]
        ratios = np.array([seconds for seconds, _ in winners]) / ours
        print_row(*cells, _over(winners) + spread(ratios, times))
        if kind != "logistic" and design in SHAPES:
            gaussian.append(ratios)
    if gaussian:
        means = spread(np.exp(np.log(gaussian).mean(axis=0)), times)
        print(f"\nGeometric mean of {len(gaussian)} least-squares paths on Gaussian X: {means}")


def estimators_table(rows, seeds):
    print_heading("Cross-validation", "`RobustRegressor()`", "`LassoCV()`", "Speed-up")
    for kind, design in rows:
        ours, theirs = np.array([race_estimators(work_of(kind, design, s)) for s in seeds]).T
        medians = map(short, np.median([ours, theirs], axis=1))
        print_row(_name(design), *medians, spread(theirs / ours, times))


def main(words, seeds):
    rows = [row for row in ROWS if set(words) <= {row[0], _name(row[1]).replace("×", "x")}]
    if paths := [row for row in rows if row[0] in TITLES]:
        paths_table(paths, seeds)
    if others := [row for row in rows if row[0] not in TITLES]:
        estimators_table(others, seeds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_comparison(__doc__, main)
