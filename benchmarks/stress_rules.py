"""Every loss and set on random problems: python -m benchmarks.stress_rules [COUNT] [FIRST].

A solution that claims to be optimal is wrong if the counterpart, solved as plain CVXPY, beats it,
or if its worst case does not come to its objective.
"""

import sys
import warnings
from collections import Counter
from contextlib import suppress

import cvxpy as cp
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.random_problems import random_robust_problem


def findings(problem):
    try:
        solution = problem.solve()
    except rr.NoExactCounterpartError:
        return ["refused: no rule"]
    except rr.SpecificationError as refusal:
        if "no minimizer" not in str(refusal):
            raise
        return ["refused: separable"]
    except rr.SolverError:
        return ["solved", "UNCERTIFIED"]
    if solution.status != "optimal":
        return ["solved", "UNCERTIFIED"]
    null = problem.replace(uncertainty=None, penalty=None).objective(0)
    slack = 2e-8 * max(solution.objective, 1e-4 * null)
    penalty = 0 if problem.penalty is None else problem.penalty(solution.coef)
    missed = solution.objective - penalty - solution.worst_case().loss
    is_attained = missed >= -slack and (missed <= 5 * slack or not solution.exact)
    is_beaten = rival(problem) < solution.objective - slack
    return ["solved", *["WRONGLY OPTIMAL"] * is_beaten, *["NOT ATTAINED"] * (not is_attained)]


def rival(problem):
    model = problem.compile().to_cvxpy()
    with suppress(cp.SolverError):
        model.problem.solve("CLARABEL", tol_gap_rel=1e-10, tol_gap_abs=0, max_iter=60)
    if model.coef.value is None:
        return float("inf")
    coef = model.coef.value if problem.bounds is None else model.coef.value.clip(*problem.bounds)
    return problem.objective(coef, float(model.intercept.value))


def main(count=500, first=0):
    tally = Counter()
    for seed in range(first, first + count):
        problem, description = random_robust_problem(seed)
        tally.update(found := findings(problem))
        if any(finding.isupper() for finding in found):
            print(seed, description, found[1:], flush=True)
    print(f"Of {count} problems:", *(f"{n} {name}" for name, n in tally.items()), sep="\n  ")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
