import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import robustreg as rr
from robustreg import plots
from robustreg.plots._canvas import short_names

# The second name is not valid mathtext, and a legend would drop the third.
NAMES = ["<b>cost_$", r"$\nonsense$", "_hidden"]
rng = np.random.default_rng(3)
X = pd.DataFrame(rng.normal(size=(30, 3)), columns=NAMES)
y = X.to_numpy() @ [2, -1, 1] + rng.normal(size=30)
PROBLEM = rr.Problem(X, y, uncertainty=rr.FeatureWise(1.5))
SOLUTION = PROBLEM.solve()
FAN = {tau: rr.Problem(X, y, loss=rr.Quantile(tau)).solve() for tau in (0.9, 0.1)}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def axes():
    return Figure().subplots()


def area(ax):
    x, y = ax.patches[0].get_xy().T
    return abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def fitted(**arguments):
    return rr.estimators.StructuredQuantileRegressor(**arguments).fit(X, y)


CLASSES = rr.Problem(X, y > 0, loss=rr.Hinge(), uncertainty=rr.EntryWise(0.1))
CALLS = {
    "accuracy": lambda **k: plots.accuracy(CLASSES, {NAMES[1]: CLASSES.solve()}, **k),
    "learned_set": lambda **k: plots.learned_set(rr.Covariance(factor=X[:2]), X, **k),
    "column_sizes": lambda **k: plots.column_sizes(rr.FeatureWise(1), features=NAMES[:2], **k),
    "unit_ball": lambda **k: plots.unit_ball(rr.L1({NAMES[0]: 2, ...: 1}), features=NAMES[:2], **k),
    "set_and_ball": lambda **k: plots.set_and_ball(rr.FeatureWise(1), features=NAMES[:2], **k),
    "coefficients": lambda **k: plots.coefficients({NAMES[1]: SOLUTION}, **k),
    "path": lambda **k: plots.path(PROBLEM.path([0, 1, 2]), **k),
    "cross_validation": lambda **k: plots.cross_validation(fitted(cv=2), **k),
    "disturbance": lambda **k: plots.disturbance(SOLUTION, **k),
    "price_of_robustness": lambda **k: plots.price_of_robustness(PROBLEM, [0, 1], **k),
    "attack": lambda **k: plots.attack(PROBLEM, dict.fromkeys(NAMES, SOLUTION), **k),
    "quantile_fan": lambda **k: plots.quantile_fan(FAN, X, y, feature=NAMES[1], **k),
    "tail_bound": lambda **k: plots.tail_bound(mean=[0, 1], cov=1, **k),
}
UNNAMED = {"cross_validation", "price_of_robustness", "tail_bound"}


@pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")
@pytest.mark.parametrize("name", sorted({*plots.__all__} - {"quantile_process"}))
def test_a_plot_draws_on_the_axes_given_and_keeps_names_as_text(name):
    ax = axes()
    assert CALLS[name](ax=ax) is ax and not plt.get_fignums()
    ax.figure.draw_without_rendering()
    assert name in UNNAMED or NAMES[1] in "".join(text.get_text() for text in ax.findobj(Text))


def test_without_axes_a_plot_opens_a_figure():
    assert plots.coefficients(SOLUTION).figure is plt.gcf()


@pytest.mark.parametrize(
    ("noise", "sizes", "ball"),
    [
        (rr.FeatureWise([1, 2]), 2, 1),
        (rr.FeatureWise([1e-4, 1e4], per_sample=True), 1, 2),
        (rr.Cardinality(1, 1), 0.5, 4),
        (rr.NormCoupled(rr.L2(), 2), np.pi, np.pi / 4),
        (rr.Polytope([[1, 1], [1, 0], [0, 1]], [3, 2, 2]), 3.5, 2 / 3),
        (rr.ConvexCoupled(lambda z: [cp.norm2(z) <= 1]), np.pi / 4, np.pi),
        (rr.FeatureWise(1) + rr.FeatureWise([0, 1]), 2, 1),
    ],
)
def test_the_shapes_have_their_known_areas(noise, sizes, ball):
    panels = plots.set_and_ball(noise, ax=axes()).child_axes
    assert list(map(area, panels)) == pytest.approx([sizes, ball], rel=1e-3)


@given(st.floats(1, 8))
def test_the_outline_of_a_ball_lies_on_its_boundary(p):
    outline = plots.unit_ball(rr.Lp(p), ax=axes()).patches[0].get_xy()
    midpoints = (outline[1:] + outline[:-1]) / 2
    assert np.linalg.norm(midpoints, p, axis=1) == pytest.approx(1, abs=1e-3)


