"""Constraints in conic form, with the multipliers that a solver gave them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robustreg._conic.cones import Cones
from robustreg._support.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class ConicRows:
    """The constraints  offset − own·(x − origin) − auxiliary·w ∈ cones,  for some w.

    Attributes
    ----------
    unit
        The typical size of a row.
    witness, multipliers
        A solver's w, and its multiplier for each row.
    """

    own: Matrix
    auxiliary: Matrix
    offset: Array
    origin: Array
    cones: Cones
    unit: float
    witness: Array
    multipliers: Array

    def with_multipliers(self, multipliers: Array) -> Self:
        return replace(self, multipliers=multipliers)

    def cut(self) -> tuple[Array, float]:
        """p and h with pᵀx ≤ h for every feasible x.

        That needs multipliers in the dual cones, and orthogonal to the auxiliary columns.
        """
        normal = self.multipliers @ self.own
        return normal, float(self.multipliers @ self.offset + normal @ self.origin)

    def infeasibility(self, x: Array, objective: float) -> float:
        """The largest relative violation, plus the share of `objective` that violations gain."""
        slack = self.offset - self.own @ (x - self.origin) - self.auxiliary @ self.witness
        violations = np.abs(self.cones.entered(slack) - slack)
        gained = np.abs(self.multipliers) @ violations / (objective or 1.0)
        return float(violations.max() / self.unit + gained)
