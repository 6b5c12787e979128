import pytest
from playwright.sync_api import expect

import robustreg as rr
from tests.display.lab import running

pytestmark = pytest.mark.slow

EXPLORER = """
import cvxpy as cp, numpy as np, robustreg as rr
X, y = rr.datasets.stackloss().to_pandas()
X.columns = ["air_flow", "$x^2$", "<b>cost_$"]
noise = rr.FeatureWise({"air_flow": 0.5, "$x^2$": 0.3, "<b>cost_$": 1.0}, per_sample=True)
problem = rr.Problem(X, y, uncertainty=noise)
rr.explore(problem)
"""

EVERY_FORMULA = """
norms = [
    rr.L1([1, 2, 3]), rr.Linf(), rr.Lp(3), rr.GroupL2([0, 0, 1], [1, 2]), rr.KSupport(2),
    rr.LatentGroupL2([[0, 1], [1, 2]]), rr.OWL([3, 2, 1]), rr.TopK(2, [1, 2, 3]),
    rr.Mahalanobis(np.eye(3)), rr.Atomic(np.eye(3)), rr.CustomNorm(cp.norm1),
    rr.KSupport(2).dual(), 1e-7 * rr.L2().on(["$x^2$"]) + rr.L1(),
]
sets = [
    noise + rr.FeatureWise([1, 2, 3]), rr.NormCoupled(rr.Lp(3), 1), rr.Cardinality(2, [1, 2, 3]),
    2 * rr.Polytope([[1, 1, 1]], [1]) & rr.ConvexCoupled(lambda z: [z <= 1]),
    rr.RowWise(1, order=2), rr.RowWise(np.arange(21)), rr.EntryWise(1, [1, 2, 3]),
    rr.ResponseNoise(1, per_sample=True),
]
display(*norms, problem, problem.solve())
for loss in (rr.L1(), rr.Lp(3), rr.Quantile(0.9), rr.SquaredError()):
    display(*(rr.compile(loss=loss, uncertainty=one, allow_bound=True) for one in sets))
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with running([EXPLORER, EVERY_FORMULA], tmp_path_factory.mktemp("lab")) as page:
        yield page


def test_dragging_the_slider_changes_the_coefficients_and_the_formula(page):
    panel = page.locator(".jp-OutputArea-output").first
    bars = panel.locator(".robustreg-bars")
    data = rr.datasets.stackloss()
    noise = rr.FeatureWise([0.5, 0.3, 1.0], per_sample=True)
    coef = rr.Problem(data.X, data.y, uncertainty=noise).solve().coef
    expect(bars).to_contain_text(f"air_flow{coef[0]:.5g}"[:-2])
    expect(panel).to_contain_text("uncertainty=1 * problem.uncertainty")
    panel.locator(".noUi-handle").first.hover()
    track = panel.locator(".noUi-base").first.bounding_box()
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] + 20, track["y"], steps=5)
    page.mouse.up()
    expect(bars).to_contain_text("air_flow0$x^2$0<b>cost_$0")
    expect(panel).to_contain_text("exceeds the critical scale")
    expect(panel.locator("mjx-container")).to_have_count(5)

    panel.get_by_label("loss").select_option("Quantile")
    expect(panel.locator("mjx-container")).to_have_count(8)
    panel.get_by_label("loss").select_option("L2")
    panel.get_by_label("set", exact=True).select_option("FeatureWise")
    panel.get_by_label("set's norm").select_option("L1")
    expect(panel).to_contain_text("no exact counterpart")
    expect(panel.locator("mjx-merror")).to_have_count(0)


def test_every_formula_is_typeset_without_errors_and_no_name_is(page):
    outputs = page.locator(".jp-OutputArea").nth(1)
    cards = outputs.locator(".robustreg")
    expect(cards).to_have_count(13 + 2 + 4 * 8)
    expect(cards.filter(has=page.locator("mjx-container"))).to_have_count(13 + 1 + 4 * 8)
    text = outputs.inner_text()
    assert "$x^2$" in text and "<b>cost_$" in text
    assert "$" not in text.replace("$x^2$", "").replace("<b>cost_$", "")
    # MathJax marks bad syntax with an element, and an unknown command with red.
    assert outputs.locator("mjx-merror, mjx-container [style*='red'], b").count() == 0