def test_an_exact_feature_gives_a_strip_and_an_unlimited_one_a_segment():
    sizes, ball = plots.set_and_ball(rr.FeatureWise([0, 1]), ax=axes()).child_axes
    assert area(sizes) == 0 and ball.patches[0].get_xy()[:, 0].max() > 5 * ball.get_xlim()[1]
    sizes, ball = plots.set_and_ball(rr.Polytope([[1, 0]], [1]), ax=axes()).child_axes
    assert area(ball) == 0 and sizes.patches[0].get_xy()[:, 1].max() > 5 * sizes.get_ylim()[1]


def test_bars_match_features_by_name():
    reordered = rr.Problem(X[NAMES[::-1]], y, uncertainty=rr.FeatureWise(1.5)).solve()
    ax = plots.coefficients({"a": SOLUTION, "b": reordered}, ax=axes())
    for bars in ax.containers:
        assert bars.datavalues == pytest.approx(SOLUTION.coef, abs=1e-3)


def test_many_coefficients_are_drawn_as_stems():
    solution = rr.Problem(rng.normal(size=(30, 50)), y, penalty=rr.L2()).solve()
    assert plots.coefficients(solution, ax=axes()).lines[-1].get_ydata() == pytest.approx(
        solution.coef
    )


def test_each_line_of_a_path_carries_its_own_name():
    path = PROBLEM.path([1, 3, 2])
    ax = plots.path(path, ax=axes())
    for line, label in zip(ax.lines[1:], ax.get_legend().get_texts(), strict=True):
        assert line.get_ydata() == pytest.approx(
            path.coefs[[0, 2, 1], NAMES.index(label.get_text())]
        )


@pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")
def test_cross_validation_marks_the_lowest_point_of_each_curve():
    lines = plots.cross_validation(fitted(quantile=[0.3, 0.7], cv=2), ax=axes()).lines
    for curve, best in [lines[:2], lines[3:5]]:
        assert best.get_ydata()[0] == curve.get_ydata().min()


@pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")
def test_the_curves_and_bars_of_several_classes_carry_their_labels():
    fit = rr.estimators.RobustClassifier(loss=rr.Hinge(), cv=2, grid=3).fit(X, [*"abc"] * 10)
    for plot in (plots.cross_validation, plots.coefficients):
        assert [text.get_text() for text in plot(fit).get_legend().get_texts()][:3] == [*"abc"]


def test_the_heat_map_is_the_worst_case():
    worst = (
        PROBLEM.replace(uncertainty=rr.FeatureWise(1) + rr.ResponseNoise(1)).solve().worst_case()
    )
    ax = plots.disturbance(worst, ax=axes())
    largest = [[float(label.get_text())] for label in ax.child_axes[0].get_yticklabels()]
    errors = ax.collections[0].get_array().data * largest
    assert errors == pytest.approx(np.c_[worst.toarray(), worst.response].T, rel=5e-3)


def test_the_heat_map_hides_neither_a_column_in_small_units_nor_one_row_of_many():
    response = np.r_[np.zeros(777), 5, np.zeros(2222)]
    problem = rr.Problem(np.zeros((3000, 2)), response, uncertainty=rr.FeatureWise([1e4, 1e-3]))
    cells = plots.disturbance(problem.worst_case([1, -1]), ax=axes()).collections[0].get_array()
    assert cells.shape == (2, 150) and cells[:, 777 // 20].tolist() == [-1, 1]


def test_a_bar_too_short_to_see_has_its_value_written():
    solution = rr.Problem(X * [1e6, 1, 1], y).solve()
    written = [text.get_text() for text in plots.coefficients(solution, ax=axes()).texts]
    assert written == [f"{solution.coef[0]:.3g}", "", ""]


@pytest.mark.parametrize(
    ("norm", "tip"),
    [
        (rr.Atomic([[1, np.pi]]), [1, np.pi]),
        (rr.Atomic([[1, 1], [0.01, -0.01]]), [1, 1]),
        (rr.Mahalanobis([[1, 0.9999], [0.9999, 1]]), [(1 - 0.9999**2) ** -0.5] * 2),
    ],
)
def test_a_thin_slanted_ball_is_drawn_whole(norm, tip):
    ax = plots.unit_ball(norm, ax=axes())
    assert ax.patches[0].get_xy().max(axis=0) == pytest.approx(tip, rel=1e-3)
    assert ax.get_xlim()[1] > tip[0] and ax.get_ylim()[1] > tip[1]


def test_an_infinite_loss_is_named_and_not_just_left_out():
    problem = PROBLEM.replace(uncertainty=rr.Polytope([[1, 1, 0]], [1]))
    assert (
        "infinite"
        in plots.attack(problem, SOLUTION, [0, 1], ax=axes()).get_legend().get_texts()[0].get_text()
    )
    assert "infinite at 0.0" in plots.price_of_robustness(problem, [0, 1], ax=axes()).get_title()


def test_a_wide_heat_map_keeps_the_most_disturbed_columns():
    problem = rr.Problem(np.eye(30), y, uncertainty=rr.FeatureWise(np.arange(30)))
    ax = plots.disturbance(problem.worst_case(np.ones(30)), ax=axes())
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"x{j}" for j in range(10, 30)]


