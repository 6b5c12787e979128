"""Each workload beside its peers: python -m benchmarks.speed [NAME ...] [--seed N] [--cap S]."""

import argparse
from functools import partial

from benchmarks import entrants
from benchmarks.timing import short, timed
from benchmarks.workloads import WORKLOADS

_QUALIFIES = 1e-6
"""A peer counts if its objective is within this of the best that anyone found."""

_HOPELESS = 2.0
"""A peer is stopped at this many times the fastest qualified peer's time, or at five seconds."""


def row(name, work, cap):
    work.strength  # noqa: B018 (the data is made once, before any process is forked)
    ours = timed(entrants.robustreg, work, cap)
    results, fastest = {}, None
    for peer, solve in entrants.peers(work).items():
        limit = cap if fastest is None else min(cap, max(5, _HOPELESS * results[fastest].seconds))
        result = results[peer] = timed(solve, work, limit)
        qualifies = result.objective and result.objective <= ours.objective * (1 + _QUALIFIES)
        if qualifies and (fastest is None or result.seconds < results[fastest].seconds):
            fastest = peer
    best = min(r.objective for r in (ours, *results.values()) if r.objective)
    assert ours.objective <= best * (1 + 1e-8), f"a peer beat a certified answer on {name}"
    rival = fastest or ("Clarabel" if "Clarabel" in results else next(iter(results)))
    ratio, bound = (
        results[rival].seconds / ours.seconds,
        "" if results[rival].objective else "over ",
    )
    others = "; ".join(_described(peer, r, best) for peer, r in results.items() if peer != rival)
    verdict = f"{work.target:.3g}×" + (" (missed)" if ratio < work.target else "")
    cells = [name, short(ours.seconds), _described(rival, results[rival], best)]
    return " | ".join(["", *cells, f"{bound}{ratio:.3g}×", verdict, others, ""]).strip()


def _described(peer, result, best):
    if result.objective is None:
        return f"{peer} {result.failure or 'over ' + short(result.seconds)}"
    excess = result.objective / best - 1
    return f"{peer} {short(result.seconds)}" + (
        f", {excess:.0e} high" if excess > _QUALIFIES else ""
    )


def path_row(work, cap):
    """A 50-point path, down to the workload's own strength, against one scikit-learn fit."""

    def path(work):
        fits = entrants.problem(work).path(n_scales=50, min_ratio=work.share)
        assert all(fit.status == "optimal" for fit in fits)
        return fits[-1].coef, fits[-1].intercept

    ours = timed(path, work, cap).seconds
    solvers = (partial(entrants.quantile_regressor, solver=name) for name in ("highs", "highs-ipm"))
    theirs = min(timed(solve, work, cap).seconds for solve in solvers)
    verdict = "4×" + (" (missed)" if theirs < 4 * ours else "")
    rival = f"one scikit-learn fit {short(theirs)}"
    return f"| path | {short(ours)} | {rival} | {theirs / ours:.3g}× | {verdict} | |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(WORKLOADS)}, path")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--order", choices="FC", default="F", help="of a dense X in memory")
    parser.add_argument(
        "--cap", type=float, default=60, help="seconds after which a peer is stopped"
    )
    arguments = parser.parse_args()
    print("| Workload | robustreg | Fastest peer | Speed-up | Target | Other peers |")
    print("|---|---|---|---|---|---|", flush=True)
    for name in arguments.names or [*WORKLOADS, "path"]:
        work = WORKLOADS["quantile-l1-wide" if name == "path" else name].but(
            seed=arguments.seed, order=arguments.order
        )
        print(
            path_row(work, arguments.cap) if name == "path" else row(name, work, arguments.cap),
            flush=True,
        )


if __name__ == "__main__":
    main()
