"""The way into the explorer, which waits until it is used to import ipywidgets."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING

from robustreg._support.arguments import instance, number
from robustreg._support.extras import needs
from robustreg.display._naming import name_of
from robustreg.problem import Problem

if TYPE_CHECKING:
    from robustreg.display._panel import Panel


def explore(problem: Problem, *, time_limit: float = 10.0, name: str | None = None) -> Panel:
    """A Jupyter panel to switch the set, the loss and the norms, and to slide the scale, k and τ.

    Parameters
    ----------
    problem : Problem
        Where to start. Its data, weights, bounds and constraints stay throughout.
    time_limit : float, default 10
        The seconds that each solve may take.
    name : str, optional
        What the panel's code calls the problem, such as `'problems["rows"]'`. By default it is
        the caller's variable that holds it.

    Returns
    -------
    ipywidgets.VBox
        Its `problem` and `solution` are those on show (None after a refusal), `code` is the
        Python that makes them, and `controls` holds the widgets by name.

    Examples
    --------
    >>> import robustreg as rr
    >>> data = rr.datasets.stackloss()
    >>> gauges = rr.Problem(data.X, data.y, uncertainty=rr.FeatureWise(1.0))
    >>> panel = rr.explore(gauges)
    >>> panel.controls["scale"].value = 2
    >>> panel.problem.uncertainty
    FeatureWise(2.0)
    >>> panel.code.splitlines()[0]
    'chosen = gauges.replace('
    """
    instance(problem, Problem, "explore: problem", "a Problem")
    seconds = number(time_limit, "explore: time_limit", above=0, infinite=True)
    instance(name, (str, type(None)), "explore: name", "Python source as a string, or None")
    with needs("notebook", "explore"):
        from robustreg.display._panel import Panel
    caller = getattr(inspect.currentframe(), "f_back", None)
    scopes = [] if caller is None else [caller.f_locals, caller.f_globals]
    # The name is looked up at each update, since a notebook may have reused it by then.
    return Panel(problem, seconds, lambda: name or name_of(problem, scopes))
