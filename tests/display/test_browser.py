import pytest
from playwright.sync_api import expect

import robustreg as rr
from tests.display.lab import running

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

EXPLORER = """
import cvxpy as cp, numpy as np, robustreg as rr
X, y = rr.datasets.stackloss().to_pandas()
X.columns = ["air_flow", "$x^2$", "<b>cost_$"]
noise = rr.FeatureWise({"air_flow": 0.5, "$x^2$": 0.3, "<b>cost_$": 1.0}, per_sample=True)
problem = rr.Problem(X, y, uncertainty=noise)
rr.explore(problem, time_limit=np.inf)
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

ENGEL = """
import ipywidgets
data = rr.datasets.engel()
engel = rr.Problem(data.X, data.y, uncertainty=rr.FeatureWise(50, per_sample=True))
# However busy the machine is, keep the slider live: only then does the browser answer back.
rr.display._panel._LIVE_SECONDS = np.inf
panel, seen = rr.explore(engel, time_limit=np.inf), ipywidgets.Label("seen:")

def record(change):
    seen.value += f" {change['new']:.3g}"

panel.controls["scale"].observe(record, "value")
ipywidgets.VBox([panel, seen])
"""

LONG_NAMES = """
long = "median_household_income_after_tax_usd_2019_per_year_and_per_head"
plain = rr.Problem(X.rename(columns={"air_flow": 2 * long}), y)
rr.compare({f"{c} {long}": plain.replace(uncertainty=rr.FeatureWise(c)) for c in (1, 2, 3)})
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with running(
        [EXPLORER, EVERY_FORMULA, ENGEL, LONG_NAMES], tmp_path_factory.mktemp("lab")
    ) as page:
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


def test_the_scale_survives_a_change_of_menu_and_a_typed_one_stays(page):
    panel = page.locator(".jp-OutputArea").nth(2)
    readout = panel.locator(".widget-readout").first

    panel.get_by_label("set", exact=True).select_option("NormCoupled")
    expect(panel).to_contain_text("rr.NormCoupled(")
    panel.get_by_label("set", exact=True).select_option("FeatureWise")
    expect(panel).to_contain_text("rr.FeatureWise(")
    # The kernel takes messages in order, so once this shows, it has read any earlier answer.
    panel.get_by_label("allow_bound").check()
    expect(panel).to_contain_text("allow_bound=True")
    assert "chosen = engel.replace(" in panel.inner_text()
    assert "rr.FeatureWise(0.0955 * spread" in panel.inner_text()
    assert float(readout.inner_text()) == 0.0955
    # The kernel set one scale for each choice, and the browser sent no other, even for a moment.
    assert len(set(panel.inner_text().split("seen:")[1].split())) == 2

    readout.fill("1.234")
    readout.press("Enter")
    expect(panel).not_to_contain_text("0.0955 * spread")
    assert "rr.FeatureWise(1.234 * spread" in panel.inner_text()
    assert readout.inner_text() == "1.234"


def test_long_names_leave_a_comparison_inside_the_page_with_a_line_for_each_number(page):
    output = page.locator(".jp-OutputArea").nth(3).locator(".jp-OutputArea-output")
    assert output.evaluate("node => node.scrollWidth <= node.clientWidth")
    lines = """cells => cells.map(cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })"""
    assert set(output.locator("td + td").evaluate_all(lines)) == {1}
