"""Turning an interior point, which is never quite zero or on a bound, into one that is."""

from dataclasses import replace
from itertools import product

import numpy as np

from robustreg._conic.membership import ConicRows
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import gap_scale

_ROUNDINGS = (1e-5, 1e-7, 1e-9)
"""In units of a coefficient's resolution. The coarsest one that costs nothing is applied."""

_FREE_OF_COST = 0.3
"""Rounding may raise the objective by this share of `tol`."""


def rounded(
    model: Model, point: Point, resolution: Array, tol: float, rows: ConicRows | None = None
) -> Point:
    """Put coefficients that are all but zero, or all but on a bound, exactly there.

    `rows` are the constraints, if there are any. Rounding must not break them.
    """
    region, finest = model.region, _ROUNDINGS[-1]
    is_pinned = norm_ops.pinned(model.structure, model.n_features)
    coef = np.where(is_pinned, 0, point.coef).clip(region.lower, region.upper)
    unrounded = replace(point, coef=made_finite(model, coef, resolution))
    objective = model.objective(unrounded)
    scale = gap_scale(model, objective)
    allowed = objective + _FREE_OF_COST * tol * scale
    # Nothing draws a free coefficient to zero, so a small one is more likely real.
    is_loose = model.free & ~region.is_bounded
    radii = [np.where(is_loose, finest, rounding) * resolution for rounding in _ROUNDINGS]
    for move, radius in product((fused, snapped), radii):
        if (moved := move(model, coef, radius)) is None:
            continue
        candidate = replace(point, coef=made_finite(model, moved, resolution) + 0.0)
        is_feasible = (
            rows is None or rows.infeasibility(candidate.coef, scale) <= _FREE_OF_COST * tol
        )
        if is_feasible and model.objective(candidate) <= allowed:
            return candidate
    return unrounded


def fused(model: Model, coef: Array, radius: Array) -> Array | None:
    """`snapped`, with exact zeros in D @ coef too. None unless the penalty has such near zeros."""
    moved, is_held = _held(model, coef, radius)
    if (found := norm_ops.fused(model.structure, moved, radius, is_held)) is None:
        return None
    return snapped(model, found.clip(model.region.lower, model.region.upper), radius)


def snapped(model: Model, coef: Array, radius: Array) -> Array:
    """`coef` with the entries near zero or a bound put there."""
    return _held(model, coef, radius)[0]


def _held(model: Model, coef: Array, radius: Array) -> tuple[Array, Array]:
    region, moved, is_held = model.region, coef, np.zeros(len(coef), bool)
    for target in (region.lower, region.upper, np.clip(0, region.lower, region.upper)):
        is_near = np.abs(coef - target) <= radius
        moved, is_held = np.where(is_near, target, moved), is_held | is_near
    return moved, is_held


def has_near_zeros(model: Model, point: Point, resolution: Array) -> bool:
    """Whether a penalized coefficient is left that is more likely a solver's zero than real."""
    sizes = np.abs(point.coef) / resolution
    return bool(((sizes > 0) & (sizes < _ROUNDINGS[1]) & ~model.free).any())


def made_finite(model: Model, coef: Array, resolution: Array) -> Array:
    """Remove any part along a direction where the norms are infinite, keeping zeros and bounds."""
    barred, region = norm_ops.barred(model.structure, model.n_features), model.region
    if not barred.size:
        return coef
    room = np.where((coef != 0) & (region.lower < coef) & (coef < region.upper), resolution, 0)
    change = room * np.linalg.lstsq(barred.T * room, coef @ barred)[0]
    return (coef - change).clip(region.lower, region.upper)
