"""A common offset on the native solver, and its critical scale."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx

import robustreg as rr

RNG = np.random.default_rng(0)
X = RNG.normal(size=(21, 30)) * (RNG.random((21, 30)) < 0.7)
y = 4 + X[:, :3] @ [3, -2, 1] + 0.3 * RNG.normal(size=21)
F = 0.2 * RNG.normal(size=(3, 30))
DRIFT = rr.Offset(rr.FeatureWise(0.1, per_sample=True))
GROUPS = rr.GroupL2(np.arange(30).reshape(10, 3).tolist())


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_an_ellipsoid_gives_weighted_ridge_regression(container):
    weights, part, factor = np.arange(21) % 3, X[:, :5], F[:, :5]
    Z = part - np.average(part, axis=0, weights=weights)
    gram = Z.T * weights @ Z + weights.sum() * factor.T @ factor
    region = rr.Offset(rr.Covariance(factor=factor))
    problem = rr.Problem(container(part), y, uncertainty=region, sample_weight=weights)
    assert problem.solve("native").coef == approx(np.linalg.solve(gram, Z.T * weights @ y))


@pytest.mark.parametrize("loss", [2 * rr.L2(), rr.SquaredError()], ids=repr)
@pytest.mark.parametrize(
    "region, penalty",
    [
        (rr.Offset(rr.Covariance(factor=F)), 0.3 * rr.L1()),
        (rr.Offset(rr.Covariance(factor=F)), 0.3 * GROUPS),
        (rr.Offset(rr.Covariance(factor=F)) + rr.FeatureWise(0.5) + rr.ResponseNoise(1), None),
        (rr.Offset(rr.RowWise(0.2)), None),
        (DRIFT, None),
        (DRIFT, 0.3 * GROUPS),
        (0.02 * DRIFT, 1e-3 * rr.L1()),  # The fit interpolates on one side of the best price.
    ],
)
def test_the_native_optimum_is_clarabels(region, penalty, loss):
    problem = rr.Problem(X, y, loss=loss, uncertainty=region, penalty=penalty)
    native, conic = problem.solve("native"), problem.solve("clarabel")
    assert native.gap <= 1e-8 and native.objective == approx(conic.objective, rel=3e-8)
    assert native.dual == approx(conic.dual, abs=2e-3 * np.abs(conic.dual).max())


@pytest.mark.parametrize("penalty", [None, 0.5 * rr.L1()], ids=repr)
@pytest.mark.parametrize("kind", [rr.Offset, lambda region: region], ids=["offset", "covariance"])
def test_a_wide_factor_never_becomes_a_square_matrix(kind, penalty):
    rng = np.random.default_rng(1)
    wide, factor = rng.normal(size=(20, 3000)), rng.normal(size=(4, 3000))
    region = kind(rr.Covariance(factor=factor))
    tracemalloc.start()
    solution = rr.Problem(wide, wide[:, 0], uncertainty=region, penalty=penalty).solve("native")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.status == "optimal" and peak < 8 * 3000**2 / 3


def test_each_point_of_a_path_is_the_solution_at_its_scale():
    region, penalty = rr.Offset(rr.Covariance(factor=F)), rr.L1()
    path = rr.Problem(X, y, uncertainty=region, penalty=penalty).path(n_scales=4, solver="native")
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]
    for scale, objective in zip(path.scales, path.objectives, strict=True):
        alone = rr.Problem(X, y, uncertainty=scale * region, penalty=scale * penalty)
        assert objective == approx(alone.solve("clarabel").objective)


@pytest.mark.parametrize(
    "options",
    [{"loss": rr.Quantile(0.5)}, {"penalty": rr.L1()}, {"fit_intercept": False}],
    ids=repr,
)
def test_coefficients_vanish_at_the_critical_scale(options):
    problem = rr.Problem(X[:, :3], y, uncertainty=DRIFT, **options)
    path = problem.path(problem.critical_scale() * np.array([1.01, 0.9]))
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]


@pytest.mark.parametrize(
    "options",
    [{}, {"penalty": rr.L1([1, 0, 1])}, {"loss": rr.Quantile(0.5)}, {"loss": rr.Hinge()}],
    ids=repr,
)
def test_an_infinite_critical_scale_is_named(options):
    # With an even number of rows, a whole interval of intercepts fits the median equally well.
    target = y[:20] > np.median(y[:20]) if options.get("loss") == rr.Hinge() else y[:20]
    problem = rr.Problem(X[:20, :3], target, uncertainty=DRIFT, **options)
    with pytest.raises(rr.SpecificationError, match="infinite"):
        problem.critical_scale()
