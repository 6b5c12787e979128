"""Fitting a recipe to all the rows of data in blocks."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robustreg._data.blocks import Slab, Viewed
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.estimators._blocks.sample import BlockSample
from robustreg.estimators._fitting.fitter import Fitter, confined
from robustreg.estimators._fitting.recipe import Fit, Recipe
from robustreg.estimators._fitting.ridge import RidgeFitter
from robustreg.problem import Problem, block_solver_of, model_of
from robustreg.solvers import BlockResult, BlockSolver
from robustreg.solvers.blocks import Asking, Sums, through

_FLOOR = 1e-6
"""A squared error below this share of y's own is measured against that share."""


class BlockFitter(Fitter):
    """`problem` is that of the rows which stand in. Each solver is the same one on all the rows."""

    sample: BlockSample

    def __init__(self, recipe: Recipe, sample: BlockSample) -> None:
        super().__init__(recipe, sample)
        self._solvers: dict[float, BlockSolver] = {}
        self._refitters: dict[bytes, BlockSolver] = {}

    @cached_property
    def data(self) -> Viewed:
        return self.sample.viewed(self.recipe, self.units)

    @cached_property
    def in_memory(self) -> Fitter:
        """For what the rows that stand in tell well enough."""
        recipe = replace(self.recipe, standardize=False, units=self.units)
        return Fitter(recipe, self.sample.stand_in)

    @property
    def model(self) -> Model:
        return self._at_one.model

    def stated(self, strength: float) -> Problem:
        """`problem` at a strength. A set of scale zero is no set."""
        fixed = self.recipe.at(strength)
        declared = self._declarations(fixed) | ({} if fixed.scale else {"uncertainty": None})
        return self.problem.replace(**declared)

    def solver_at(self, strength: float) -> tuple[BlockSolver, float]:
        """A solver, and the scale at which it gives the fit of this strength."""
        if self.recipe.is_partly_fixed or not strength:
            if strength not in self._solvers:
                self._solvers[strength] = self.solver_of(self.stated(strength))
            return self._solvers[strength], 1.0
        return self._at_one, strength

    def solver_of(self, problem: Problem) -> BlockSolver:
        return block_solver_of(self._in_blocks(problem), self.recipe.settings)

    def fitted(self, strength: float) -> Asking[Fit]:
        """The certified fit, debiased if the recipe says so."""
        return through(self.data.view, self._fitted(strength))

    def refitter(self, fit: Fit) -> BlockSolver:
        """The solver with no set and no penalty, on the features that `fit` has selected."""
        is_kept = np.isin(np.arange(len(self.units)), self.in_memory.kept(fit))
        if (key := is_kept.tobytes()) not in self._refitters:
            region = confined(model_of(self.problem).region, is_kept)
            bounds = region.lower, region.upper
            plain = self.problem.replace(uncertainty=None, penalty=None, bounds=bounds)
            self._refitters[key] = self.solver_of(plain)
        return self._refitters[key]

    def fit_of(self, result: BlockResult, solver: BlockSolver) -> Fit:
        return self._fit_of(result, solver.model, np.arange(len(self.units)))

    def critical_scale(self) -> float:
        return self._in_blocks(self._relaxed()).critical_scale()

    def _fitted(self, strength: float) -> Asking[Fit]:
        if self.recipe.is_ridge:
            return (yield from self._ridge(strength))
        (solver, scale), is_accurate = self.solver_at(strength), True
        if self.debiases(strength):
            if self.sample.folds is None:
                selected = self.fit_of((yield from solver.fit(scale)), solver)
            else:  # The summary selects as all the rows do, so only the refit takes a pass.
                selected = self.in_memory.penalized(strength)
            solver, scale, is_accurate = self.refitter(selected), 1.0, selected.is_accurate
        fit = self.fit_of((yield from solver.fit(scale)), solver)
        return replace(fit, is_accurate=fit.is_accurate and is_accurate)

    def _ridge(self, strength: float) -> Asking[Fit]:
        """The summary's fit, whose gap widens by any error in the summary's squared residuals."""
        rows = self.sample.stand_in
        fit = RidgeFitter(self.recipe, rows).fit(strength)
        (squares,) = yield Sums(partial(_squared_error, fit.coef * self.units, fit.intercept))
        expected = rows.counts @ self.recipe.residuals(fit, rows) ** 2
        floor = _FLOOR * rows.counts @ (rows.y - np.average(rows.y, weights=rows.counts)) ** 2
        gap = fit.gap + abs(squares - expected) / (max(squares, floor) or 1.0)
        return replace(
            fit, gap=gap, is_accurate=fit.is_accurate and gap <= self.recipe.settings.tol
        )

    def _in_blocks(self, problem: Problem) -> Problem:
        return problem.replace(X=self.data, y=None, sample_weight=None)

    @cached_property
    def _at_one(self) -> BlockSolver:
        return self.solver_of(self.stated(1.0))


def _squared_error(coef: Array, intercept: float, slab: Slab) -> list[Any]:
    return [slab.weights @ (slab.y - slab.X @ coef - intercept) ** 2]
