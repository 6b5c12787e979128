"""The contract of a set, with conic solves over its definition as the reference.

Two closed convex sets are equal if each linear function has the same maximum over both. So the
balls are right if the largest uᵀΔx over the definition is, for all u and x, what they predict.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from robustreg._conic.body import NEGLIGIBLE, Body
from robustreg._data.data import Data, Layout
from robustreg._support.arguments import instance, whole_number
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import NoExactCounterpartError, SpecificationError
from robustreg.sets import UncertaintySet, set_ops
from robustreg.sets.effects import Effect
from robustreg.testing._expect import Expect, patterns

_MARGIN = 1e-3
"""`contains` is asked about points this far inside and outside the set's edge."""


def check_set(region: UncertaintySet, shape: tuple[int, int], *, seed: int = 0) -> None:
    """Raise `AssertionError` unless the set's balls, reach and `contains` match its definition.

    A set that states no balls is tested for the rest.

    Parameters
    ----------
    region : UncertaintySet
        The set to test.
    shape : tuple of (int, int)
        The rows and columns of a disturbance. Each entry is a conic variable, so keep it small.
    seed : int, default 0
        Chooses X and the points.

    Examples
    --------
    >>> import robustreg as rr
    >>> rr.testing.check_set(rr.Cardinality(1.5, 0.3) + rr.RowWise(0.1), (4, 3))
    """
    instance(region, UncertaintySet, "check_set: region", "a set such as FeatureWise(0.1)")
    n, m = _read_shape(shape)
    rng = np.random.default_rng(whole_number(seed, "check_set: seed", at_least=0))
    layout = Data.read(rng.standard_normal((n, m)), np.zeros(n)).layout
    bound = set_ops.bind(region, layout)
    body, doubled = (set_ops.body(set_ops.bind(U, layout), layout) for U in (region, 2 * region))
    if body.is_empty():
        raise AssertionError(f"{region!r} is empty: no {n}×{m} matrix meets its definition.")
    effects = None
    with suppress(NoExactCounterpartError):
        effects = set_ops.effects(bound, layout)
    is_limited = np.array([_largest(body, np.ones(n), x)[0] < np.inf for x in np.eye(m)])
    units = np.exp(np.log(body.units[:-n].reshape(n, m)).mean(axis=0))
    directions = [rng.standard_normal(m), *(is_limited * x for x in patterns(m, rng)), *np.eye(m)]
    for at, x in enumerate(directions / units):
        u = patterns(n, rng)[at % 3]
        largest, edge = _largest(body, u, x)
        expect = Expect(region, {"u": u, "x": x}, _MARGIN)
        expect.equal(_largest(doubled, u, x)[0], 2 * largest, "the rule that 2 * U is twice U")
        if effects is not None:
            _check_balls(region, effects, layout, expect, largest)
        if at < 4 and _MARGIN < largest < np.inf:
            _check_membership(region, layout, expect, edge, _largest(body, -u, x)[1])


def _read_shape(shape: Any) -> tuple[int, int]:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise SpecificationError(f"check_set: shape is {brief(shape)}. Give (rows, columns).")
    rows, columns = (whole_number(size, "check_set: an entry of shape") for size in shape)
    return rows, columns


def _largest(body: Body, u: Array, x: Array) -> tuple[float, Array]:
    """The largest uᵀ(Δx + e) over the definition, and the Δ and e that attain it."""
    direction = np.r_[np.outer(u, x).ravel(), u]
    found = body.farthest(direction)
    point = np.where(np.abs(found.point) < NEGLIGIBLE * body.units, 0, found.point)
    return np.inf if found.is_ray else float(direction @ found.point), point


def _check_balls(
    region: UncertaintySet, effects: list[Effect], layout: Layout, expect: Expect, largest: float
) -> None:
    u, x = expect.point["u"], expect.point["x"]
    sizes = [effect.size(x) for effect in effects]
    predicted = np.inf
    if all(np.isfinite(size).all() for size in sizes):
        pairs = zip(effects, sizes, strict=True)
        predicted = sum(effect.dual_value(u * size) for effect, size in pairs)
    expect.equal(predicted, largest, "Σ reach(x)·norm*(u) over its balls = max uᵀΔx over Δ")
    try:
        reach = region.reach(layout.n_rows)
    except SpecificationError:  # It is not one norm.
        return
    predicted = reach(x) * effects[0].dual_value(u)
    expect.equal(predicted, largest, "reach()(x)·norm*(u) = max uᵀΔx over Δ")


def _check_membership(
    region: UncertaintySet, layout: Layout, expect: Expect, edge: Array, opposite: Array
) -> None:
    def contains(point: Array) -> bool:
        n = layout.n_rows
        return region.contains(point[:-n].reshape(n, -1), layout.X, response=point[-n:])

    inside, outside = edge + _MARGIN * (opposite - edge), (1 + _MARGIN) * edge
    expect.that(contains(inside), "the rule that contains() accepts what the definition allows")
    expect.that(not contains(outside), "the rule that contains() refuses what lies beyond it")
