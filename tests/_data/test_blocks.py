"""Dask collections and memory maps, however they are cut, are read as the arrays that they hold."""

import pickle
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg import sizing

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(300, 3)) + 5, columns=["a", "b", "c"])
FRAME["y"], FRAME["w"] = FRAME.a - FRAME.b + rng.normal(size=300), rng.integers(0, 3, 300)
NAMES = ["a", "b", "c"]
NOISE = rr.FeatureWise({"c": 0.5, ...: 0.01}, per_sample=True)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def fitted(frame, y=None):
    y = frame.y if y is None else y
    return rr.Problem(frame[NAMES], y, sample_weight=frame.w, uncertainty=NOISE).solve()


cuts = st.lists(st.integers(0, 300), max_size=4).map(lambda at: np.diff([0, *sorted(at), 300]))


@settings(max_examples=15)
@given(of_X=cuts, of_y=cuts, is_unknown=st.booleans())
def test_any_chunks_give_the_same_fit(of_X, of_y, is_unknown):
    X, y = FRAME[NAMES].to_numpy(), FRAME.y.to_numpy()
    lazy = da.from_array(X, (tuple(of_X), 2)), da.from_array(y, (tuple(of_y),))
    if is_unknown:
        lazy = lazy[0][lazy[0][:, 0] > -99], lazy[1][lazy[1] > -99]
    assert rr.Problem(*lazy).solve().coef == approx(rr.Problem(X, y).solve().coef)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_are_read_by_name_and_may_be_filtered(kind, tmp_path):
    for at in range(3):
        getattr(FRAME[100 * at : 100 * at + 100], f"to_{kind}")(tmp_path / f"{at}.{kind}")
    lazy = getattr(dd, f"read_{kind}")(tmp_path / f"*.{kind}")
    solution = fitted(lazy[lazy.a > 4])
    assert solution.coef == approx(fitted(FRAME[FRAME.a > 4]).coef, abs=1e-6)
    predicted = solution.predict(lazy[["y", "c", "b", "a"]])
    assert dask.is_dask_collection(predicted)
    assert predicted.compute() == approx(solution.predict(FRAME))


def test_a_response_may_be_cut_otherwise_or_be_in_memory():
    lazy, expected = dd.from_pandas(FRAME, 4), fitted(FRAME).coef
    for y in (dd.from_pandas(FRAME.y, 3), FRAME.y, FRAME.y.to_list()):
        assert fitted(lazy, y).coef == approx(expected, abs=1e-6)
    with pytest.raises(rr.SpecificationError, match="y has 299 entries but X has 300"):
        fitted(lazy, FRAME.y[1:])
    with pytest.raises(rr.SpecificationError, match="different pandas indexes"):
        fitted(lazy, FRAME.y[::-1])


@pytest.mark.parametrize("value", [np.nan, np.inf, "text"])
def test_a_bad_value_is_refused_by_its_column(value):
    bad = FRAME.assign(b=[*FRAME.b[:-1], value])
    with pytest.raises(rr.SpecificationError, match=r"column 'b'.*block"):
        fitted(dd.from_pandas(bad, 3))


def test_blocks_of_one_class_each_make_two():
    lazy = dd.from_pandas(FRAME.assign(y=["no"] * 100 + ["yes"] * 200), 3)
    problem = rr.Problem(lazy[NAMES], lazy.y, loss=rr.Logistic())
    assert problem.classes.tolist() == ["no", "yes"] and problem.solve().predict(FRAME).mean() > 0
    with pytest.raises(rr.SpecificationError, match="two"):
        problem.replace(y=lazy.w)


def test_paths_predict_lazily_and_problems_pickle():
    X = da.from_array(FRAME[NAMES].to_numpy(), (100, 2))
    problem = pickle.loads(pickle.dumps(rr.Problem(X, FRAME.y.to_numpy(), penalty=rr.L1())))
    path = problem.path(n_scales=2)
    assert path.predict(X).compute() == approx(path.predict(X.compute()))
    assert path[1].predict(X).compute() == approx(path.predict(X.compute())[:, 1])


def test_a_memory_map_is_copied_only_for_what_needs_all_its_rows(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", float, (500_000, 10))
    X[:] = np.random.default_rng(0).random(X.shape)
    y = X[:, 0] + np.sin(np.arange(len(X)))
    tracemalloc.start()
    solution = rr.Problem(X, y, uncertainty=rr.FeatureWise(1.0)).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.status == "optimal" and peak < X.nbytes
    X[7, 0], before = 2, X[7, 0]
    with pytest.raises(rr.SolverError, match="changed"):
        solution.worst_case()
    X[7, 0] = before
    assert solution.worst_case().loss == approx(solution.objective)


@pytest.mark.parametrize(
    "function",
    [lambda X: sizing.pivotal_strength(X, rr.L2(), rr.L1()), lambda X: sizing.from_pairs(X, X)],
    ids=["pivotal_strength", "from_pairs"],
)
def test_a_function_of_a_whole_table_refuses_a_collection_unread(function):
    unreadable = dask.delayed(pytest.fail)("A block was read.")
    array = da.from_delayed(unreadable, (300, 3), float)
    for table in (array, dd.from_delayed([unreadable], meta=FRAME[:0])):
        with pytest.raises(rr.SpecificationError, match=r"Dask collection.*\.compute\(\)"):
            function(table)


def test_a_partition_is_read_by_its_own_column_names():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])

    def solved(second):
        parts = [table[:20], second[20:]]
        frame = dd.from_map(lambda at: parts[at], [0, 1], meta=table[:0], enforce_metadata=False)
        return rr.Problem(frame, table.a.to_numpy(), loss=rr.SquaredError()).solve()

    assert solved(table[["b", "a"]]).coef == approx([1, 0], abs=1e-9)
    with pytest.raises(rr.SpecificationError, match="lacks 'b'"):
        solved(table[["a"]])


def test_a_column_is_too_small_only_if_it_is_so_in_every_block():
    t = np.linspace(0, 25, 100)
    columns, response = np.c_[t, np.exp(-(t**2))], np.sin(t)
    found = rr.Problem(da.from_array(columns, (10, -1)), response).solve()
    expected = rr.Problem(columns, response).solve().predict(columns)
    assert found.predict(da.from_array(columns, (10, -1))).compute() == approx(expected)
    with pytest.raises(rr.SpecificationError, match="too small"):
        rr.Problem(da.from_array(columns * [1, 1e-200], (10, -1)), response)
