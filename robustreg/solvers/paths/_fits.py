"""The fits at many scales, as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Model, Point
from robustreg.solvers._certificate import GAP_FLOOR, Result, intercept_cost


@dataclass(frozen=True, eq=False)
class Fits:
    """A row for each scale. `fits[i]` is a `Result`, whose dual vector is only then computed."""

    coefs: Array
    levels: Array
    objectives: Array
    gaps: Array
    results: Sequence[Callable[[], Result]]

    @classmethod
    def of(cls, model: Model, results: Sequence[Result]) -> "Fits":
        return cls(
            np.array([result.point.coef for result in results]),
            np.array([result.point.level for result in results]),
            np.array([result.objective for result in results]),
            np.array([result.gap(model) for result in results], float),
            [partial(replace, result) for result in results],
        )

    @classmethod
    def joined(cls, parts: Sequence["Fits"]) -> "Fits":
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.coefs for part in parts]),
            np.concatenate([part.levels for part in parts]),
            np.concatenate([part.objectives for part in parts]),
            np.concatenate([part.gaps for part in parts]),
            [result for part in parts for result in part.results],
        )

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, at: int) -> Result:
        return self.results[at]()

    def point(self, at: int) -> Point:
        return Point(self.coefs[at].copy(), float(self.levels[at]))

    def intercepts(self, model: Model) -> Array:
        """Row by row, so that they round as those of `Model.intercept` do."""
        means = model.design.means
        return model.y_center + self.levels - np.array([means.dot(coef) for coef in self.coefs])

    def take(self, rows: Array) -> "Fits":
        results = [self.results[at] for at in rows.tolist()]
        arrays = self.coefs, self.levels, self.objectives, self.gaps
        return Fits(*(array[rows] for array in arrays), results)  # type: ignore[call-arg, arg-type]


def certified(
    model: Model,
    coefs: Array,
    levels: Array,
    objectives: Array,
    values: Array,
    rounding: Array,
    dual_of: Callable[[int], Array],
) -> Fits:
    """Fits with the dual `values`. The gaps are those of `certify`, less sure by `rounding`."""
    if (EPSILON * np.abs(model.design.means) > ROUNDING * model.design.magnitudes).any():
        points = map(Point, coefs, levels.tolist())
        rounding = rounding + np.array(list(map(partial(intercept_cost, model.scaled(0)), points)))
    distances = np.minimum(np.abs(objectives - values) + rounding, objectives)
    distances += np.maximum(model.least_resolved - objectives, 0)
    power = 1 / model.loss.degree
    floors = GAP_FLOOR * objectives ** (1 - power) * model.floor_loss**power
    gaps = distances / np.maximum(objectives, floors)

    def result(at: int) -> Result:
        point, objective = Point(coefs[at].copy(), float(levels[at])), float(objectives[at])
        return Result(point, objective, "native", objective - float(distances[at]), dual_of(at))

    results = [partial(result, at) for at in range(len(gaps))]
    return Fits(coefs, levels, objectives, np.where(np.isnan(gaps), np.inf, gaps), results)
