"""A problem whose data is read in blocks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from tqdm import tqdm

from robustreg._compiled import Compiled
from robustreg._data.axis import Axis
from robustreg._data.blocks import BlockData, Slab, is_lazy
from robustreg._data.data import Data, Layout
from robustreg._data.design import design_of
from robustreg._data.fill_values import gross_limit
from robustreg._data.tables import Table
from robustreg._support.limits import Limit
from robustreg._support.types import Array
from robustreg.compiler import Model, Point, Statement, model_for
from robustreg.errors import SpecificationError
from robustreg.losses import loss_ops
from robustreg.norms import Norm, norm_ops
from robustreg.sets import set_ops
from robustreg.solvers import (
    BlockResult,
    BlockSolver,
    Critical,
    Result,
    Settings,
    why_not_in_blocks,
)

_COPIED = Limit(
    250_000_000,
    "entries of a memory map in memory, since it cannot work in blocks",
    "Use a sample of the rows",
)

WHAT_RUNS = (
    "In blocks, use L2(), L1() or a built-in loss, with any penalty or a set that compiles to one, "
    "as FeatureWise and Covariance do under the ℓ2, quantile and Huber losses."
)


def compiled_in_blocks(
    declared: Statement, data: BlockData, bounds: Any, constraints: Any
) -> Compiled:
    """What cannot run in blocks is refused before any row is read. A memory map is then copied."""
    if (obstacle := obstacle_to(declared, data.features, bounds, constraints)) is None:
        return Blocked(declared.bind(data.summary, bounds, constraints), data)
    whole = _in_memory(data, f"{obstacle} cannot be fitted", WHAT_RUNS)
    return Compiled(declared.bind(whole, bounds, constraints))


class Blocked(Compiled):
    """The statement is bound to the summary of `blocks`, and so is the model."""

    def __init__(self, statement: Statement, blocks: BlockData) -> None:
        super().__init__(statement)
        self.source = self.blocks = blocks
        self._whole: Compiled | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {"X": self.blocks.X, "y": self.blocks.y, "sample_weight": self.blocks.weights}

    @property
    def n_rows(self) -> int:
        return self.blocks.survey.n_rows

    @cached_property
    def model(self) -> Model:
        model = self._centered(model_for(self.counterpart))
        model = replace(model, y_limit=gross_limit(self.blocks.sample.y))
        if model.loss.exponent == 2:
            return model
        # The summary has light tails and balanced classes, so its loss can be far above the data's.
        # That would raise the floor of the gap.
        sampled = self._sampled_null_loss(model)
        is_lower = 0 < sampled < model.null_loss
        return replace(model, null_share=sampled / model.null_loss) if is_lower else model

    def _centered(self, model: Model) -> Model:
        if not model.fit_intercept:
            rows, rounded_at = self.data.table.values, self.blocks.rounded_at
            return replace(
                model, design=design_of(rows, self.data.weights, False, rounded_at=rounded_at)
            )
        # Far rows on their own side have no logistic loss, yet would move the others far from zero.
        design, y, center = self.blocks.centered_summary(on_medians=model.loss.falls_for_ever)
        if model.loss.margin:
            return replace(model, design=design)
        if model.loss.exponent != 2:  # A mean can lie far from most of y.
            sample = self.blocks.sample.y
            y, center = y + center - np.median(sample), float(np.median(sample))
        return replace(model, design=design, y=y, y_center=center)

    def _sampled_null_loss(self, model: Model) -> float:
        slab = self.blocks.sample
        weights = slab.weights * (model.layout.n_samples / slab.weights.sum())
        layout = replace(self.data.layout.as_given, weights=weights)
        loss = loss_ops.bind(model.loss.declared, layout)
        y = slab.y - (loss.center(slab.y) if model.fit_intercept else 0.0)
        return loss.value(y.clip(-model.y_limit, model.y_limit))

    def in_memory(self, purpose: str) -> Compiled:
        if self._whole is None:
            region, remedy = self.model.region, "Use a sample of the rows."
            data = _in_memory(self.blocks, f"{purpose} is not available", remedy)
            self.blocks.check_unchanged()
            bounds = region.lower, region.upper
            self._whole = Compiled(self.declared.bind(data, bounds, region.constraints))
        return self._whole

    def solve(self, settings: Settings, start: Point | None) -> Result:
        return BlockSolver(self.model, self.blocks, settings).solve([1.0], start)[0]

    def trace(
        self, scales: Sequence[float], settings: Settings, critical: Critical | None, progress: bool
    ) -> list[Result]:
        with tqdm(desc="path", unit=" passes", disable=not progress) as bar:
            solver = BlockSolver(self.model, self.blocks, settings, bar.update)
            return [*solver.trace(scales, critical)]

    def objective(self, point: Point) -> float:
        return BlockSolver(self.model, self.blocks, Settings()).objective(point)

    def by_row(self, result: Result) -> dict[str, Callable[[], Any]]:
        assert isinstance(result, BlockResult)
        coef, intercept = result.point.coef, self.model.intercept(result.point)

        def gathered(work: Callable[[Slab], Array]) -> Array:
            return self.blocks.run(work, np.concatenate, every_row=True)

        def dual() -> Array | None:
            of = result.dual_of
            return None if of is None else self._dual_unit * gathered(partial(_with_zeros, of))

        return {
            "residuals": partial(gathered, partial(_residuals, coef, intercept)),
            "dual": dual,
            "n_interpolated": lambda: result.n_interpolated,
        }

    def _search(self, deadline: float) -> Critical:
        return BlockSolver(self.model, self.blocks, Settings(deadline=deadline)).critical()

    def _rebound(self, statement: Statement) -> Compiled:
        return Blocked(statement, self.blocks)


def tied_to_rows(declared: Statement) -> str | None:
    """The declaration that needs to know which row is which, if there is one."""
    effects = [] if declared.uncertainty is None else set_ops.effects(declared.uncertainty, None)
    if any(
        e.differs_by_row or norm_ops.exponent(norm_ops.split(e.norm)[1]) is None for e in effects
    ):
        return "a set that treats the rows differently"
    if isinstance(declared.loss.declared, Norm) and declared.loss.exponent is None:
        return f"the loss {declared.loss!r}"
    return None


def obstacle_to(declared: Statement, features: Axis, bounds: Any, constraints: Any) -> str | None:
    """What cannot be fitted in blocks. The declarations are tried on two made-up rows."""
    if (tied := tied_to_rows(declared)) is not None:
        return tied
    rows, X, y = Axis(2), np.eye(2, features.size), np.array([-1.0, 1.0])
    stand_in = Data(Table(X, features, rows), y, None, Layout(features, rows, X, labels=y))
    return why_not_in_blocks(Compiled(declared.bind(stand_in, bounds, constraints)).model)


def refuse_unless_copied(X: Any, obstacle: str, remedy: str) -> None:
    """Raise, unless X is a memory map that is small enough to copy."""
    if is_lazy(X):
        raise SpecificationError(
            f"X is a Dask collection, on which {obstacle}, since that needs all the rows at once. "
            f"{remedy} Or load the data, with X.compute() and y.compute()."
        )
    _COPIED.check(X.size, "This")


def _in_memory(data: BlockData, obstacle: str, remedy: str) -> Data:
    refuse_unless_copied(data.X, obstacle, remedy)
    return Data.read(data.X, data.y, data.weights, margin=data.margin)


def _residuals(coef: Array, intercept: float, slab: Slab) -> Array:
    return slab.y - slab.X @ coef - intercept


def _with_zeros(dual_of: Callable[[Slab], Array], slab: Slab) -> Array:
    dual = np.zeros(len(slab.y))
    if slab.weights.any():
        dual[slab.weights > 0] = dual_of(slab.counted())
    return dual
