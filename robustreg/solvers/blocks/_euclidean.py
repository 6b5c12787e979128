"""The ℓ2 and squared losses, which see the rows only through their first and second moments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.solvers._certificate import Result
from robustreg.solvers._outliers import interpolation_level
from robustreg.solvers.blocks._frame import BlockResult, Frame, intercept_error
from robustreg.solvers.blocks._passes import Asking


@dataclass(frozen=True, eq=False)
class _ResidualMoments:
    """For each of several fits: Σ w·r, Σ w·r², and how many residuals are zero."""

    frame: Frame
    coefs: Array
    levels: Array
    zeros: Array

    @property
    def entries(self) -> int:
        return 3 * len(self.levels)

    def __call__(self, slab: Slab) -> Array:
        rows = self.frame.centered(slab)
        r = rows.y[:, None] - rows.X @ self.coefs.T - self.levels
        return np.array([slab.weights @ r, slab.weights @ r**2, (np.abs(r) <= self.zeros).sum(0)])

    def merged(self, answers: Sequence[Array]) -> Array:
        return np.sum(answers, axis=0)


def checked(models: Sequence[Model], found: Sequence[Result]) -> Asking[list[BlockResult]]:
    """Recompute, on all the rows, the objectives of fits that were found on the summary."""
    frame, points = Frame.of(models[0]), [result.point for result in found]
    coefs, levels = np.array([p.coef for p in points]), np.array([p.level for p in points])
    zeros = np.array([interpolation_level(models[0], point) for point in points])
    sums = yield _ResidualMoments(frame, coefs, levels, zeros)
    results = []
    for model, result, (total, squares, n_zero) in zip(models, found, sums.T, strict=True):
        mean = total / frame.n_samples
        spread = np.sqrt(max(squares / frame.n_samples - mean**2, 0))
        alike = mean + np.resize([spread, -spread], len(model.y))
        objective = model.objective(result.point, alike)
        # The summary's bound is no more accurate than its objective has turned out to be.
        bound = result.bound - max(result.objective - objective, 0)
        reported = model.objective(result.point, alike - intercept_error(model, result.point))
        bound -= max(reported - objective, 0)
        dual_of = None if result.dual is None else _extended(frame, model, result.dual)
        parts = result.point, objective, result.solver, bound, None, result.infeasibility
        results.append(
            BlockResult(*parts, result.rounding, n_interpolated=int(n_zero), dual_of=dual_of)
        )
    return results


def _extended(frame: Frame, model: Model, dual: Array) -> Callable[[Slab], Array]:
    """The summary's dual vector is its weights times an affine function of [X, y]."""
    columns = np.c_[model.design.toarray(), model.y, np.ones(len(dual))]
    lengths = np.linalg.norm(columns, axis=0)
    lengths += lengths == 0
    c = np.linalg.lstsq(columns / lengths, dual / model.layout.counts, rcond=1e-12)[0] / lengths
    return partial(_affine, frame, Point(c[:-2], c[-1]), c[-2])


def _affine(frame: Frame, point: Point, of_y: float, slab: Slab) -> Array:
    rows = frame.centered(slab)
    return slab.weights * (rows.moved(point) + of_y * rows.y)
