"""What a problem shares with its solutions and paths."""

from dataclasses import replace
from functools import cached_property

import numpy as np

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
from robustreg.solvers import Critical


class Compiled:
    """A statement that is bound to data. What follows from it is computed when it is first used."""

    def __init__(self, statement: Statement) -> None:
        assert statement.data is not None and statement.declared is not None
        self.statement = statement
        self.data: Data = statement.data
        self.declared: Statement = statement.declared
        names = self.data.table.columns.names
        self.feature_names = None if names is None else tuple(names)
        self._critical: Critical | None = None

    @cached_property
    def counterpart(self) -> Counterpart:
        return Counterpart(self.statement)

    @property
    def model(self) -> Model:
        return model_for(self.counterpart)

    def critical(self, deadline: float = np.inf) -> Critical:
        """The search for the critical scale. It is kept, unless the deadline cut it short."""
        found = self._critical or Critical(self.model, deadline)
        self._critical = found if found.is_complete else None
        return found

    def worst_case(self, point: Point) -> Perturbation:
        return worst_case(self.statement, self.model, point)

    def scaled(self, factor: float) -> "Compiled":
        """The problem with both its set and its penalty multiplied by `factor`."""
        declared, region = self.declared, self.model.region
        scaled = replace(
            declared,
            uncertainty=None if declared.uncertainty is None else factor * declared.uncertainty,
            penalty=None if declared.penalty is None else factor * declared.penalty,
        )
        return Compiled(scaled.bind(self.data, (region.lower, region.upper), region.constraints))
