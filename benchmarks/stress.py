"""Native against Clarabel on random problems: python -m benchmarks.stress [COUNT] [FIRST]."""

import sys
import warnings
from collections import Counter

import numpy as np
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.random_problems import random_problem


def is_beaten(problem, solution, rival):
    """Whether `rival` shows that `solution`, which claims a gap of 1e-8, is further off."""
    level = np.median(problem.y) if problem.fit_intercept else 0.0
    null = problem.objective(np.zeros(problem.X.shape[1]), level)
    is_squared = problem.loss == rr.SquaredError()
    floor = 1e-4 * (np.sqrt(null * solution.objective) if is_squared else null)
    return solution.objective > rival.objective + 2e-8 * max(rival.objective, floor)


def main(count=2000, first=0):
    tally = Counter()
    for seed in range(first, first + count):
        problem, description = random_problem(seed)
        native, conic = problem.solve("native"), problem.solve("clarabel")
        findings = {
            "native wrongly optimal": native.status == "optimal"
            and is_beaten(problem, native, conic),
            "Clarabel wrongly optimal": conic.status == "optimal"
            and is_beaten(problem, conic, native),
            "native uncertified": native.status != "optimal",
            "Clarabel uncertified": conic.status != "optimal",
            "both uncertified": "optimal" not in (native.status, conic.status),
        }
        tally.update(findings)
        if any(findings.values()):
            print(
                seed, description, [name for name, found in findings.items() if found], flush=True
            )
    print(
        f"Of {count} problems:",
        *(f"{int(times)} {name}" for name, times in tally.items()),
        sep="\n  ",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.ConvergenceWarning)
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
