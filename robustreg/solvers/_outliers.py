"""Pulling in far outliers of y, which a piecewise-linear loss does not notice.

One value of 1e9 would otherwise hide poor coefficients behind a tiny relative gap. The fit is the
same for any value of y beyond it, so clipping is exact while the clipped residuals keep their sign.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model, Point

_FAR = 1e3
"""How many typical deviations make an outlier, and how much wider each further attempt is."""

_CLIP_AT = 0.1
"""The share of that distance to which outliers are pulled in."""

_SAFE = 0.1
"""The share of a clipped value that must remain as its residual."""


def clipped_models(model: Model) -> Iterator[Model]:
    """Versions of the model with y clipped ever further out, for as long as anything is clipped."""
    if model.loss.slopes is None:
        return
    sizes = np.abs(model.y)
    limit = _FAR * typical(sizes)
    while sizes.max() > limit:
        yield replace(model, y=model.y.clip(-_CLIP_AT * limit, _CLIP_AT * limit))
        limit *= _FAR


def is_exact(model: Model, clipped: Model, point: Point) -> bool:
    moved = model.y != clipped.y
    return bool((clipped.residuals(point)[moved] / clipped.y[moved] > _SAFE).all())


def typical(sizes: Array) -> float:
    """The median of the sizes that are not zero. Ties at the centre say nothing of the scale."""
    positive = sizes[sizes > 0]
    middle = (len(positive) - 1) // 2
    return float(np.partition(positive, middle)[middle]) if positive.size else 0.0
