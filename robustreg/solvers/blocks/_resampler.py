"""The importance sample that a pass draws where Newton's steps are poor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._data.design import ROUNDING
from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array
from robustreg.solvers.blocks._band import ENOUGH_ROWS, Pieces, band_size
from robustreg.solvers.blocks._draws import Draws
from robustreg.solvers.blocks._fit import bulk_of
from robustreg.solvers.blocks._frame import Frame, Rows, Sketch, State
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import has_fitted_scale, terms_for

_MOST_BOOST = 100
"""There may be too few rows to fill a sample, whatever their chances."""

_LACKING = 0.01
"""A sample lacks a direction in which it has less than this share of the variance."""

_PLAIN = 0.25
"""This share of the rows is drawn by leverages that do not depend on the residuals."""


@dataclass(frozen=True, eq=False)
class Resampler:
    """The question that draws up to `size` rows, by their leverages under `Terms.reweighted`.

    Each direction then gets about as many rows, even if others have far more in the curved part of
    the loss. `root` sketches the inverse Gram matrix of [X, 1] under those weights. In the answer a
    row's upper slope is its share of the weight, and its distance is its residual.
    """

    frame: Frame
    state: State
    plain: Sketch
    root: Array
    size: int
    boost: float
    seed: int

    @classmethod
    def of(
        cls,
        setting: Setting,
        rows: Rows,
        surplus: Array | float,
        state: State,
        boost: float,
        seed: int,
    ) -> "Resampler":
        """`rows` stand for all. `boost` multiplies every chance."""
        (point, scale), T = state, setting.whitened[0]
        r = rows.residuals(point)
        weights = terms_for(rows).reweighted(r, scale)
        white = np.c_[rows.X @ T, np.ones(len(r))]
        spreads, axes = np.linalg.eigh(weighted_gram(white, rows.loss.layout.shares))
        lacking = axes[:, spreads < _LACKING]
        typical = float(np.median(weights / rows.loss.layout.shares))
        if has_fitted_scale(rows.loss):  # That median is the ties', if there are many.
            typical = 1 / max(bulk_of(setting.sample, setting.sampled_rows.residuals(point)), scale)
        # A ridge in every direction would hide a column's large values behind its few largest.
        values, axes = np.linalg.eigh(
            weighted_gram(white, weights / surplus) + typical * lacking @ lacking.T
        )
        values = values.clip(ROUNDING * values[-1])
        root = Sketch.of(axes / np.sqrt(len(values) * values)).combinations
        root, size = np.r_[T @ root[:-1], root[-1:]], max(band_size(len(T)), ENOUGH_ROWS * len(T))
        return cls(setting.frame, state, setting.sketch, root, size, boost, seed)

    @property
    def entries(self) -> int:
        return self.size * (len(self.frame.means) + 1)

    def __call__(self, slab: Slab) -> Draws:
        rows, (point, scale) = self.frame.centered(slab), self.state
        r, shares = rows.residuals(point), rows.loss.layout.shares
        masses = _PLAIN * shares * self.plain.squared_leverages(rows.X)
        squares = np.square(rows.X @ self.root[:-1] + self.root[-1]).sum(axis=1)
        masses += (1 - _PLAIN) * terms_for(rows).reweighted(r, scale) * squares
        wanted, uniforms = self.boost * self.size * masses, slab.uniforms(self.seed)
        at = np.flatnonzero(uniforms < wanted)
        pieces = Pieces(np.c_[rows.X[at], rows.y[at]], np.outer(shares[at], [0, 1]), r[at])
        return Draws(pieces, uniforms[at], wanted[at], np.zeros(len(at)))

    def next_boost(self, drawn: Draws) -> float:
        """The factor on the chances that would about have filled the sample."""
        return min(self.boost * drawn.cutoff * self.size / max(len(drawn.pieces), 1), _MOST_BOOST)

    def merged(self, answers: Sequence[Draws]) -> Draws:
        return Draws.merged(answers, self.size)[0]