def test_the_plain_fit_is_best_on_the_data_and_the_robust_fit_in_the_worst_case():
    nominal, worst = plots.price_of_robustness(PROBLEM, ax=axes()).lines[0].get_data()
    assert (nominal.argmin(), worst.argmin()) == (0, 10)
    assert [nominal[10], worst[10]] == pytest.approx(
        [rr.L2()(SOLUTION.residuals), SOLUTION.objective]
    )


def test_under_attack_the_loss_grows_with_the_l1_norm():
    sizes, losses = plots.attack(PROBLEM, SOLUTION, ax=axes()).lines[0].get_data()
    expected = np.linalg.norm(SOLUTION.residuals) + 1.5 * sizes * np.abs(SOLUTION.coef).sum()
    assert losses == pytest.approx(expected)


def test_a_bound_is_labelled():
    bound = PROBLEM.replace(loss=rr.Lp(3), allow_bound=True)
    assert "upper bound" in plots.attack(bound, SOLUTION, ax=axes()).get_ylabel()


def test_the_fan_holds_other_features_at_their_means_for_solutions_and_estimators_alike():
    ends = pd.DataFrame([X.mean()] * 2).assign(_hidden=[X._hidden.min(), X._hidden.max()])
    for fits in (FAN, fitted(quantile=[0.1, 0.9], alpha=0)):
        low, high = plots.quantile_fan(fits, X[NAMES[::-1]], feature="_hidden", ax=axes()).lines
        assert low.get_ydata() == pytest.approx(FAN[0.1].predict(ends), abs=1e-5)
        assert high.get_ydata() == pytest.approx(FAN[0.9].predict(ends), abs=1e-5)


