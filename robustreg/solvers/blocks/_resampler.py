"""The importance sample that a pass draws for Huber's loss, where Newton's steps are poor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.types import Array
from robustreg.solvers.blocks._band import Pieces, band_size
from robustreg.solvers.blocks._draws import FIRST_SEED, MOST_WANTED, Draws
from robustreg.solvers.blocks._frame import Frame, Rows, State
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import Concomitant

_BANDS = 2
"""About this many bands' worth of rows are drawn."""

_SKETCHED = 8
"""The leverages are estimated from this many random combinations of the whitened columns."""


@dataclass(frozen=True, eq=False)
class Resampler:
    """The question that draws up to `size` rows, in proportion to their leverages.

    Half of them are also drawn in proportion to their weights in reweighted least squares, whose
    sum over all the rows is about `total`. The `distances` of the answer are plain residuals.
    """

    frame: Frame
    state: State
    sketch: Array
    total: float
    size: int
    seed: int

    @classmethod
    def of(cls, setting: Setting, state: State, number: int) -> "Resampler":
        """The pass's `number` sets its draws."""
        rows, T = setting.sampled_rows, setting.whitened[0]
        normals = np.random.default_rng(number).normal(size=(T.shape[1], _SKETCHED))
        total = _reweighted(rows, rows.residuals(state[0]), state[1]).sum()
        sketch, size = T @ normals / np.sqrt(_SKETCHED), _BANDS * band_size(len(T))
        return cls(setting.frame, state, sketch, total, size, FIRST_SEED + number)

    @property
    def entries(self) -> int:
        return self.size * (len(self.sketch) + 1)

    def __call__(self, slab: Slab) -> Draws:
        rows, (point, scale) = self.frame.centered(slab), self.state
        r, uniforms = rows.residuals(point), slab.uniforms(self.seed)
        leverages = (1 + np.square(rows.X @ self.sketch).sum(axis=1)) / (1 + len(self.sketch))
        masses = (rows.loss.layout.shares + _reweighted(rows, r, scale) / self.total) / 2
        wanted = (self.size * leverages * masses).clip(max=MOST_WANTED)
        at, slopes = np.flatnonzero(uniforms < wanted), np.transpose(rows.loss.dual_bounds)
        pieces = Pieces(np.c_[rows.X[at], rows.y[at]], slopes[at], r[at])
        return Draws(pieces, uniforms[at], wanted[at], np.zeros(len(at)))

    def merged(self, answers: Sequence[Draws]) -> Draws:
        return Draws.merged(answers, self.size)[0]


def _reweighted(rows: Rows, r: Array, scale: float) -> Array:
    terms = Concomitant(rows.loss)
    return terms.shares / np.maximum(np.abs(r), terms.linear_beyond(scale))
