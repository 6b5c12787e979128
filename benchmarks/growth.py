"""Larger and smaller data, learned sets and the explorer: python -m benchmarks.growth [TABLE ...].

Each cell has the median and the range over three seeds.
"""

import argparse
import time
import tracemalloc
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.command import print_heading, print_row
from benchmarks.entrants import robustreg
from benchmarks.timing import median_seconds, spread, times
from benchmarks.workloads import GROUP, WORKLOADS, K, Workload

SEEDS = 0, 1, 2

TENFOLD = [
    ("quantile-plain-huge", {"rows": 2_000_000}),
    ("quantile-l1-wide", {"columns": 50_000}),
    ("quantile-group-wide", {"columns": 50_000}),
    ("featurewise-wide", {"columns": 50_000}),
]

CHOICES = [
    ("L2", "FeatureWise", "none"),
    ("L2", "Cardinality", "none"),
    ("L2", "NormCoupled", "none"),
    ("L2", "EntryWise", "none"),
    ("Quantile", "FeatureWise", "none"),
    ("Quantile", "Cardinality", "none"),
    ("Quantile", "none", "KSupport"),
    ("Quantile", "none", "OWL"),
    ("SquaredError", "none", "L1"),
]

_N_PAIRS, _N_POSITIONS = 15, 9


def seconds(work):
    robustreg(work)  # Makes the data. It also claims the memory, which is slow the first time.
    return median_seconds(partial(robustreg, work))[0]


def peak_over_x(work):
    """The most memory in use at once, the caller's X included, in units of X."""
    work.strength  # noqa: B018 (the data is made before the count starts)
    tracemalloc.start()
    robustreg(work)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1 + peak / work.data[0].nbytes


def larger():
    print_heading("Workload", "Time", "Ten times larger", "Time", "Ratio", "Peak memory")
    for name, change in TENFOLD:
        small, large = WORKLOADS[name], WORKLOADS[name].but(**change)
        before, after = (
            np.array([seconds(work.but(seed=seed)) for seed in SEEDS]) for work in (small, large)
        )
        size, memory = f"{large.rows:,}×{large.columns:,}", f"{peak_over_x(large):.2f} X"
        print_row(name, spread(before), size, spread(after), spread(after / before, times), memory)


def regularizers():
    penalties = {"l1": "ℓ1", "group": "Groups", "owl": "OWL", "ksupport": "k-support"}
    print_heading("Size and loss", *penalties.values())
    for rows, columns, loss, share in [
        (100, 20, "quantile", 0.3),
        (100, 20, "squared", 0.3),
        (20_000, 100, "quantile", 0.02),
    ]:
        works = (Workload(rows, columns, loss, kind, share) for kind in penalties)
        cells = (spread([seconds(work.but(seed=seed)) for seed in SEEDS]) for work in works)
        print_row(f"{rows:,}×{columns}, {loss}", *cells)


def learned_seconds(seed, is_offset, norm, share):
    """The second reading has a bias, four common factors and some noise of its own."""
    (X, y), rng = Workload(200, 5000, "l2", "l1", 0, seed=seed).data, np.random.default_rng(seed)
    mixing = np.c_[np.ones(_N_PAIRS), rng.standard_normal((_N_PAIRS, 4))]
    errors = 0.3 * mixing @ rng.standard_normal((5, 5000)) + rng.normal(0, 0.1, (_N_PAIRS, 5000))
    noise = rr.sizing.from_pairs(X[:_N_PAIRS], X[:_N_PAIRS] + errors)
    region = rr.Offset(noise) if is_offset else noise
    penalty = norm and share * rr.Problem(X, y, penalty=norm).critical_scale() * norm
    took, fit = median_seconds(
        lambda: rr.Problem(X, y, uncertainty=region, penalty=penalty).solve()
    )
    assert fit.status == "optimal"
    return took


def learned():
    """A penalty's strength is a share of the one that is critical with no set."""
    print_heading(f"Penalty, at 200×5,000 with {_N_PAIRS} pairs", "`Covariance`", "`Offset`")
    norms = {"ℓ1": rr.L1(), "groups": rr.GroupL2(np.arange(5000) // GROUP)}
    cases = {f"{name}, {s}": (norm, s) for name, norm in norms.items() for s in (0.3, 0.1)}
    for name, case in ({"none": (None, 0)} | cases).items():
        cells = ([learned_seconds(seed, kind, *case) for seed in SEEDS] for kind in (False, True))
        print_row(name, *map(spread, cells))


def updates(seed, loss, region, penalty):
    """The times from a new value of the scale slider to the panel's new contents, along it."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, 500))
    panel = rr.explore(rr.Problem(X, X[:, :10].sum(axis=1) + rng.standard_normal(200)))
    for control, value in {"k": K, "loss": loss, "set": region, "penalty": penalty}.items():
        panel.controls[control].value = value
    slider, found = panel.controls["scale"], []
    for position in np.linspace(slider.max, slider.min, _N_POSITIONS):
        start = time.perf_counter()
        slider.value = 10**position
        found.append(time.perf_counter() - start)
        assert panel.solution.status == "optimal"
    return found


def explorer():
    print_heading("Loss, at 200×500", "Set", "Penalty", "Median update", "Longest")
    for choice in CHOICES:
        found = np.array([updates(seed, *choice) for seed in SEEDS])
        print_row(*choice, spread(np.median(found, axis=1)), spread(found.max(axis=1)))


TABLES = {table.__name__: table for table in (larger, regularizers, learned, explorer)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}")
    with threadpool_limits(1):
        for name in parser.parse_args().tables or TABLES:
            TABLES[name]()


if __name__ == "__main__":
    main()
