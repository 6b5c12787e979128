"""What the plots share: their axes, and text that stays text."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from robustreg._support.arguments import instance

VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Properties for any text of the user's, in which "$" must not open a formula."""


def canvas(ax: Axes | None, size: tuple[float, float] = (6.0, 3.6)) -> Axes:
    """The axes that were given, or those of a new figure."""
    if ax is not None:
        return instance(ax, Axes, "ax", "one matplotlib Axes, or None")
    ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def ink() -> Any:
    """The colour of text, which shows on the background of any style."""
    return plt.rcParams["text.color"]


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[Any], **placement: Any) -> None:
    """A legend whose labels show as they are."""
    # Matplotlib would drop a label that starts with "_", so the real ones go in afterwards.
    box = ax.legend(handles, [" "] * len(handles), frameon=False, **placement)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), **VERBATIM)
