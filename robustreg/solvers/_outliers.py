"""Pulling in far outliers of y, which a loss with linear tails does not notice.

One value of 1e9 would otherwise hide poor coefficients behind a tiny relative gap. The fit is the
same for any value of y beyond it, so clipping is exact while the clipped residuals keep their sign.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robustreg._support.matrices import typical
from robustreg._support.types import EPSILON
from robustreg.compiler import Model, Point

FAR = 1e3
"""How many typical deviations make an outlier, and how much wider each further attempt is."""

_CLIP_AT = 0.1
"""The share of that distance to which outliers are pulled in."""

_INTERPOLATED = 1e-7
"""A residual this small, relative to y's typical deviation, counts as zero."""

_SAFE = 0.1
"""The share of a clipped value that must remain as its residual."""


def clipped_models(model: Model) -> Iterator[Model]:
    """Versions of the model with y clipped ever further out, for as long as anything is clipped."""
    loss = model.loss
    if loss.margin or (loss.slopes is None and not loss.is_lipschitz):
        return
    sizes = np.abs(model.y)
    limit = FAR * typical(sizes)
    while sizes.max() > limit:
        yield replace(model, y=model.y.clip(-_CLIP_AT * limit, _CLIP_AT * limit))
        limit *= FAR


def is_exact(model: Model, clipped: Model, point: Point) -> bool:
    """Whether the clipped residuals are still far out, where the loss is linear."""
    moved, residuals = model.y != clipped.y, clipped.residuals(point)
    if not (residuals[moved] / clipped.y[moved] > _SAFE).all():
        return False
    near, far = (model.loss.subgradient(r)[moved] for r in (residuals, model.residuals(point)))
    return not moved.any() or np.allclose(near, far, rtol=1e-12, atol=0)


def interpolation_level(model: Model, point: Point) -> float:
    """The size below which a residual counts as zero."""
    noise = 16 * EPSILON * (model.design.spread @ np.abs(point.coef))
    return float(_INTERPOLATED * typical(np.abs(model.y)) + noise)
