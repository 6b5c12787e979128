"""Problems that were hard for the native solver. Each file in cases/ is named for the cause."""

import json
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import robustreg as rr

CASES = sorted((Path(__file__).parent / "cases").glob("*.npz"))


def declaration(spelled):
    if "factor" in spelled:
        return spelled["factor"] * declaration(spelled["of"])
    if "sum" in spelled:
        return reduce(add, map(declaration, spelled["sum"]))
    return getattr(rr, spelled["class"])(**spelled["arguments"])


def test_the_cases_are_found():
    assert len(CASES) >= 13


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_stored_case_is_certified(path):
    with np.load(path) as stored:
        problem = rr.Problem(
            sp.csc_array(stored["X"]) if stored["is_sparse"] else stored["X"],
            stored["y"],
            loss=declaration(json.loads(str(stored["loss"]))),
            penalty=declaration(json.loads(str(stored["penalty"]))),
            fit_intercept=bool(stored["fit_intercept"]),
            sample_weight=stored.get("sample_weight"),
        )
    assert problem.solve("native", max_iter=1000).status == "optimal"
