"""Time the explorer's updates at 200×500: `python notebooks/time_explorer.py`.

An update runs from a slider's new value to the new contents of the panel, in the kernel.
"""

import time

import numpy as np

import robustreg as rr

CHOICES = [
    ("L2", "FeatureWise", "none"),
    ("L2", "Cardinality", "none"),
    ("L2", "NormCoupled", "none"),
    ("Quantile", "FeatureWise", "none"),
    ("Quantile", "Cardinality", "none"),
    ("Quantile", "none", "KSupport"),
    ("Quantile", "none", "OWL"),
    ("SquaredError", "none", "L1"),
]

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 500))
y = X[:, :10].sum(axis=1) + rng.normal(size=200)
panel = rr.explore(rr.Problem(X, y))


def milliseconds(scale: float) -> float:
    start = time.process_time()
    panel.controls["scale"].value = scale
    elapsed = time.process_time() - start
    assert (panel.solution.solver, panel.solution.status) == ("native", "optimal")
    return 1000 * elapsed


print("| Loss | Set | Penalty | Median, ms | Longest, ms |\n|---|---|---|---|---|")
for loss, noise, penalty in CHOICES:
    for control, value in {"k": 10, "loss": loss, "set": noise, "penalty": penalty}.items():
        panel.controls[control].value = value
    slider = panel.controls["scale"]
    times = [milliseconds(10**position) for position in np.linspace(slider.max, slider.min, 25)]
    print(f"| {loss} | {noise} | {penalty} | {np.median(times):.0f} | {max(times):.0f} |")