def test_the_tail_bound_is_markovs_for_centred_noise_and_lies_above_the_draws():
    ax = plots.tail_bound(mean=np.zeros(4), cov=1, draws=rng.normal(size=(500, 4)), ax=axes())
    radii, bound = ax.lines[0].get_data()
    assert bound == pytest.approx(np.minimum(1, 4 / radii**2))
    assert (ax.lines[1].get_ydata() <= bound).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.coefficients(PROBLEM), "Give a Solution"),
        (lambda: plots.coefficients(SOLUTION, ax=plt), "ax is"),
        (lambda: plots.coefficients([SOLUTION]), "in a dict"),
        (lambda: plots.tail_bound(mean=0, cov=np.eye(3), draws=np.ones((9, 2))), "length 3"),
        (lambda: plots.column_sizes(rr.RowWise(1)), "column set"),
        (lambda: plots.unit_ball(rr.L1([1, 2, 3])), "3 entries"),
        (lambda: plots.unit_ball(rr.L1({"a": 1, "b": 2})), "`features`"),
        (lambda: plots.unit_ball(rr.FeatureWise(1) + rr.FeatureWise(1, per_sample=True)), "mixes"),
        (lambda: plots.attack(rr.Problem(X, y), SOLUTION), "no uncertainty"),
        (lambda: plots.attack(PROBLEM, SOLUTION, [-1]), "scales"),
        (lambda: plots.cross_validation(fitted(alpha=0.1)), "no cross-validation"),
        (lambda: plots.quantile_fan(FAN, X), "Name one"),
        (lambda: plots.quantile_fan({"low": SOLUTION}, X), "a key of fits"),
        (lambda: plots.tail_bound(mean=[0, 0], cov=1, draws=np.ones((2, 9))), "draws has shape"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_a_remedy(call, message):
    with pytest.raises(rr.SpecificationError, match=message):
        call()


LONG = [f"median_household_income_after_tax_usd_{year}_per_year_and_per_head" for year in (19, 20)]


@pytest.mark.parametrize(
    "name", ["path", "coefficients", "disturbance", "set_and_ball", "learned_set", "attack"]
)
@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")  # Old matplotlib has its own.
def test_long_names_stay_apart_and_leave_room_for_the_picture(name):
    problem = PROBLEM.replace(X=X.set_axis([*LONG, "age"], axis=1))
    fits = dict.fromkeys(LONG, problem.solve())
    ax = Figure(figsize=(6.4, 4), layout="constrained").subplots()
    {
        "path": lambda: plots.path(problem.path([0, 1]), ax=ax),
        "coefficients": lambda: plots.coefficients(fits, ax=ax),
        "disturbance": lambda: plots.disturbance(problem.solve(), ax=ax),
        "set_and_ball": lambda: plots.set_and_ball(problem, features=LONG, ax=ax),
        "learned_set": lambda: plots.learned_set(
            problem.uncertainty, X.set_axis([*LONG, 0], axis=1), ax=ax
        ),
        "attack": lambda: plots.attack(problem, fits, [0, 1], ax=ax),
    }[name]()
    ax.figure.draw_without_rendering()
    shown = "".join(text.get_text() for text in ax.findobj(Text))
    assert "_19_" in shown and "_20_" in shown
    assert ax.get_window_extent().width > 0.35 * ax.figure.bbox.width


@given(
    st.lists(st.text("ab", max_size=3).map(lambda end: (20 * "x").join(f"-{end}-")), unique=True)
)
def test_short_names_differ_wherever_the_names_do(names):
    labels = short_names(names)
    assert len(set(labels)) == len(names) and all(len(label) <= 26 for label in labels)


@pytest.mark.parametrize(
    ("noise", "features"),
    [
        (rr.FeatureWise({"a": 1, "b": 7, "c": 2}), ["c", "a"]),
        (rr.FeatureWise({"b": 7, "c": 2, ...: 1}), ["c", "a"]),
        (rr.FeatureWise([1, 7, 2]), [2, 0]),
        (rr.FeatureWise([1, 2, 7]), [1, 0]),
        (rr.FeatureWise([1, 2]), [1, 0]),
        (rr.FeatureWise([2, 1]), [2019, 2020]),
        (rr.FeatureWise({5: 1, 9: 7, 3: 2}), [3, 5]),
        (rr.ConvexCoupled(lambda z: [z[0] <= 1, z[1] <= 7, z[2] <= 2]), [2, 0]),
        (PROBLEM.replace(uncertainty=rr.FeatureWise([1, 7, 2])), NAMES[::-2]),
        (rr.Polytope(np.eye(3), [1, 7, 2]), [2, 0]),
    ],
)
def test_two_features_are_picked_from_a_larger_set(noise, features):
    panels = plots.set_and_ball(noise, features=features, ax=axes()).child_axes
    corners = [panel.patches[0].get_xy().max(axis=0) for panel in panels]
    assert np.ravel(corners) == pytest.approx([2, 1, 0.5, 1], rel=1e-5)


def test_names_are_never_matched_to_positions_by_guessing():
    mixed = rr.FeatureWise({"a": 1, "b": 7, "c": 2}) + rr.FeatureWise([1, 2, 3])
    with pytest.raises(rr.SpecificationError, match="by position"):
        plots.set_and_ball(mixed, features=["c", "a"])


M = np.array([[4, 1, 3.8], [1, 2, 1], [3.8, 1, 4]])


@pytest.mark.parametrize(
    ("noise", "errors", "ball"),
    [
        (rr.Covariance(M), np.pi * 1.56**0.5, np.pi / 1.56**0.5),
        (rr.Offset(rr.Covariance(M)), np.pi * 1.56**0.5, np.pi / 1.56**0.5),
        (rr.Wasserstein(2, rr.L1()), 8, 1),
        (rr.EntryWise([1, 7, 2]), 8, 1),
    ],
)
def test_other_sets_show_the_errors_of_a_row(noise, errors, ball):
    panels = plots.set_and_ball(noise, features=[0, 2], ax=axes()).child_axes
    assert list(map(area, panels)) == pytest.approx([errors, ball], rel=1e-2)
    assert panels[1].patches[0].get_xy().max() < panels[1].get_xlim()[1]


@pytest.mark.parametrize("n_features", [3, 40])
def test_a_learned_set_shows_the_pattern_that_the_errors_have(n_features):
    rng = np.random.default_rng(0)
    readings = rng.normal(size=(50, n_features)) * np.logspace(-3, 3, n_features)
    pattern, amounts = np.cos(np.arange(n_features)), rng.normal(size=(50, 1))
    noise = rr.sizing.from_pairs(readings, readings + amounts * pattern * readings.std(axis=0))
    ax = plots.learned_set(noise, readings, ax=axes())
    drawn = ax.lines[0].get_data()[n_features > 25]
    assert drawn == pytest.approx(pattern * np.sqrt(np.mean(amounts**2)))
    assert ax.get_legend().get_texts()[-1].get_text() == "pattern 1 (100%)"


def test_error_bars_are_the_intervals_matched_by_name():
    model = rr.estimators.StructuredQuantileRegressor([0.3, 0.7], alpha=0)
    spread = rr.estimators.bootstrap(model, X[NAMES[::-1]], y, n_resamples=5, confidence=0.5)
    ax = plots.coefficients({"l2": SOLUTION, "q": spread}, ax=axes())
    drawn = [np.array(lines.get_segments())[:, :, 0] for lines in ax.collections]
    assert drawn == pytest.approx(spread.interval[:, ::-1])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["l2", "q, 0.3", "q, 0.7"]
    assert "50%" in ax.get_xlabel()


@pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")
def test_a_pipeline_shows_its_last_step_and_is_attacked_through_its_first():
    model = rr.estimators.StructuredQuantileRegressor(cv=2)
    pipeline = make_pipeline(StandardScaler(), model).fit(X[NAMES[::-1]], y)
    ax = plots.coefficients(pipeline, ax=axes())
    assert [label.get_text() for label in ax.get_yticklabels()] == NAMES[::-1]
    assert ax.containers[0].datavalues == pytest.approx(model.coef_)
    assert plots.cross_validation(pipeline, ax=axes()).lines[0].get_ydata() == pytest.approx(
        model.cv_curve_.mean
    )
    plain = np.linalg.norm(y - pipeline.predict(X[NAMES[::-1]]))
    worst = plain + 1.5 * np.abs(model.coef_ / pipeline[0].scale_).sum()
    losses = plots.attack(PROBLEM, pipeline, [0, 1], ax=axes()).lines[0].get_ydata()
    assert losses == pytest.approx([plain, worst])


def test_a_curved_pipeline_gets_a_curved_fan_and_no_attack():
    frame = pd.DataFrame({"dose": np.linspace(-2, 2, 30), "arm": [*"abb"] * 10}, index=[7] * 30)
    response = frame.dose**2 + (frame.arm == "b")
    encoder = make_column_transformer(
        (PolynomialFeatures(include_bias=False), ["dose"]), (OneHotEncoder(drop="first"), ["arm"])
    )
    model = rr.estimators.StructuredQuantileRegressor([0.2, 0.8], alpha=0)
    fit = make_pipeline(encoder, model).fit(frame, response)
    dose, low = (
        plots.quantile_fan(fit, frame, response, feature="dose", ax=axes()).lines[0].get_data()
    )
    assert len(dose) == 200 and low == pytest.approx(dose**2 + 1, abs=1e-6)
    with pytest.raises(rr.SpecificationError, match="not linear"):
        plots.attack(PROBLEM, make_pipeline(PolynomialFeatures(), Ridge()).fit(X, y))


@pytest.mark.parametrize(
    "loss",
    [rr.Huber(), rr.Expectile(0.7), rr.EpsilonInsensitive(0.3), rr.Hinge(), rr.Logistic()],
    ids=repr,
)
@pytest.mark.parametrize(
    "noise",
    [rr.Covariance(M / 100), rr.Offset(rr.FeatureWise(1)), rr.Wasserstein(0.1)],
    ids=lambda noise: type(noise).__name__,
)
def test_every_loss_and_set_can_be_compared_and_drawn(loss, noise):
    if (loss, noise) == (rr.Expectile(0.7), rr.Wasserstein(0.1)):
        noise = rr.RowWise(0.1)  # Under transport, this loss has no counterpart.
    labels = np.where(y > 0, "up", "down") if loss in (rr.Hinge(), rr.Logistic()) else y
    problem = rr.Problem(X, labels, loss=loss, uncertainty=noise, allow_bound=True)
    fits = rr.compare({"robust": problem, "more": problem.replace(uncertainty=2 * noise)})
    assert fits.scores.argmin(axis=0).tolist() == [0, 1]
    assert plots.attack(problem, fits, [1, 2], ax=axes()).lines[1].get_ydata() == pytest.approx(
        fits.scores[1]
    )
    assert plots.disturbance(fits.solutions["robust"], ax=axes()).collections[0].get_array().any()
    worst = plots.price_of_robustness(problem, [1, 2], ax=axes()).lines[0].get_ydata()
    assert worst == pytest.approx(fits.scores[:, 0])
