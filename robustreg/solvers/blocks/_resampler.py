"""The importance sample that a pass draws where Newton's steps are poor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._data.design import ROUNDING
from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array
from robustreg.compiler import Point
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

_MISSED = 0.25
"""This further share is drawn as `NearMisses`."""

_TIED = 0.25
"""A row ties within this share of the scale, since the vertex is only estimated."""


@dataclass(frozen=True, eq=False)
class NearMisses:
    """Masses for the rows that a `vertex` nearly fits. Over all the rows they add up to about 1.

    If most rows near Huber's fit tie at the vertex, these few others decide the scale.
    """

    vertex: Point
    scale: float
    total: float = 1.0

    @classmethod
    def of(cls, vertex: Point, scale: float, rows: Rows) -> "NearMisses":
        return cls(vertex, scale, cls(vertex, scale).masses(rows).sum() or np.inf)

    def masses(self, rows: Rows) -> Array:
        sizes = np.abs(rows.residuals(self.vertex)) / self.scale
        return rows.loss.layout.shares * (sizes > _TIED) / sizes.clip(min=1) / self.total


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
    misses: NearMisses | None
    size: int
    seed: int
    boost: float = 1.0

    @classmethod
    def of(
        cls,
        setting: Setting,
        rows: Rows,
        drawn: Draws | None,
        state: State,
        vertex: Point | None,
        seed: int,
    ) -> "Resampler":
        """`rows` stand for all. They are those that were last `drawn`, or else the sample."""
        counts, surplus = setting.data.survey.n_rows * rows.loss.layout.shares, np.ones(1)
        if drawn is not None:
            counts, surplus = 1 / drawn.chances, drawn.surplus
        misses = None if vertex is None else NearMisses.of(vertex, state[1], rows)
        root, m = _root(setting, rows, state, surplus), setting.model.n_features
        size = max(band_size(m), ENOUGH_ROWS * m)
        made = cls(setting.frame, state, setting.sketch, root, misses, size, seed)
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
        if self.misses is not None:
            masses += _MISSED * self.misses.masses(rows)
        return self.boost * self.size * masses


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
