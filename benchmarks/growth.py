"""Time and memory on larger, smaller and other data: python -m benchmarks.growth."""

import tracemalloc
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.entrants import robustreg
from benchmarks.timing import median_seconds, short
from benchmarks.workloads import WORKLOADS, Workload

TENFOLD = [
    ("quantile-plain-huge", {"rows": 2_000_000}),
    ("quantile-l1-wide", {"columns": 50_000}),
    ("quantile-group-wide", {"columns": 50_000}),
    ("featurewise-wide", {"columns": 50_000}),
]


def seconds(work):
    robustreg(work)  # Makes the data. It also claims the memory, which is slow the first time.
    return median_seconds(partial(robustreg, work))[0]


def peak_over_x(work):
    """The most memory in use at once, the caller's X included, in units of X."""
    tracemalloc.start()
    robustreg(work)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1 + peak / work.data[0].nbytes


def other_data():
    print("\n| Workload | Seed 1 | Seed 2, with X stored by row |\n|---|---|---|")
    for name, work in WORKLOADS.items():
        times = [short(seconds(other)) for other in (work.but(seed=1), work.but(seed=2, order="C"))]
        print(f"| {name} |", " | ".join(times), "|", flush=True)


def main():
    print(
        "| Workload | Time | Ten times larger | Time | Ratio | Peak memory |\n" + "|---" * 6 + "|"
    )
    for name, change in TENFOLD:
        small, large = WORKLOADS[name].but(), WORKLOADS[name].but(**change)
        before, after = seconds(small), seconds(large)
        cells = [name, short(before), f"{large.rows:,}×{large.columns:,}", short(after)]
        print(
            "|",
            " | ".join(cells),
            f"| {after / before:.1f} | {peak_over_x(large):.2f} X |",
            flush=True,
        )
    penalties = ["l1", "group", "owl", "ksupport"]
    print("\n| Size and loss |", " | ".join(penalties), "|\n|---|---|---|---|---|")
    for rows, columns, loss, share in [
        (100, 20, "quantile", 0.3),
        (100, 20, "squared", 0.3),
        (20_000, 100, "quantile", 0.02),
    ]:
        times = [short(seconds(Workload(rows, columns, loss, kind, share))) for kind in penalties]
        print(f"| {rows:,}×{columns}, {loss} |", " | ".join(times), "|", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
        other_data()
