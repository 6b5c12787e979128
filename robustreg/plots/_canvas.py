"""What the plots share: their axes, and text that stays text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from robustreg._render.cards import feature_label, written
from robustreg._support.arguments import instance

VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Properties for any text of the user's, in which "$" must not open a formula."""

_LONGEST_NAME = 22
"""This many characters take about a quarter of a figure's width."""

IN_LEGEND = 36
"""A legend inside the axes has room for names of this length."""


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
    """A legend whose labels show as they are. Shorten any names of the user's first."""
    # Matplotlib would drop a label that starts with "_", so the real ones go in afterwards.
    box = ax.legend(handles, [" "] * len(handles), frameon=False, **placement)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), **VERBATIM)


def short_names(names: Iterable[Any], longest: int = _LONGEST_NAME) -> list[str]:
    """Labels that leave room for the picture, and that differ wherever the names do.

    Examples
    --------
    >>> short_names(f"household_income_in_{year}_in_dollars_per_head" for year in (2019, 2020))
    ['househo…n_2019_in_dol…', 'househo…n_2020_in_dol…']
    """
    full = [written(str(name)) for name in names]
    alike = defaultdict(list)
    for name in dict.fromkeys(full):
        is_long = len(name) > longest
        alike[f"{name[: longest - 9]}…{name[-8:]}" if is_long else name].append(name)
    labels: dict[str, str] = {}
    for label, group in alike.items():
        # Names that begin and end alike show the place where they first differ.
        shared = takewhile(lambda chars: len(set(chars)) == 1, zip(*group, strict=False))
        start = max(len(list(shared)) - 4, 0)
        shown = [f"{name[:7]}…{name[start:][: longest - 9]}…" for name in group]
        labels.update(zip(group, shown if len(group) > 1 else [label], strict=True))
    if len(set(labels.values())) < len(labels):
        labels = {name: f"{label} #{at}" for at, (name, label) in enumerate(labels.items(), 1)}
    return [labels[name] for name in full]


def feature_names(
    names: Sequence[Any] | None, positions: Iterable[Any], longest: int = _LONGEST_NAME
) -> list[str]:
    """The `short_names` of the features at `positions`."""
    return short_names((feature_label(names, int(at)) for at in positions), longest)
