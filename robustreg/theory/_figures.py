"""The figures of docs/explanation/experiments.md, drawn from the records of the studies."""

from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from robustreg._support.extras import needs
from robustreg.theory._experiments import Study

with needs("notebook", "Drawing the experiments' figures"):
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

_NORMS = {"l1": "ℓ1", "group": "Groups of 5", "k-support": "k-support, k = 3"}
_NOISES = {"student": "Degrees of freedom of Student's t", "contaminated": "Outliers (% of rows)"}
_COLOURS = ("#0072B2", "#222222", "#D55E00")
_DASHES = ("-", "--", ":")


def draw(studies: dict[str, Study], folder: Path) -> None:
    figures = {"phase-transition": _transitions(studies), "robustness": _errors(studies)}
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=90)


def _transitions(studies: dict[str, Study]) -> Figure:
    figure = Figure(figsize=(9.5, 5.2), layout="constrained")
    panels = figure.subplots(2, len(_NORMS), sharex="col", sharey="row")
    taus, sizes = (
        np.unique(np.concatenate([studies[name][column] for name in _NORMS]))
        for column in ("tau", "n_features")
    )
    colours, dashes = dict(zip(taus, cycle(_COLOURS))), dict(zip(sizes, cycle(_DASHES)))
    for (name, title), (upper, lower) in zip(_NORMS.items(), panels.T, strict=True):
        study = studies[name]
        for tau, colour in colours.items():
            for n_features, dash in dashes.items():
                curve = (study["tau"] == tau) & (study["n_features"] == n_features)
                share = study["interpolated"] / study["n_samples"]
                for panel, values in ((upper, study["success"]), (lower, share)):
                    panel.plot(study["rescaled"][curve], values[curve], dash, color=colour, lw=1.3)
        upper.set_title(title)
        lower.set_xlabel("n / sample complexity")
    panels[0, 0].set(ylabel="Share of successes", ylim=(-0.03, 1.03))
    panels[1, 0].set(ylabel="Share of rows interpolated", ylim=(-0.03, 1.03))
    keys = [Line2D([], [], color=colour, label=f"τ = {tau:g}") for tau, colour in colours.items()]
    keys += [Line2D([], [], color="grey", ls=dash, label=f"m = {m}") for m, dash in dashes.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return _tidied(figure)


def _errors(studies: dict[str, Study]) -> Figure:
    figure = Figure(figsize=(8, 3), layout="constrained")
    panels = figure.subplots(1, len(_NOISES), sharey=True)
    fits = {"lasso": ("Lasso, best strength", _COLOURS[2]), "quantile": ("ℓ1 median", _COLOURS[0])}
    for (name, label), panel in zip(_NOISES.items(), panels, strict=True):
        study = studies[name]
        levels = study["level"] * (100 if name == "contaminated" else 1)
        for fit, (legend, colour) in fits.items():
            mean, spread = study[f"{fit}_error"], study[f"{fit}_std"]
            panel.plot(levels, mean, "o-", color=colour, label=legend, markersize=4)
            panel.fill_between(levels, mean - spread, mean + spread, color=colour, alpha=0.15, lw=0)
        panel.set(xlabel=label, xticks=levels)
    panels[0].set(ylabel="‖estimate − truth‖₂", ylim=(0, None))
    panels[1].legend(frameon=False)
    return _tidied(figure)


def _tidied(figure: Any) -> Figure:
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure
