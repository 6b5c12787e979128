"""The duality gaps of many fits at once, from the data and not on the kernels' word.

The steps are those of `solvers/_certificate.py`. Any slopes give a lower bound once they have been
projected off the free columns, under that fit's own weights, and shrunk into the dual's box.
"""

from dataclasses import dataclass

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.solvers.simplex._free import FreeColumns
from robustreg.solvers.simplex._program import LinearProgram


@dataclass(frozen=True, eq=False)
class Tasks:
    """Fit k minimizes Σ weights[k, i]·ρ(rᵢ) + Σ prices[k, j]·|coefⱼ|, at the level taus[k].

    `weights` may have one row for all fits. `prices` has a column for each penalized feature.
    """

    taus: Array
    weights: Array
    prices: Array


@dataclass(frozen=True, eq=False)
class Batch:
    """A row for each fit. One that nothing is known about has a lower bound of 0."""

    coefs: Array
    levels: Array
    objectives: Array
    bounds: Array
    duals: Array

    @property
    def gaps(self) -> Array:
        """Relative to the objective alone, so never less than a `Result`'s."""
        has_bound = self.bounds > 0
        gaps = np.ones(len(has_bound))
        return np.divide(self.objectives - self.bounds, self.objectives, gaps, where=has_bound)


def certify(
    program: LinearProgram, tasks: Tasks, coefs: Array, levels: Array, slopes: Array
) -> Batch:
    """The objectives at the points, and the bounds that the multipliers weights·slopes prove."""
    model, free = program.model, FreeColumns(program, tasks.weights)
    coefs, levels = free.shortest(coefs, levels)
    duals = _feasible(program, tasks, free, slopes)
    fitted = coefs @ program.X.T
    fitted += levels[:, None]
    residuals = model.y - fitted
    penalties = _dots(tasks.prices, np.abs(coefs[:, program.penalized]))
    penalties[np.delete(coefs, np.r_[program.free, program.penalized], axis=1).any(axis=1)] = np.inf
    objectives = _losses(tasks, residuals) + penalties
    # Both values are uncertain by the rounding in X·coef, which cancellation makes large.
    sizes = np.abs(coefs) @ model.design.magnitudes + np.abs(levels)
    rounding = ROUNDING * sizes * np.sqrt(_dots(duals, duals))
    # The reported intercept is rounded at the size of the means, which moves every residual.
    shifts = ROUNDING * (np.abs(coefs) @ np.abs(model.design.means) + abs(model.y_center))
    rounding += shifts * np.maximum(tasks.taus, 1 - tasks.taus) * tasks.weights.sum(axis=1)
    distances = np.abs(objectives - duals @ model.y) + rounding
    if program.outlying is not None:
        # A far outlier would hide a poor fit, so the gap must also hold with it pulled in.
        residuals = residuals.clip(-program.outlying, program.outlying)
        near = _losses(tasks, residuals) + penalties
        gaps = (np.abs(near - _dots(duals, fitted + residuals)) + rounding) / near
        distances = np.maximum(distances, gaps * objectives)
    bounds = objectives - distances
    return Batch(coefs, levels, objectives, np.where(bounds > 0, bounds, 0.0), duals)


def _losses(tasks: Tasks, residuals: Array) -> Array:
    weighted = tasks.weights * residuals
    above = np.maximum(weighted, 0).sum(axis=1)
    return tasks.taus * above + (tasks.taus - 1) * np.minimum(weighted, 0, out=weighted).sum(axis=1)


def _feasible(program: LinearProgram, tasks: Tasks, free: FreeColumns, slopes: Array) -> Array:
    """Dual feasible multipliers near weights·slopes. They are zero where none were found."""
    A, n_free, taus, weights = program.rows.A, program.n_free, tasks.taus, tasks.weights
    slopes = np.fmax(slopes, taus[:, None] - 1)  # This also replaces what is not a number.
    np.minimum(slopes, taus[:, None], out=slopes)
    slopes -= free.fitted(slopes)
    duals, design = weights * slopes, program.model.design
    products = np.abs(duals @ A.T)
    noise = ROUNDING * np.sqrt(duals**2 @ (1 / program.model.layout.shares))[:, None]
    # The rounding in a sum of equal terms, as tied data has, grows with their number.
    is_flat = (products[:, :n_free] <= noise * np.sqrt(A.shape[1])).all(axis=1)
    spread, magnitudes = design.spread[program.penalized], design.magnitudes[program.penalized]
    # Columns whose price is below rounding are in effect free, and nothing is known of their rank.
    is_priced = (tasks.prices > noise * magnitudes).all(axis=1)
    beyond = products[:, n_free:] * spread - noise * magnitudes
    loads = (beyond / tasks.prices).max(axis=1, initial=1.0)
    loads = np.max([loads, slopes.max(axis=1) / taus, slopes.min(axis=1) / (taus - 1)], axis=0)
    duals *= np.where(free.has_clear_rank & is_flat & is_priced, 1 / loads, 0)[:, None]
    return duals


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ki,ki->k", a, b)
