"""The outer loop spends nothing on what it knows already, or on what cannot succeed."""

import numpy as np
import pytest

import robustreg as rr
from robustreg.solvers._lower_bound import _Bound
from robustreg.solvers.native._outer import working_set
from robustreg.solvers.native._outer.working_set import WorkingSet

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 600))
y = X[:, :20].sum(axis=1) + rng.standard_t(3, 150)


def test_no_dual_is_repaired_while_features_are_missing(monkeypatch):
    monkeypatch.setattr(working_set, "_PINBALL_STAGES", ())  # Every round runs to its end.
    monkeypatch.setattr(_Bound, "repaired", lambda _: pytest.fail("It tried a repair."))
    problem = rr.Problem(X, y, loss=rr.Quantile(0.5), penalty=0.02 * rr.L1())
    solution = problem.solve("native")
    assert solution.status == "optimal" and np.count_nonzero(solution.coef) > 90


def test_only_a_round_after_few_violators_skips_the_rough_check(monkeypatch):
    rounds, run = [], WorkingSet._round

    def recorded(self, chosen, errors, is_cold):
        found = run(self, chosen, errors, is_cold)
        rounds.append((len(errors), np.delete(self._g.violators(), chosen).sum() / len(chosen)))
        return found

    monkeypatch.setattr(WorkingSet, "_round", recorded)
    rr.Problem(X, y, loss=rr.Quantile(0.5), penalty=0.02 * rr.L1()).solve("native")
    n_checks, missing = np.array(rounds).T
    assert set(n_checks[1:]) == {1, 2}
    assert ((n_checks[1:] == 1) == (missing[:-1] <= working_set._CAN_WAIT)).all()
