"""For tests of data in blocks: small samples and bands, and an array that counts its passes."""

import dask
import dask.array as da
import pytest

import robustreg as rr
from robustreg._data.blocks import survey
from robustreg.problem import model_of
from robustreg.solvers._certificate import gap_scale
from robustreg.solvers.blocks import _band


def scaled_down(sample_rows, band_rows):
    """A fixture that makes the sample and the band a small part of the rows, as real ones are."""

    @pytest.fixture(autouse=True)
    def small_scale(monkeypatch):
        monkeypatch.setattr(survey, "_SAMPLE_ENTRIES", 20 * sample_rows)
        monkeypatch.setattr(_band, "_BAND_ENTRIES", 20 * band_rows)
        with dask.config.set(scheduler="synchronous"):
            yield

    return small_scale


def least_rows():
    """A fixture that gives the sample and the band as few rows a column as the widest data has."""

    @pytest.fixture(autouse=True)
    def smallest(monkeypatch):
        for name in ("_SAMPLE_ENTRIES", "_LARGE_ENTRIES"):
            monkeypatch.setattr(survey, name, 0)
        for name in ("_BAND_ENTRIES", "_LARGE_ENTRIES"):
            monkeypatch.setattr(_band, name, 0)
        with dask.config.set(scheduler="synchronous"):
            yield

    return smallest


class Counted:
    """An array in uneven blocks, one of them empty, which counts the passes over it.

    Just one of the `cuts` must have 1,000 rows.
    """

    def __init__(self, values, cuts=None):
        self.passes = 0
        blocks = da.from_array(values, (cuts or (1000, 0, len(values) - 3000, 2000), -1))
        self.array = blocks.map_blocks(self._seen, meta=values[:0], name="counted")

    def _seen(self, block):
        self.passes += len(block) == 1000
        return block


def passes_of_a_right_fit(X, y, tol=1e-8, *, may_be_tiny=False, **declared):
    """If the loss `may_be_tiny`, errors are relative to the gap's floor where that is larger."""
    counted = Counted(X)
    solution = rr.Problem(counted.array, y, **declared).solve(tol=tol)
    whole = rr.Problem(X, y, **declared)
    least = whole.solve().objective
    assert solution.status == "optimal"
    if may_be_tiny:
        scale = gap_scale(model_of(whole), solution.objective)
        assert abs(solution.objective - least) <= tol * scale
        assert solution.objective - least <= (solution.gap + 1e-11) * scale
    else:
        assert solution.objective == pytest.approx(least, rel=tol)
        assert solution.objective * (1 - solution.gap) <= least * (1 + 1e-11)
    return counted.passes
