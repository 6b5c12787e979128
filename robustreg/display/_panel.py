"""The explorer's widgets, and what happens when one of them changes."""

import time
import warnings
from dataclasses import replace
from html import escape
from typing import Any

import ipywidgets as widgets
import numpy as np

from robustreg._render.cards import Card
from robustreg.compiler import equivalence
from robustreg.display._bars import coefficient_bars
from robustreg.display._choice import GIVEN, LOSSES, NONE, NORMS, PENALTIES, SETS, Choice
from robustreg.display._range import rough_critical_scale
from robustreg.errors import ConvergenceWarning, InfeasibleError, SolverError, SpecificationError
from robustreg.losses import loss_ops
from robustreg.problem import Problem, statement_of
from robustreg.solution import Solution, quick_cards

_REFUSALS = SpecificationError, InfeasibleError, SolverError
_MENUS = "set", "norm", "loss", "penalty"
_SLIDERS = "scale", "k", "tau"

_DECADES_BELOW, _DECADES_ABOVE = 2.0, 0.2
"""How far the scale slider runs on each side of the critical scale."""

_STEP = 0.02
"""The scale slider's step, in decades."""

_FIRST_SHARE = 0.3
"""The share of the critical scale at which a newly chosen set or penalty starts."""

_LIVE_SECONDS = 0.2
"""After an update slower than this, sliders wait to be released, or their events would pile up."""


class Panel(widgets.VBox):
    """Controls, above the fit, the formula and the Python for their current setting."""

    def __init__(self, problem: Problem, time_limit: float) -> None:
        self._original, self._time_limit = problem, time_limit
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
            [self.controls[name] for name in _SLIDERS],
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
    def _choice(self) -> Choice:
        return Choice(**{name: control.value for name, control in self.controls.items()})

    def _changed(self, change: dict[str, Any]) -> None:
        if self._is_adjusting:
            return
        if all(change["owner"] is not self.controls[name] for name in _SLIDERS):
            self._longest_bar = 0.0
            self._fit_slider(keep_scale=False)
        self._update()

    def _fit_slider(self, *, keep_scale: bool) -> None:
        """Make the scale slider end where the coefficients vanish, whatever the data's units.

        Scales mean different things in different formulations, so the handle keeps its place
        relative to the critical scale, not its value.
        """
        slider = self.controls["scale"]
        try:
            critical = rough_critical_scale(replace(self._choice, scale=1).apply(self._original))
        except _REFUSALS:  # If the choice itself is at fault, the update will say so.
            return
        if not 0 < critical < np.inf:
            return
        share = _FIRST_SHARE if self._critical is None else slider.value / self._critical
        # The browser moves a value that lies between two steps, so everything is put on one.
        top, position = np.round(np.log10([critical, share * critical]) / _STEP) * _STEP
        position = np.log10(slider.value) if keep_scale else position
        self._critical, self._is_adjusting = critical, True
        with slider.hold_trait_notifications():
            slider.min = min(top - _DECADES_BELOW, position)
            slider.max = max(top + _DECADES_ABOVE, position)
            slider.value = 10**position
        self._is_adjusting = False

    def _update(self) -> None:
        start, choice, previous = time.perf_counter(), self._choice, self.solution
        for name in ("norm", *_SLIDERS):
            self.controls[name].disabled = not choice.uses(name)
        self.code = f"{choice.code(self._original)}\nsolution = chosen.solve()"
        self._source.value = (
            '<pre style="margin:.6em 0;padding:.6em;line-height:1.4;white-space:pre-wrap;'
            f'background:rgba(128,128,128,.12)">{escape(self.code)}</pre>'
        )
        self.problem = self.solution = None
        formulas = Card("")
        try:
            problem = choice.apply(self._original)
            formulas = replace(equivalence(statement_of(problem)), derivation=(), notes=())
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                # The status and the notes on the panel say what the warning would.
                solution = problem.solve(warm_start=previous, time_limit=self._time_limit)
                self._fit.value = self._fit_html(solution)
            self.problem, self.solution = problem, solution
        except _REFUSALS as refusal:
            self._fit.value = Card("No fit for this choice", notes=[str(refusal)]).html()
        self._formula.value = formulas.html()
        for name in _SLIDERS:
            self.controls[name].continuous_update = time.perf_counter() - start < _LIVE_SECONDS

    def _fit_html(self, solution: Solution) -> str:
        # Bars that were rescaled on every update would never be seen to shrink.
        self._longest_bar = max(self._longest_bar, np.abs(solution.coef).max())
        above, below = quick_cards(solution)
        return above.html() + coefficient_bars(solution, self._longest_bar) + below.html()


def _controls(problem: Problem) -> dict[str, Any]:
    """The widgets, set so that they describe `problem`."""

    def menu(label: str, table: dict[str, str], given: Any, value: str | None = None) -> Any:
        options = [name for name in table if name != GIVEN or given is not None]
        value = value or (NONE if given is None else GIVEN)
        return widgets.Dropdown(
            options=options, value=value, description=label, layout={"width": "15em"}, style=style
        )

    style, n_features = {"description_width": "5.5em"}, problem.X.shape[1]
    tau = loss_ops.bind(problem.loss).quantile
    if tau is not None and tau != round(tau, 2):  # The slider has no such step.
        tau = None
    sliding = {"style": style, "layout": {"width": "25em"}}
    return {
        "set": menu("set", SETS, problem.uncertainty),
        "norm": menu("set's norm", NORMS, None, "L2"),
        "loss": menu("loss", LOSSES, problem.loss, None if tau is None else "Quantile"),
        "penalty": menu("penalty", PENALTIES, problem.penalty),
        "scale": widgets.FloatLogSlider(
            1, min=-3, max=3, step=_STEP, description="scale", readout_format=".3g", **sliding
        ),
        "k": widgets.IntSlider(
            min(2, n_features), min=1, max=n_features, description="k", **sliding
        ),
        "tau": widgets.FloatSlider(
            tau or 0.5,
            min=0.01,
            max=0.99,
            step=0.01,
            description="τ",
            **sliding,
        ),
        "allow_bound": widgets.Checkbox(
            problem.allow_bound, description="allow_bound", indent=False, layout={"width": "9em"}
        ),
    }
