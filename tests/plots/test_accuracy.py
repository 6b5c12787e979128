from itertools import product

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import robustreg as rr

rng = np.random.default_rng(1)
X = rng.normal(size=(9, 2)) * [1, 30]
SIGNS = np.sign(X @ [1, 0.02] + rng.normal(size=9))
LABELS = np.where(SIGNS > 0, "sick", "healthy")
MODEL = LogisticRegression().fit(X, LABELS)
COEF, MARGINS = MODEL.coef_[0], SIGNS * MODEL.decision_function(X)
SCALES = np.array([0, 0.3, 0.7, 1, 2, 5])


def curve(noise, fit=MODEL, rows=slice(None), **arguments):
    problem = rr.Problem(X[rows], LABELS[rows], loss=rr.Hinge(), uncertainty=noise, **arguments)
    return rr.plots.accuracy(problem, fit, SCALES, ax=Figure().subplots()).lines[0].get_ydata()


def test_under_a_box_a_row_is_right_only_if_it_is_at_every_corner():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, LABELS)
    box, corners = np.array([0.5, 9]) + 0.1 * abs(X), [*product([-1, 1], repeat=2)]
    right = [[pipeline.predict(X + c * box * s) == LABELS for s in corners] for c in SCALES]
    expected = np.all(right, axis=1).mean(axis=1)
    assert curve(rr.EntryWise([0.5, 9], 0.1), pipeline) == pytest.approx(expected)
    assert len(set(expected)) > 3


@pytest.mark.parametrize("q", [1, 2, 3])
def test_under_a_shared_budget_no_subset_of_rows_does_more_harm(q):
    noise = rr.FeatureWise([1, 4], norm=rr.Lp(q))
    subsets = np.array([*product([0, 1], repeat=9)])
    costs = np.linalg.norm(subsets * MARGINS.clip(0), q, axis=1) / (abs(COEF) @ [1, 4])
    assert curve(noise) == pytest.approx([1 - subsets[costs <= c].mean(1).max() for c in SCALES])


@pytest.mark.parametrize("order", [1, 2])
def test_under_transport_mass_splits(order):
    costs = (MARGINS.clip(0) / np.linalg.norm(COEF)) ** order / 9
    moved = [
        -linprog(-np.ones(9), [costs], [(0.3 * c) ** order], bounds=(0, 1)).fun for c in SCALES
    ]
    assert curve(rr.Wasserstein(0.3, order=order)) == pytest.approx(1 - np.array(moved) / 9)


def test_under_an_offset_all_rows_move_together():
    shifts = np.linspace(-1, 1, 2001)[:, None] * (abs(COEF) @ [0.4, 4])
    expected = [(MARGINS + c * shifts * SIGNS > 0).mean(axis=1).min() for c in SCALES]
    assert curve(rr.Offset(rr.FeatureWise([0.4, 4], per_sample=True))) == pytest.approx(expected)


@pytest.mark.parametrize(
    "noise",
    [rr.FeatureWise(1) + rr.EntryWise(0.1), rr.Offset(rr.FeatureWise(2)), rr.Wasserstein(0.2)],
    ids=repr,
)
def test_a_weighted_row_counts_as_its_copies(noise):
    weights = np.arange(9) % 4
    copies = np.repeat(np.arange(9), weights)
    assert curve(noise, sample_weight=weights) == pytest.approx(curve(noise, rows=copies))


def test_what_has_no_exact_curve_is_refused():
    with pytest.raises(rr.SpecificationError, match="different ways"):
        curve(rr.FeatureWise(1) + rr.Offset(rr.FeatureWise(1)))
    with pytest.raises(rr.SpecificationError, match="same labels"):
        curve(rr.EntryWise(1), LogisticRegression().fit(X, SIGNS))
    with pytest.raises(rr.SpecificationError, match="does not classify"):
        rr.plots.accuracy(rr.Problem(X, SIGNS, uncertainty=rr.EntryWise(1)), MODEL)
