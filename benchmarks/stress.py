"""Looking for false certificates: python -m benchmarks.stress [--KIND] [COUNT] [FIRST].

Random problems set the native solver against Clarabel. Fits of real tables are set against
references that share no code with the library: --tables has bounds and constraints, --penalties has
ordinary and faint penalties, and --noncrossing has joint fits of several quantiles.
"""

from functools import partial

import numpy as np

import robustreg as rr
from benchmarks.command import run_stress_test
from benchmarks.random_problems import random_problem
from benchmarks.real_tables import joint_fit, penalized_problem, real_problem


def is_beaten(problem, solution, rival):
    """Whether an objective of `rival` shows that `solution` is further off than its gap says."""
    level = np.median(problem.y) if problem.fit_intercept else 0.0
    null = problem.objective(np.zeros(problem.X.shape[1]), level)
    is_squared = problem.loss == rr.SquaredError()
    floor = 1e-4 * (np.sqrt(null * solution.objective) if is_squared else null)
    return exceeds(solution.objective, solution.gap, floor, rival)


def exceeds(objective, gap, floor, rival):
    return objective > rival + (max(gap, 1e-8) + 1e-8) * max(objective, floor)


def judge_random(seed):
    problem, description = random_problem(seed)
    native, conic = problem.solve("native"), problem.solve("clarabel")
    return description, {
        "native with a false bound": is_beaten(problem, native, conic.objective),
        "Clarabel with a false bound": is_beaten(problem, conic, native.objective),
        "native uncertified": native.status != "optimal",
        "Clarabel uncertified": conic.status != "optimal",
        "both uncertified": "optimal" not in (native.status, conic.status),
    }


def judge_table(draw, seed):
    problem, description, reference = draw(seed)
    solution = problem.solve()
    return f"{description}, gap {solution.gap:.0e}", {
        "with a false bound": is_beaten(problem, solution, reference),
        "uncertified": solution.status != "optimal",
        "without a reference": reference == np.inf,
    }


def judge_joint(seed):
    description, gap, reached, null, reference = joint_fit(seed)
    return f"{description}, gap {gap:.0e}", {
        "with a false bound": exceeds(reached, gap, 1e-4 * null, reference),
        "uncertified": gap > 1e-8,
    }


if __name__ == "__main__":
    run_stress_test(
        __doc__,
        judge_random,
        2000,
        tables=partial(judge_table, real_problem),
        penalties=partial(judge_table, penalized_problem),
        noncrossing=judge_joint,
    )
