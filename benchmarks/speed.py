"""Single fits beside their peers: python -m benchmarks.speed [NAME ...] [--seeds N] [--cap S]."""

import argparse

from benchmarks import entrants
from benchmarks.command import print_heading, print_row
from benchmarks.timing import short, spread, timed, times
from benchmarks.workloads import WORKLOADS

_QUALIFIES = 1e-6
"""A peer counts if its objective is within this of ours."""

_HOPELESS = 2.0
"""A peer is stopped at this many times the fastest qualified peer's time, or at two seconds."""

_COMPILING = 60
"""Seconds for a workload's one untimed run, in which Numba caches what only large fits use."""


def race(work, peers, cap, is_first):
    """Our seconds, and those of each peer that reached our objective before it was stopped."""
    work.strength  # noqa: B018 (the data is made once, before any process is forked)
    if is_first:
        timed(entrants.robustreg, work, _COMPILING)
    ours, qualified = timed(entrants.robustreg, work, cap), {}
    for peer, solve in peers.items():
        limit = min([cap, *(max(2, _HOPELESS * seconds) for seconds in qualified.values())])
        theirs = timed(solve, work, limit)
        if theirs.objective is not None:
            assert ours.objective <= theirs.objective * (1 + 1e-8), f"{peer} beat a certified fit."
            if theirs.objective <= ours.objective * (1 + _QUALIFIES):
                qualified[peer] = theirs.seconds
    return ours.seconds, qualified


def row(name, n_seeds, cap):
    """Every peer runs on the first seed. If some qualify there, only those run on the others."""
    peers, ours, theirs, winners = entrants.peers(WORKLOADS[name].drawn(0)), [], [], []
    for seed in range(n_seeds):
        seconds, qualified = race(work := WORKLOADS[name].drawn(seed), peers, cap, seed == 0)
        if qualified and seed == 0:
            peers = {peer: peers[peer] for peer in qualified}
        ours.append(seconds)
        theirs.append(min(qualified.values(), default=cap))
        winners.append(min(qualified, key=qualified.get, default=None))
    over = "over " if None in winners else ""
    return [
        name,
        f"{work.rows:,}×{work.columns:,}",
        spread(ours),
        " or ".join(sorted(set(winners) - {None})) or "none finished",
        over + (spread(theirs) if any(winners) else short(cap)),
        over + spread([b / a for a, b in zip(ours, theirs, strict=True)], times),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(WORKLOADS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cap", type=float, default=20, help="seconds before a peer is stopped")
    arguments = parser.parse_args()
    print_heading("Workload", "Size", "robustreg", "Fastest peer", "Its time", "Speed-up")
    for name in arguments.names or WORKLOADS:
        print_row(*row(name, arguments.seeds, arguments.cap))


if __name__ == "__main__":
    main()
