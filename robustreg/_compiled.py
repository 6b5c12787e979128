"""What a problem shares with its solutions and paths."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from tqdm import tqdm

from robustreg._data.data import Data
from robustreg.compiler import (
    Counterpart,
    Model,
    Perturbation,
    Point,
    Statement,
    model_for,
    worst_case,
)
from robustreg.solvers import (
    Critical,
    Result,
    Settings,
    interpolation_level,
    refuse_separable,
)
from robustreg.solvers.paths import Fits, critical_of, fit_one, fit_path


class Compiled:
    """A statement that is bound to data. What follows from it is computed when it is first used.

    `source` is the data in the form in which another problem can share it.
    """

    def __init__(self, statement: Statement) -> None:
        assert statement.data is not None and statement.declared is not None
        self.statement = statement
        self.data: Data = statement.data
        self.source: Any = self.data
        self.declared: Statement = statement.declared
        names = self.data.table.columns.names
        self.feature_names = None if names is None else tuple(names)
        self._critical: Critical | None = None

    @cached_property
    def counterpart(self) -> Counterpart:
        return Counterpart(self.statement)

    @cached_property
    def model(self) -> Model:
        return model_for(self.counterpart)

    @property
    def given(self) -> dict[str, Any]:
        """X, y and the weights, as arguments of `Problem`."""
        data = self.data
        return {"X": data.table.values, "y": data.given_y, "sample_weight": data.weights}

    @property
    def n_rows(self) -> int:
        """How many rows have a weight."""
        return self.data.layout.n_rows

    def in_memory(self, purpose: str) -> "Compiled":
        """The problem with all its rows at hand, for a `purpose` that needs them."""
        return self

    def solve(self, settings: Settings, start: Point | None) -> Result:
        found = fit_one(self.model, settings, start)
        refuse_separable(self.model, found.point)
        return found

    def trace(
        self, scales: Sequence[float], settings: Settings, critical: Critical | None, progress: bool
    ) -> Fits | list[Result]:
        """Solve at descending scales, each from the fit before. The first may be `critical`'s."""
        model, parts = self.model, []
        with tqdm(desc="path", total=len(scales)) if progress else nullcontext() as bar:
            for part in fit_path(model, np.array(scales), settings, check=refuse_separable):
                parts.append(part)
                if bar is not None:
                    bar.update(len(part))
        fits = Fits.joined(parts)
        if critical is None or (fits.gaps[0] <= settings.tol and not fits.coefs[0].any()):
            return fits
        first = Fits.of(model, [critical.vanished(fits[0], scales[0])])
        return Fits.joined([first, fits.take(np.arange(1, len(fits)))])

    def objective(self, point: Point) -> float:
        return self.model.objective(point)

    def by_row(self, result: Result) -> dict[str, Callable[[], Any]]:
        """Functions that give the members of `Solution` which depend on every row."""
        model, data, point = self.model, self.data, result.point
        residuals = kept = model.residuals(point)
        if model.layout.kept is not None:
            residuals = data.y - data.table.values @ point.coef - model.intercept(point)
        dual = None if result.dual is None else self._dual_unit * model.layout.restore(result.dual)
        n_zero = int(np.count_nonzero(np.abs(kept) <= interpolation_level(model, point)))
        return {
            "residuals": lambda: residuals,
            "dual": lambda: dual,
            "n_interpolated": lambda: n_zero,
        }

    def critical(self, deadline: float = np.inf) -> Critical:
        """The search for the critical scale. It is kept, unless the deadline cut it short."""
        found = self._critical or self._search(deadline)
        self._critical = found if found.is_complete else None
        return found

    def worst_case(self, point: Point) -> Perturbation:
        whole = self.in_memory("worst_case")
        moved = (
            point if whole is self else whole.model.point(point.coef, self.model.intercept(point))
        )
        return worst_case(whole.statement, whole.model, moved)

    def scaled(self, factor: float) -> "Compiled":
        """The problem with both its set and its penalty multiplied by `factor`."""
        declared, region = self.declared, self.model.region
        scaled = replace(
            declared,
            uncertainty=None if declared.uncertainty is None else factor * declared.uncertainty,
            penalty=None if declared.penalty is None else factor * declared.penalty,
        )
        return self._rebound(
            scaled.bind(self.data, (region.lower, region.upper), region.constraints)
        )

    @property
    def _dual_unit(self) -> float:
        return 1.0 if self.declared.uncertainty is None else self.model.rule.robust_dual_unit

    def _search(self, deadline: float) -> Critical:
        return critical_of(self.model, deadline)

    def _rebound(self, statement: Statement) -> "Compiled":
        return Compiled(statement)
