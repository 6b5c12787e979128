"""Past a limit, the refusal comes before the memory is taken, and can be overridden."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import robustreg as rr
from robustreg.solvers import _conic
from tests import reference

UNDER_A_CAP = """
import resource
import numpy as np, scipy.sparse as sp, robustreg as rr

def problem(n, m, make=np.ones, **arguments):
    return rr.Problem(make((n, m)), np.arange(n) % 7, **arguments)

def diagonal(shape):
    return sp.eye_array(*shape)

noise = rr.FeatureWise(1)
weighted = {"loss": rr.Quantile(0.3), "fit_intercept": False, "sample_weight": np.full(9, 10**9)}
too_large = [
    lambda: problem(60_000, 100, uncertainty=rr.RowWise(1)).solve("clarabel"),
    lambda: problem(50_000, 50_000, diagonal).solve("scs"),
    lambda: problem(20, 30_000, penalty=rr.OWL.slope(30_000)).solve("clarabel"),
    lambda: problem(9, 2, uncertainty=noise, **weighted).solve(),
    lambda: problem(100_000, 100_000, diagonal, uncertainty=noise).worst_case(1).toarray(),
    lambda: (noise + rr.RowWise(1)).contains(np.ones((5_000, 200))),
]
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 500 * 2**20,) * 2)
for attempt in too_large:
    try:
        attempt()
    except rr.SpecificationError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc and rlimit")
def test_each_refusal_takes_under_half_a_gigabyte(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    run = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True)
    refusals = run.stdout.decode().splitlines()
    assert len(refusals) == 6, run.stderr.decode()
    for refusal in refusals:
        assert "ignore_limits" in refusal


def test_limits_are_lifted_only_inside_the_block(monkeypatch):
    monkeypatch.setattr(_conic, "ENTRIES", replace(_conic.ENTRIES, most=10))
    problem = rr.Problem(*reference.data(9))
    with rr.ignore_limits():
        assert np.isfinite(problem.solve("clarabel").objective)
    with pytest.raises(rr.SpecificationError, match=r"needs 36 .* limit of 10\. Use"):
        problem.solve("clarabel")
