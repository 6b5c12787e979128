import pytest

from robustreg import SpecificationError
from robustreg._data.axis import Axis

AXIS = Axis(3, ["age", "town[b]", "town[c]"], terms=["age", "town", "town"])


def test_a_term_stands_for_all_its_columns():
    assert AXIS.positions(["town", "age"], "on") == (1, 2, 0)
    assert AXIS.spread({"town": 2, ...: 1}, "radii") == [1, 2, 2]
    assert AXIS.subset([2, 0], "part").positions(["town"], "on") == (0,)


def test_a_term_and_one_of_its_columns_may_not_both_be_named():
    with pytest.raises(SpecificationError, match="twice"):
        AXIS.spread({"town": 2, "town[b]": 3, ...: 1}, "radii")
