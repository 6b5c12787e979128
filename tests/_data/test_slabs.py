"""What a pass does with a few thousand rows: its memory, its checksum and its sample."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robustreg._data.blocks import BlockData, Slab, survey
from robustreg._data.blocks.pool import Pool

X = np.random.default_rng(0).integers(-1, 2, size=(40, 3)).astype(float)


@pytest.mark.parametrize("order", "CF")
def test_memory_is_lent_again_only_when_no_view_of_it_is_left(order):
    pool, like = Pool(), np.array(X, order=order)
    first = pool.empty_like(like, extra_columns=1)
    assert first.shape == (40, 4) and first.flags[f"{order}_CONTIGUOUS"]
    address, view = first.ctypes.data, first.T[1:][::2]
    del first
    second = pool.empty_like(like)
    assert not np.shares_memory(view, second)
    del view
    assert pool.empty_like(like).ctypes.data == address


@given(st.sets(st.integers(0, X.size - 1), min_size=1), st.sampled_from("CF"))
def test_the_checksum_sees_any_change_of_signs(entries, order):
    def checksum(values):
        return Slab(np.array(values, order=order), X[:, 0], np.ones(40), (0, 0), {}).checksum()

    changed = X.copy()
    changed.flat[list(entries)] *= -1
    assert checksum(changed) != checksum(X) == checksum(X.copy())


@pytest.mark.parametrize(
    ("chunks", "least"), [((1000,) * 40, 2000), ((20_000, *(500,) * 40), 1200)], ids=["even", "not"]
)
def test_the_sample_of_many_blocks_stands_for_all_their_rows(chunks, least, monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE_ENTRIES", 20 * 2000)
    at = np.arange(40_000)
    is_early, is_alone = at < 20_000, at == 1234
    rows = da.from_array(np.c_[is_early, is_alone].astype(float), (chunks, -1))
    with dask.config.set(scheduler="synchronous"):
        sample = BlockData(rows, at.astype(float), None, False).sample
    assert least <= len(sample.y) <= 2000 and 1234 in sample.y
    assert np.average(sample.X[:, 0], weights=sample.weights) == approx(0.5, abs=0.05)
