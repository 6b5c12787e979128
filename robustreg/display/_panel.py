"""The explorer's widgets, and what happens when one of them changes."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from html import escape
from typing import Any

import ipywidgets as widgets
import numpy as np

from robustreg._render.cards import Card
from robustreg.compiler import equivalence
from robustreg.display._bars import coefficient_bars
from robustreg.display._choice import GIVEN, NONE, ControlValues, offered, variable
from robustreg.display._naming import UNNAMED
from robustreg.errors import ConvergenceWarning, InfeasibleError, SolverError, SpecificationError
from robustreg.losses import Quantile, loss_ops
from robustreg.problem import Problem, model_of, statement_of
from robustreg.solution import Solution, quick_cards
from robustreg.solvers import Critical

_REFUSALS = SpecificationError, InfeasibleError, SolverError
_MENUS = "set", "norm", "loss", "penalty"
_SLIDERS = "scale", "k", "tau"
_NUMBERS = *_SLIDERS, "epsilon"

_DECADES_BELOW, _DECADES_ABOVE = 2.0, 0.2
"""How far the scale slider runs on each side of the critical scale."""

_STEP = 0.02
"""A change of menu leaves the scale slider's ends and handle on multiples of this, in decades."""

_FIRST_SHARE = 0.3
"""The share of the critical scale at which a newly chosen set or penalty starts."""

_WITHOUT_CRITICAL = 3.0
"""Stands in for the critical scale where there is none, as in ridge regression."""

_FIRST_TUBE = 0.1
"""ε starts at this share of the mean absolute deviation of y."""

_LIVE_SECONDS = 0.2
"""After an update slower than this, sliders wait to be released, or their events would pile up."""


class Panel(widgets.VBox):
    """Controls, above the fit, the formula and the Python for their current setting."""

    def __init__(self, problem: Problem, time_limit: float, naming: Callable[[], str]) -> None:
        self._original, self._time_limit, self._naming = problem, time_limit, naming
        self.problem: Problem | None = None
        self.solution: Solution | None = None
        self.code = ""
        self.controls = _controls(problem)
        self._fit = widgets.HTML(layout={"flex": "0 1 44em"})
        self._formula, self._source = widgets.HTMLMath(layout={"flex": "1 1 24em"}), widgets.HTML()
        self._critical: float | None = None
        self._longest_bar, self._is_adjusting = 0.0, False
        rows = [
            [self.controls[name] for name in (*_MENUS, "allow_bound")],
            [self.controls[name] for name in _NUMBERS],
            [self._fit, self._formula],
        ]
        wrapping = {"flex_flow": "row wrap", "grid_gap": "0 1em", "margin": "0 0 .4em 0"}
        super().__init__([*(widgets.HBox(row, layout=wrapping) for row in rows), self._source])
        self._fit_slider(keep_scale=True)
        self._update()
        for control in self.controls.values():
            control.observe(self._changed, "value")

    def __repr__(self) -> str:
        return "The explorer: run this cell in Jupyter to use its controls."

    @property
    def _choice(self) -> ControlValues:
        values = {name: control.value for name, control in self.controls.items()}
        return replace(ControlValues(**values), scale=_tidy(values["scale"]))

    def _changed(self, change: dict[str, Any]) -> None:
        if self._is_adjusting or self._choice == self._shown:
            return
        if all(change["owner"] is not self.controls[name] for name in _NUMBERS):
            self._longest_bar = 0.0
            self._fit_slider(keep_scale=False)
        self._update()

    def _fit_slider(self, *, keep_scale: bool) -> None:
        """Make the scale slider end where the coefficients vanish, whatever the data's units.

        Scales mean different things in different formulations, so the handle keeps its place
        relative to the critical scale, not its value.
        """
        slider = self.controls["scale"]
        if not self._choice.uses("scale"):
            return
        try:
            model = model_of(replace(self._choice, scale=1).apply(self._original))
            # A search takes many full solves: too much to pay for the end of a slider.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                deadline = time.monotonic() + self._time_limit
                critical = Critical(model, deadline, may_search=False).scale
        except _REFUSALS:  # If the choice itself is at fault, the update will say so.
            critical = np.inf
        critical = critical if 0 < critical < np.inf else _WITHOUT_CRITICAL
        share = _FIRST_SHARE if self._critical is None else slider.value / self._critical
        top, position = np.round(np.log10([critical, share * critical]) / _STEP) * _STEP
        position = np.log10(slider.value) if keep_scale else position
        self._critical, self._is_adjusting = critical, True
        # A live slider in the browser answers a new range with its old value, clipped to that
        # range. `_update` makes it live again, in a later message.
        slider.continuous_update = False
        with slider.hold_trait_notifications():
            slider.min = min(top - _DECADES_BELOW, position)
            slider.max = max(top + _DECADES_ABOVE, position)
            slider.value = np.clip(float(f"{10**position:.3g}"), 10**slider.min, 10**slider.max)
        self._is_adjusting = False

    def _update(self) -> None:
        start = time.perf_counter()
        self._shown = choice = self._choice
        for name in ("norm", *_NUMBERS):
            self.controls[name].disabled = not choice.uses(name)
        self.code = self._code(choice)
        self._source.value = (
            '<pre style="margin:.6em 0;padding:.6em;line-height:1.4;white-space:pre-wrap;'
            f'background:rgba(128,128,128,.12)">{escape(self.code)}</pre>'
        )
        self.problem = self.solution = None
        formulas = Card("")
        try:
            problem = choice.apply(self._original)
            formulas = replace(equivalence(statement_of(problem)), derivation=(), notes=())
            # The status and the notes on the panel say what the warning would.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                # Where several fits tie, a warm start would end at another than the code does.
                solution = problem.solve(time_limit=self._time_limit)
                self._fit.value = self._fit_html(solution)
            self.problem, self.solution = problem, solution
        except _REFUSALS as refusal:
            self._fit.value = Card("No fit for this choice", notes=[str(refusal)]).html()
        self._formula.value = formulas.html()
        for name in _SLIDERS:
            self.controls[name].continuous_update = time.perf_counter() - start < _LIVE_SECONDS

    def _code(self, choice: ControlValues) -> str:
        name = self._naming()
        limit = f"time_limit={self._time_limit:.10g}" if self._time_limit < np.inf else ""
        solve = f"{variable('solution', name)} = {variable('chosen', name)}.solve({limit})"
        hint = [f"# First set {name} to the Problem that you gave to explore()."]
        return "\n".join([*hint * (name == UNNAMED), choice.code(self._original, name), solve])

    def _fit_html(self, solution: Solution) -> str:
        # Bars that were rescaled on every update would never be seen to shrink.
        self._longest_bar = max(self._longest_bar, np.abs(solution.coef).max())
        above, below = quick_cards(solution)
        return above.html() + coefficient_bars(solution, self._longest_bar) + below.html()


