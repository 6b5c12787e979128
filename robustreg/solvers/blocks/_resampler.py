"""The importance sample that a pass draws for Huber's loss, where Newton's steps are poor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.types import Array
from robustreg.solvers.blocks._band import Pieces, band_size
from robustreg.solvers.blocks._draws import FIRST_SEED, MOST_WANTED, Draws
from robustreg.solvers.blocks._frame import Frame, Rows, Sketch, State
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import Concomitant

_BANDS = 2
"""About this many bands' worth of rows are drawn."""


@dataclass(frozen=True, eq=False)
class Resampler:
    """The question that draws up to `size` rows, in proportion to their leverages.

    Half of them are also drawn in proportion to their weights in reweighted least squares, whose
    sum over all the rows is about `total`. The `distances` of the answer are plain residuals.
    """

    frame: Frame
    state: State
    sketch: Sketch
    total: float
    size: int
    seed: int

    @classmethod
    def of(cls, setting: Setting, state: State, number: int) -> "Resampler":
        """The pass's `number` sets its draws."""
        rows, T = setting.sampled_rows, setting.whitened[0]
        total = _reweighted(rows, rows.residuals(state[0]), state[1]).sum()
        size = _BANDS * band_size(len(T))
        return cls(setting.frame, state, Sketch.of(T), total, size, FIRST_SEED + number)

    @property
    def entries(self) -> int:
        return self.size * (len(self.frame.means) + 1)

    def __call__(self, slab: Slab) -> Draws:
        rows, (point, scale) = self.frame.centered(slab), self.state
        r, uniforms = rows.residuals(point), slab.uniforms(self.seed)
        masses = (rows.loss.layout.shares + _reweighted(rows, r, scale) / self.total) / 2
        wanted = (self.size * self.sketch.squared_leverages(rows.X) * masses).clip(max=MOST_WANTED)
        at, terms = np.flatnonzero(uniforms < wanted), Concomitant(rows.loss)
        pieces = Pieces(np.c_[rows.X[at], rows.y[at]], np.c_[terms.low[at], terms.high[at]], r[at])
        return Draws(pieces, uniforms[at], wanted[at], np.zeros(len(at)))

    def merged(self, answers: Sequence[Draws]) -> Draws:
        return Draws.merged(answers, self.size)[0]


def _reweighted(rows: Rows, r: Array, scale: float) -> Array:
    terms = Concomitant(rows.loss)
    return terms.shares / np.maximum(np.abs(r), terms.linear_beyond(scale))
