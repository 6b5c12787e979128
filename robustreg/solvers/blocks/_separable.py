"""Whether the classes overlap, so that the logistic loss has a minimizer.

Newton's steps usually prove that they do. Otherwise it is decided by constraint generation, as in
Clarkson (1995). If some of the rows overlap and span the rest, so do all. If a direction separates
them, a pass either confirms it or collects more rows that speak against it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.solvers._separation import may_be_separable, separated, separating_direction
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._band import band_size
from robustreg.solvers.blocks._draws import FIRST_SEED
from robustreg.solvers.blocks._frame import Frame, Rows
from robustreg.solvers.blocks._passes import Asking
from robustreg.solvers.blocks._setting import Setting, box_width

_MOST_ROUNDS = 15

_TIED = 1e-11
"""A margin below this share of its terms' sizes is zero."""

_UNSEEN = 1e-6
"""The sample lacks a direction in which it has less than this share of the rows' spread."""


def overlaps(setting: Setting, scale: float) -> Asking[bool]:
    """Raise if the classes are separable. Return False if that could not be decided."""
    model, rows = setting.model.scaled(scale), setting.sampled_rows
    if (unseen := _unseen(setting, model)) is not None:
        rows = _joined(setting.frame, rows, (yield Trial.of(setting, model, rows, unseen, 0)))
    elif not may_be_separable(setting.sample.scaled(scale), setting.sample_fit(scale).point):
        return True
    for number in range(1, _MOST_ROUNDS):
        local = setting.model_on(rows, rows.loss.layout.shares * setting.frame.n_samples)
        found = Solver(local, setting.rough).solve(scale)
        if (direction := separating_direction(local.scaled(scale), found.point)) is None:
            return True
        against = yield Trial.of(setting, model, rows, direction, number)
        if not (against.keys < 0).any():
            raise separated(model, direction)
        rows = _joined(setting.frame, rows, against)
    return False


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Centred rows of [X, y]. The key of one whose margin is lowered is negative.

    Keys nearer to zero come first.
    """

    rows: Array
    keys: Array

    def first(self, size: int) -> "Witnesses":
        """At most this many of either sign."""
        order = np.argsort(np.abs(self.keys))
        is_lowered = self.keys[order] < 0
        kept = np.r_[order[is_lowered][:size], order[~is_lowered][:size]]
        return Witnesses(self.rows[kept], self.keys[kept])


@dataclass(frozen=True, eq=False)
class Trial:
    """The question that tests a direction, of which a box takes `width` from each margin.

    It draws `size` of the rows whose margins fall by more than `slack`, with equal chances. And as
    many of those whose margins rise, with chances in inverse proportion to the rise.
    """

    frame: Frame
    direction: Point
    width: float
    slack: float
    size: int
    seed: int

    @classmethod
    def of(cls, setting: Setting, model: Model, rows: Rows, coef: Array, number: int) -> "Trial":
        """The level is the best for `rows`, and the slack is the solver's error on them."""
        moved, signs, width = rows.X @ coef, rows.loss.layout.signs, box_width(model, Point(coef))
        level = -(moved[signs > 0].min() + moved[signs < 0].max()) / 2 if model.fit_intercept else 0
        slack = 2 * max(width - (signs * (moved + level)).min(), 0)
        size = band_size(len(coef)) // 2
        return cls(setting.frame, Point(coef, level), width, slack, size, FIRST_SEED - number)

    @property
    def entries(self) -> int:
        return 2 * self.size * (len(self.frame.means) + 1)

    def __call__(self, slab: Slab) -> Witnesses:
        rows, direction = self.frame.centered(slab), self.direction
        gains = slab.y * rows.moved(direction) - self.width
        sizes = np.abs(rows.X) @ np.abs(direction.coef) + abs(direction.level)
        at = np.flatnonzero(np.abs(gains) > self.slack + _TIED * sizes)
        keys = (1 - slab.uniforms(self.seed)[at]) * np.where(gains[at] < 0, -1, gains[at])
        return Witnesses(np.c_[rows.X[at], rows.y[at]], keys).first(self.size)

    def merged(self, answers: Sequence[Witnesses]) -> Witnesses:
        rows, keys = zip(*((answer.rows, answer.keys) for answer in answers), strict=True)
        return Witnesses(np.concatenate(rows), np.concatenate(keys)).first(self.size)


def _unseen(setting: Setting, model: Model) -> Array | None:
    """Unpenalized coefficients that move some rows, but none of the sample, if there are any."""
    T, X = setting.whitening(model.free)[0], setting.sampled_rows.X
    white = (X - model.fit_intercept * X.mean(axis=0)) @ T
    values, axes = np.linalg.eigh(white.T @ white / len(X))
    axes = axes[:, values < _UNSEEN**2]
    return T @ axes @ np.random.default_rng(0).normal(size=axes.shape[1]) if axes.size else None


def _joined(frame: Frame, rows: Rows, more: Witnesses) -> Rows:
    """With equal weights, since they have no bearing on separation."""
    X, y = np.r_[rows.X, more.rows[:, :-1]], np.r_[rows.y, more.rows[:, -1]]
    return frame.rows(X, y, np.full(len(y), frame.n_samples / len(y)))
