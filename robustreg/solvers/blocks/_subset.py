"""A lower bound from the drawn rows alone, for classes that are nearly separable.

No row's loss is negative, so leaving rows out cannot raise the minimum. The bound is tight if those
rows have no loss. Fewer rows than unknowns may then have any curvature, which is too few for
Newton's method to correct a dual vector by.
"""

from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.norms import norm_ops
from robustreg.solvers.blocks._band import keys_of
from robustreg.solvers.blocks._calibration import drawn_rows
from robustreg.solvers.blocks._draws import Draws
from robustreg.solvers.blocks._frame import Frame, State
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import terms_for


class Subset:
    """The drawn rows with their own weights, which are the `share` of all. `seed` drew them."""

    def __init__(self, setting: Setting, drawn: Draws, seed: int) -> None:
        self._setting, self._drawn, self._seed = setting, drawn, seed
        self._rows = drawn_rows(setting, drawn, drawn.shares_of_weight)
        self.share = float(drawn.shares_of_weight.sum())

    def loss(self, state: State) -> float:
        """Their part of the loss of all the rows."""
        return self.share * terms_for(self._rows).exact(self._rows.residuals(state[0]), state[1])

    def model(self) -> Model:
        """Its objective, times `share`, is their part of the loss plus the whole penalty."""
        model = self._setting.model_on(self._rows)
        return replace(model, penalty=norm_ops.times(model.penalty, 1 / self.share))

    def dual(self, u: Array) -> "SubsetDual":
        """From a dual vector of `model`."""
        keys = keys_of(np.c_[self._drawn.pieces.rows, self._drawn.uniforms])
        order = keys.argsort()
        return SubsetDual(self._setting.frame, self._seed, keys[order], self.share * u[order])


@dataclass(frozen=True, eq=False)
class SubsetDual:
    """Zero but in the drawn rows. Each is known by a hash of its values and its random number."""

    frame: Frame
    seed: int
    keys: Array
    entries: Array

    def __call__(self, slab: Slab) -> Array:
        rows = self.frame.centered(slab)
        keys = keys_of(np.c_[rows.X, rows.y, slab.uniforms(self.seed)])
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.entries[at] * (self.keys[at] == keys)