def _tidy(scale: float) -> float:
    """A number that was typed, without the browser's rounding error. Any other, to four digits."""
    typed = float(f"{scale:.8g}")
    return typed if math.isclose(typed, scale, rel_tol=1e-12) else float(f"{scale:.4g}")


def _controls(problem: Problem) -> dict[str, Any]:
    """The widgets, set so that they describe `problem`."""

    def menu(name: str, value: str, label: str = "") -> Any:
        shape = {"layout": {"width": "15em"}, "style": style}
        return widgets.Dropdown(
            options=options[name], value=value, description=label or name, **shape
        )

    options, n_features = offered(problem), problem.X.shape[1]
    style = {"description_width": "5.5em"}
    # The τ slider stands in for the problem's own loss only if that is a Quantile at a step.
    tau = loss_ops.bind(problem.loss).quantile
    if tau and (not 0.01 <= tau <= 0.99 or problem.loss != Quantile(round(tau, 3))):
        tau = None
    deviations = problem.y - np.average(problem.y, weights=problem.sample_weight)
    tube = float(f"{_FIRST_TUBE * np.average(abs(deviations), weights=problem.sample_weight):.1g}")
    sliding = {"style": style, "layout": {"width": "25em"}}
    return {
        "set": menu("set", NONE if problem.uncertainty is None else GIVEN),
        "norm": menu("norm", "L2", "set's norm"),
        "loss": menu("loss", GIVEN if tau is None else "Quantile"),
        "penalty": menu("penalty", NONE if problem.penalty is None else GIVEN),
        # With a step, the browser would move a typed number to the nearest one.
        "scale": widgets.FloatLogSlider(
            1, min=-3, max=3, step=None, description="scale", readout_format=".4g", **sliding
        ),
        "k": widgets.IntSlider(
            min(2, n_features), min=1, max=n_features, description="k", **sliding
        ),
        "tau": widgets.FloatSlider(
            tau or 0.5,
            min=0.01,
            max=0.99,
            step=0.001,
            readout_format=".3f",
            description="τ",
            **sliding,
        ),
        "epsilon": widgets.BoundedFloatText(
            tube, max=1e300, step=tube, description="ε", style=style, layout={"width": "13em"}
        ),
        "allow_bound": widgets.Checkbox(
            problem.allow_bound, description="allow_bound", indent=False, layout={"width": "9em"}
        ),
    }
