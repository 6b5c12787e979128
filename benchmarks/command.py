"""What the benchmark commands share: Markdown tables, and their command lines."""

import argparse
import warnings
from collections import Counter

from threadpoolctl import threadpool_limits


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|", flush=True)


def run_comparison(description, compare):
    """The command line `[WORD ...] [--seeds N]`. It calls `compare(words, seeds)` on one thread."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        compare(arguments.words, range(arguments.seeds))


def run_stress_test(description, judge, count, **kinds):
    """The command line `[--KIND] [COUNT] [FIRST]`. It judges COUNT seeds, and prints a tally.

    A judge takes a seed, and returns a description of its problem and whether each finding holds.
    Each of `kinds` is a judge that a flag puts in place of `judge`.
    """
    parser = argparse.ArgumentParser(description=description)
    flags = parser.add_mutually_exclusive_group()
    for name, other in kinds.items():
        flags.add_argument(f"--{name}", dest="judge", action="store_const", const=other)
    parser.add_argument("count", type=int, nargs="?", default=count)
    parser.add_argument("first", type=int, nargs="?", default=0)
    given, tally = parser.parse_args(), Counter()
    warnings.simplefilter("ignore", UserWarning)
    with threadpool_limits(1):
        for seed in range(given.first, given.first + given.count):
            problem, findings = (given.judge or judge)(seed)
            tally.update({name: int(found) for name, found in findings.items()})
            if found := [name for name, is_found in findings.items() if is_found]:
                print(seed, problem, found, flush=True)
    print(f"Of {given.count} problems:", *(f"{n} {name}" for name, n in tally.items()), sep="\n  ")
