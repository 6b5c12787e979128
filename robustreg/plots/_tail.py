"""The moment bound on the size of a disturbance."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from robustreg import sizing
from robustreg._support.arguments import numbers, probability
from robustreg.errors import SpecificationError
from robustreg.plots._canvas import canvas, ink, legend


def tail_bound(
    *,
    mean: ArrayLike,
    cov: ArrayLike | None = None,
    second_moment: ArrayLike | None = None,
    risk: float = 0.05,
    draws: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The tight bound on Pr(‖v‖₂ ≥ radius) against the radius.

    Parameters
    ----------
    mean : float or array-like of shape (d,)
        The mean of v.
    cov, second_moment : float or array-like of shape (d, d), optional
        One of the two, as for `robustreg.sizing.tail_bound`.
    risk : float, default 0.05
        The probability whose radius is marked.
    draws : array-like of shape (n_draws, d), optional
        Samples of v, one in each row. Their share beyond each radius is drawn under the bound.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    moments: dict[str, Any] = {"mean": mean, "cov": cov, "second_moment": second_moment}
    marked = sizing.moment_radius(probability(risk, "tail_bound: risk"), **moments)
    samples = None if draws is None else numbers(draws, "tail_bound: draws", ndim=2)
    length = max((np.shape(moment) or (1,))[0] for moment in moments.values())
    if samples is not None and samples.shape[1] != length:
        raise SpecificationError(
            f"tail_bound: draws has shape {samples.shape}, but the moments give v length {length}. "
            "Give one draw of v in each row."
        )
    radii = (marked or 1.0) * np.linspace(0.01, 1.5, 150)
    ax = canvas(ax)
    lines = ax.plot(radii, [sizing.tail_bound(radius, **moments) for radius in radii])
    labels = ["worst distribution with these moments"]
    if samples is not None:
        sizes = np.sort(np.linalg.norm(samples, axis=1))
        lines += ax.plot(radii, 1 - np.searchsorted(sizes, radii) / len(sizes))
        labels.append("the draws")
    ax.plot([0, marked, marked], [risk, risk, 0], color=ink(), linewidth=0.8, linestyle=":")
    lines += ax.plot(marked, risk, "o", color=ink())
    legend(ax, lines, [*labels, f"risk {risk:g} at radius {marked:.3g}"])
    ax.set(xlabel="radius", ylabel="Pr(‖v‖₂ ≥ radius)", xlim=(0, radii[-1]), ylim=(-0.02, 1.05))
    return ax
