"""Print the tables of docs/explanation/evidence.md."""

import argparse
import warnings

import numpy as np

from benchmarks.command import print_heading, print_row
from benchmarks.evidence import studies
from robustreg.estimators import GridEdgeWarning

STUDIES = {"instruments": studies.instruments, "tables": studies.tables, "worst": studies.worst}


def cell(errors, is_best):
    """The mean and its standard error. A second figure for each split follows in brackets."""
    first, *others = np.reshape(errors, (len(errors), -1)).T
    decimals = max(2 - int(np.floor(np.log10(first.mean()))), 0)
    mean = f"{first.mean():.{decimals}f}"
    stderr = f"{first.std(ddof=1) / np.sqrt(len(first)):.{decimals}f}"
    extra = "".join(f" ({other.mean():.{decimals}f})" for other in others)
    return f"{f'**{mean}**' if is_best else mean} ± {stderr}{extra}"


def report(rows):
    """A Markdown table, which ends with each method's mean ratio to the first, and to the best."""
    means = []
    for setting, errors in rows:
        if not means:
            print_heading("Setting", *errors)
        means.append([np.reshape(one, (len(one), -1))[:, 0].mean() for one in errors.values()])
        cells = map(cell, errors.values(), np.equal(means[-1], min(means[-1])))
        print_row(setting, *cells)
    means = np.array(means)
    to_best = means / means.min(axis=1, keepdims=True)
    for label, ratios in {
        "Mean ratio to RidgeCV": (means / means[:, :1]).mean(axis=0),
        "Mean ratio to the best": to_best.mean(axis=0),
        "Largest ratio to the best": to_best.max(axis=0),
    }.items():
        print_row(label, *(f"{ratio:.2f}" for ratio in ratios))


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.evidence", description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--splits", type=int, default=20, help="random splits for each setting")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first split")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"no study is called {unknown.pop()}")
    if arguments.splits < 2:
        parser.error("a standard error takes at least 2 splits")
    warnings.simplefilter("ignore", GridEdgeWarning)
    for name in arguments.studies or STUDIES:
        print(f"\n{name}: {STUDIES[name].__doc__}")
        report(STUDIES[name](range(arguments.seed, arguments.seed + arguments.splits)))


if __name__ == "__main__":
    main()
