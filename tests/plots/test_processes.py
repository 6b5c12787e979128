import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robustreg as rr
from robustreg.estimators import RobustRegressor, StructuredQuantileRegressor, bootstrap, inference

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"$x_{": rng.uniform(size=400), "site": rng.choice([*"abc"], 400)})
FRAME["y"] = (1 + FRAME["$x_{"]) * rng.normal(size=400)
MODEL = StructuredQuantileRegressor([0.7, 0.3, 0.5], alpha=0, formula="y ~ `$x_{` + site")
RESULT = inference(MODEL, FRAME, method="kernel")
MEAN = inference(RobustRegressor(scale=0, formula="y ~ site + `$x_{`"), FRAME)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("result", [RESULT, bootstrap(MODEL, FRAME, n_resamples=3)], ids=["i", "b"])
def test_each_panel_has_a_coefficient_its_band_and_the_reference(result):
    axes = rr.plots.quantile_process(result, reference=MEAN)
    axes[0].figure.canvas.draw()
    assert [ax.get_title() for ax in axes] == ["$x_{", "site[T.b]", "site[T.c]"]
    line, mean = axes[0].lines[:2]
    assert line.get_xydata() == approx(np.c_[[0.3, 0.5, 0.7], result.coef[[1, 2, 0], 0]])
    assert mean.get_ydata()[0] == MEAN.coef[2]
    assert set(axes[0].collections[0].get_paths()[0].vertices[:, 1]) == {
        *result.interval[:, 0].flat
    }


def test_a_term_is_drawn_on_the_axes_that_are_given():
    given = plt.subplots(1, 2)[1]
    assert list(rr.plots.quantile_process(RESULT, features="site", ax=given)) == list(given)
    with pytest.raises(rr.SpecificationError, match="3 panels"):
        rr.plots.quantile_process(RESULT, ax=given)


def test_other_results_are_refused():
    for result in (MEAN, MODEL):
        with pytest.raises(rr.SpecificationError, match="list of quantiles"):
            rr.plots.quantile_process(result)
    with pytest.raises(rr.SpecificationError, match="single fit"):
        rr.plots.quantile_process(RESULT, reference=RESULT)
