"""The way into the explorer, which waits until it is used to import ipywidgets."""

from typing import TYPE_CHECKING

from robustreg._support.arguments import instance, number
from robustreg._support.extras import needs
from robustreg.problem import Problem

if TYPE_CHECKING:
    from robustreg.display._panel import Panel


def explore(problem: Problem, *, time_limit: float = 10.0) -> "Panel":
    """A Jupyter panel to switch the set, the loss and the norms, and to slide the scale, k and τ.

    Parameters
    ----------
    problem
        Where to start. Its data, weights, bounds and constraints stay throughout.
    time_limit
        The seconds that each solve may take.

    Returns
    -------
    An ipywidgets box. Its `problem` and `solution` are those on show (None after a refusal),
    `code` is the Python that makes them, and `controls` holds the widgets by name.

    Examples
    --------
    >>> import robustreg as rr
    >>> data = rr.datasets.stackloss()
    >>> panel = rr.explore(rr.Problem(data.X, data.y, uncertainty=rr.FeatureWise(1.0)))
    >>> panel.controls["scale"].value = 2
    >>> panel.problem.uncertainty
    FeatureWise(2.0)
    """
    instance(problem, Problem, "explore: problem", "a Problem")
    seconds = number(time_limit, "explore: time_limit", above=0, infinite=True)
    with needs("notebook", "explore"):
        from robustreg.display._panel import Panel
    return Panel(problem, seconds)
