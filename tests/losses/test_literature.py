"""Each row of the manual's table of names, against its objective written out in CVXPY."""

import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from tests import reference

PAGE = (Path(__file__).parents[2] / "docs/how-to/losses.md").read_text(encoding="utf-8")
TABLE = PAGE[PAGE.index("## Names in the literature") : PAGE.index("These are not supported")]
CALLS = dict(re.findall(r"^\| (.+?) \| `(.+?)` \|", TABLE, re.MULTILINE))

N, C, K, GAMMA = 24, 0.1, 5, 4.0
X, y = reference.data(N)
LABELS = np.where(y + np.resize([3, -3, 0], N) > np.median(y), 1.0, -1.0)
D, ROW_GROUPS = np.diff(np.eye(4), axis=0), np.arange(N) % 3
P = (ROW_GROUPS[:, None] == ROW_GROUPS) * 3 / N
NAMES = {"c": C, "k": K, "gamma": GAMMA, "D": D, "P": P, "I": np.eye(N)}
NAMES |= {"groups": [0, 0, 1, 1], "row_groups": ROW_GROUPS}

x = cp.Variable(4)
z = X @ x + cp.Variable()
r, margins, l1, l2 = y - z, cp.multiply(LABELS, z), C * cp.norm1(x), C * cp.norm2(x)
squares = cp.sum_squares(r) / (2 * N)
OBJECTIVES = {
    "Robust least squares": cp.norm2(r) + l2,
    "Robust regression and Lasso": cp.norm2(r) + l1,
    "Induced-norm": cp.norm1(r) + C * cp.pnorm(x, 3),
    "Robust SVM": cp.mean(cp.pos(1 - margins)) + l2,
    "SVM with a ball": cp.mean(cp.pos(1 - margins + l2)),
    "Adversarial training, logistic": cp.mean(cp.logistic(l1 - margins)),
    "Adversarial training, least": cp.mean(cp.square(cp.abs(r) + l1)) / 2,
    "Wasserstein regression": cp.square(cp.norm2(r) / N**0.5 + l1) / 2,
    "Wasserstein logistic": cp.mean(cp.logistic(-margins)) + l2,
    "Support vector regression": cp.mean(cp.pos(cp.abs(r) - 0.5)) + l2,
    "CVaR": cp.sum_largest(cp.abs(r), K) / K + l1 / K**0.5,
    "Worst-group": cp.maximum(*(cp.norm2(r[g::3]) for g in range(3))) + l1,
    "Lasso": squares + l1,
    "Group lasso": squares + C * (cp.norm2(x[:2]) + cp.norm2(x[2:])),
    "Fused lasso": squares + l1 + C * cp.norm1(cp.diff(x)),
    "Anchor": cp.norm2(cp.hstack([r - P @ r, GAMMA**0.5 * P @ r])),
}


@pytest.mark.parametrize("name, objective", list(zip(CALLS, OBJECTIVES, strict=True)))
def test_the_call_minimizes_the_stated_objective(name, objective):
    assert name.startswith(objective)
    arguments = eval(f"dict({CALLS[name]})", vars(rr) | NAMES)
    has_labels = getattr(arguments.get("loss"), "margin", False)
    solution = rr.Problem(X, LABELS if has_labels else y, **arguments).solve()
    assert solution.exact and solution.gap <= 1e-8 and solution.coef.any()
    assert solution.objective == approx(reference.least(OBJECTIVES[objective]), rel=1e-6)


def test_a_fixed_column_of_zeros_bounds_the_errors_of_x_and_y_together():
    bounds = [None] * 4 + [1], [None] * 4 + [1]
    problem = rr.Problem(np.c_[X, 0 * y], y, uncertainty=rr.NormCoupled(rr.L2(), C), bounds=bounds)
    expected = reference.least(cp.norm2(r) + C * cp.norm2(cp.hstack([x, 1])))
    assert problem.solve().objective == approx(expected, rel=1e-6)
