"""Subclasses of the built-in norms and sets."""

import pytest

import robustreg as rr
from tests import reference


@pytest.mark.parametrize(
    "parent, method, base",
    [
        (rr.L1, "to_cvxpy", "Norm"),
        (rr.GroupL2, "__call__", "Norm"),
        (rr.CustomNorm, "to_cvxpy", "Norm"),
        (type("Renamed", (rr.L2,), {}), "to_cvxpy", "Norm"),
        (rr.FeatureWise, "definition", "UncertaintySet"),
        (rr.EntryWise, "balls", "UncertaintySet"),
    ],
)
def test_a_definition_that_the_solvers_ignore_is_warned_of(parent, method, base):
    with pytest.warns(UserWarning, match=f"Mine overrides {method}.*subclass {base} "):
        type("Mine", (parent,), {method: lambda self, *arguments: None})


@pytest.mark.parametrize(
    "parent, arguments",
    [
        (rr.FeatureWise, [0.5]),
        (rr.RowWise, [0.1]),
        (rr.NormCoupled, [rr.L2(), 0.5]),
        (rr.Cardinality, [1, 0.5]),
    ],
)
def test_a_subclass_of_a_set_may_take_other_arguments(parent, arguments):
    class Sensor(parent):
        def __init__(self, model):
            super().__init__(*arguments)
            self.model = model

    X, y = reference.data(12, 3)
    own, same = (rr.Problem(X, y, uncertainty=2 * U) for U in (Sensor("A"), parent(*arguments)))
    assert own.solve().objective == same.solve().objective
