"""The importance sample that a pass draws where Newton's steps are poor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._data.design import ROUNDING
from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array
from robustreg.solvers.blocks._band import ENOUGH_ROWS, Pieces, band_size
from robustreg.solvers.blocks._draws import Draws
from robustreg.solvers.blocks._favored import Favored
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


def draws_size(n_columns: int) -> int:
    return max(band_size(n_columns), ENOUGH_ROWS * n_columns)


@dataclass(frozen=True, eq=False)
class Resampler:
    """The question that draws up to `size` rows, by their leverages under `Terms.reweighted`.

    Each direction then gets about as many rows, even if others have far more in the curved part of
    the loss. `root` sketches the inverse Gram matrix of [X, 1] under those weights, and `boost`
    multiplies every chance. In the answer a row's upper slope is its share of the weight, and its
    distance is its residual.
    """

    frame: Frame
    state: State
    plain: Sketch
    root: Array
    favored: Favored | None
    size: int
    seed: int
    boost: float = 1.0

    @classmethod
    def of(
        cls,
        setting: Setting,
        rows: Rows,
        counts: Array,
        surplus: Array,
        state: State,
        favored: Favored | None,
        seed: int,
    ) -> "Resampler":
        """`rows` stand for all, each for its count. They have the `Draws.surplus` that is given."""
        root, size = _root(setting, rows, state, surplus), draws_size(setting.model.n_features)
        made = cls(setting.frame, state, setting.sketch, root, favored, size, seed)
        wanted = made._wanted(rows, rows.residuals(state[0]))
        return replace(made, boost=_filling(wanted, counts, size))

    @property
    def entries(self) -> int:
        return self.size * (len(self.frame.means) + 1)

    def __call__(self, slab: Slab) -> Draws:
        rows = self.frame.centered(slab)
        r, shares = rows.residuals(self.state[0]), rows.loss.layout.shares
        wanted, uniforms = self._wanted(rows, r), slab.uniforms(self.seed)
        at = np.flatnonzero(uniforms < wanted)
        pieces = Pieces(np.c_[rows.X[at], rows.y[at]], np.outer(shares[at], [0, 1]), r[at])
        return Draws(pieces, uniforms[at], wanted[at], np.zeros(len(at)))

    def merged(self, answers: Sequence[Draws]) -> Draws:
        return Draws.merged(answers, self.size)[0]

    def _wanted(self, rows: Rows, r: Array) -> Array:
        """The chances of rows with these residuals. They may be above 1."""
        weights = terms_for(rows).reweighted(r, self.state[1])
        masses = _PLAIN * rows.loss.layout.shares * self.plain.squared_leverages(rows.X)
        squares = np.square(rows.X @ self.root[:-1] + self.root[-1]).sum(axis=1)
        masses += (1 - _PLAIN) * weights * squares
        added = 0.0 if self.favored is None else self.favored.chances(rows, self.size)
        return self.boost * (self.size * masses + added)


def _root(setting: Setting, rows: Rows, state: State, surplus: Array) -> Array:
    """Each row's weight is divided by its `surplus`, so that a few cannot take all the chances.

    From pass to pass, this is the iteration for an M-estimate of scatter (Maronna, 1976).
    """
    (point, scale), T, shares = state, setting.whitened[0], rows.loss.layout.shares
    weights = terms_for(rows).reweighted(rows.residuals(point), scale)
    white = np.c_[rows.X @ T, np.ones(len(weights))]
    spreads, axes = np.linalg.eigh(weighted_gram(white, shares))
    lacking = axes[:, spreads < _LACKING]
    typical = float(np.median(weights / shares))
    if has_fitted_scale(rows.loss):  # That median is the ties', if there are many.
        typical = 1 / max(bulk_of(setting.sample, setting.sampled_rows.residuals(point)), scale)
    # A ridge in every direction would hide a column's large values behind its few largest.
    gram = weighted_gram(white, weights / surplus) + typical * lacking @ lacking.T
    values, axes = np.linalg.eigh(gram)
    values = values.clip(ROUNDING * values[-1])
    root = Sketch.of(axes / np.sqrt(len(values) * values)).combinations
    return np.r_[T @ root[:-1], root[-1:]]


def _filling(wanted: Array, counts: Array, size: int) -> float:
    """The factor on the chances that about fills a sample, if each row stands for its count."""
    boosts = np.geomspace(1, _MOST_BOOST)
    sizes = [np.minimum(boost * wanted, counts).sum() for boost in boosts]
    return float(np.interp(size, sizes, boosts))
