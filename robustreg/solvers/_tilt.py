"""Making a dual vector feasible where shrinking it does not.

Under a margin loss a set's price is proportional to u, so Xᵀu and the ball that must hold it
shrink together. Instead u is tilted: each entry changes by a small factor of its own, chosen by
least squares to lower the correlations that are too large. That lowers the price by only R² times
as much, where R² is that of the labels on those columns.
"""

import numpy as np

from robustreg._data.design import design_of
from robustreg._data.span import span_of
from robustreg._support.matrices import beside
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.norms import Norm, norm_ops

_NEGLIGIBLE = 1e-6
"""A row with less than this share of the largest |u| is too light to take part."""


def tilted(
    model: Model, u: Array, coef: Array, norm: Norm, g: Array, share: float, deadline: float
) -> Array | None:
    """u, changed so that the correlations `g` on the edge of the dual ball fall by `share`.

    Its products with the intercept's column and with all that is free stay as they are.
    """
    design, sizes = model.design, np.abs(u)
    rows = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max())
    directions = list(norm_ops.visible_flat(model.structure, design).directions.T)
    targets, atom = [0.0] * len(directions), norm_ops.atom(norm, g)
    is_tight = np.ones(len(g), bool)
    if _are_parallel(atom * design.spread, coef * ~model.free * design.spread):
        # The ball is smooth at g, so one direction matters. Fewer columns mean a smaller R².
        is_tight[:] = False
        directions = [*directions, atom]
        targets = [*targets, -share * float(g @ atom)]
    elif norm_ops.has_jacobian(norm):
        is_tight = (coef != 0) | (norm_ops.prox(norm, g, 1 - share**0.5) != 0)
    chosen = np.flatnonzero(is_tight | model.free)
    images = np.c_[np.ones((len(u), int(model.fit_intercept))), *map(design.dot, directions)]
    matrix = beside([images, design.columns(chosen).matrix()])
    target = np.r_[np.zeros(int(model.fit_intercept)), targets, -share * g[chosen]]
    weighted = design_of(matrix[rows], sizes[rows], centered=False)
    if not (used := np.flatnonzero(weighted.spread > 0)).size:
        return None
    change = span_of(weighted, used, sizes[rows]).corrected(0 * u[rows], target[used], deadline)
    return None if change is None else u + np.bincount(rows, change, len(u))


def _are_parallel(a: Array, b: Array) -> bool:
    return bool(a @ b > (1 - _NEGLIGIBLE) * np.linalg.norm(a) * np.linalg.norm(b))
