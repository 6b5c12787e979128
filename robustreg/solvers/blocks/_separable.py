"""Whether the classes overlap, so that the logistic loss has a minimizer.

Newton's steps usually prove that they do. Otherwise it is decided by constraint generation, as in
Clarkson (1995). If some of the rows overlap and span the rest, so do all. If a direction separates
them, a pass either confirms it or collects more rows that speak against it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SolverError
from robustreg.norms import norm_ops
from robustreg.solvers._separation import separated, separating_direction
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._band import band_size
from robustreg.solvers.blocks._draws import FIRST_SEED, Draws
from robustreg.solvers.blocks._frame import Frame, Rows
from robustreg.solvers.blocks._passes import Asking
from robustreg.solvers.blocks._setting import Setting, box_width

_MOST_ROUNDS = 15

_TIED = 1e-11
"""A margin below this share of its terms' sizes is zero."""

_UNSEEN = 1e-6
"""Some rows lack a direction in which they have less than this share of the whole spread."""


def overlaps(
    setting: Setting, scale: float, fit: Point | None = None, known: "Witnesses | None" = None
) -> Asking[bool]:
    """Raise if the classes are separable. Return False if that could not be decided.

    The search begins with the sample, or else with rows that a pass draws around `fit`. That is for
    passes which see only some of the rows, since the sample also has the others, and for a fit that
    seems to separate them. Any rows that are `known` are added.
    """
    model, rows, frame = setting.model.scaled(scale), setting.sampled_rows, setting.frame
    is_free = norm_ops.free(model.penalty, model.n_features)
    if not is_free.any() and not norm_ops.visible_flat(model.penalty, model.design).directions.size:
        return True
    if fit is not None:
        around = replace(fit, level=fit.level + frame.y_center)
        rows = _joined(frame, None, (yield Trial(frame, around, box_width(model, fit), -np.inf, 0)))
    if known is not None:
        rows = _joined(frame, rows, known)
    if (unseen := _unseen(setting, model, rows)) is not None:
        rows = _joined(frame, rows, (yield Trial(frame, unseen, 0.0, _UNSEEN**0.5, 1)))
    elif fit is None and not setting.may_be_separable(scale):
        return True
    for number in range(2, _MOST_ROUNDS):
        local = setting.model_on(rows)
        point = Point(np.zeros(model.n_features))
        with suppress(SolverError):  # Without a fit, a linear program decides.
            point = Solver(local, setting.rough).solve(scale).point
        if fit is not None:
            point = min(point, local.point(fit.coef, fit.level), key=local.scaled(scale).objective)
        if (direction := separating_direction(local.scaled(scale), point)) is None:
            return True
        against = yield Trial.of(frame, model, rows, direction, number)
        if not (against.keys < 0).any():
            raise separated(model, direction)
        rows = _joined(frame, rows, against)
    return False


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Rows of a centred X and of y = ±1. The key of one whose margin is lowered is negative.

    Keys nearer to zero come first.
    """

    rows: Array
    keys: Array

    @classmethod
    def of(cls, frame: Frame, drawn: Draws) -> "Witnesses":
        """A band's worth of the drawn rows, which a smaller sample would have kept."""
        keys = drawn.uniforms / drawn.wanted
        kept = np.argsort(keys)[: band_size(len(frame.means))]
        rows = drawn.pieces.rows[kept]
        rows[:, -1] = np.sign(rows[:, -1] + frame.y_center)
        return cls(rows, keys[kept])

    def first(self, size: int) -> "Witnesses":
        """At most this many of each class and sign."""
        order = np.argsort(np.abs(self.keys))
        groups = (2 * (self.rows[:, -1] > 0) + (self.keys < 0))[order]
        kept = np.concatenate([order[groups == group][:size] for group in range(4)])
        return Witnesses(self.rows[kept], self.keys[kept])


@dataclass(frozen=True, eq=False)
class Trial:
    """The question that tests a direction, of which a box takes `width` from each margin.

    It draws rows whose margins fall by more than `slack`, with equal chances. And as many of those
    whose margins rise, with chances in inverse proportion to the rise. `number` sets the draws.
    """

    frame: Frame
    direction: Point
    width: float
    slack: float
    number: int

    @classmethod
    def of(cls, frame: Frame, model: Model, rows: Rows, coef: Array, number: int) -> "Trial":
        """The level is the best for `rows`, and the slack covers the errors on them."""
        moved, signs, width = rows.X @ coef, rows.loss.layout.signs, box_width(model, Point(coef))
        level = -(moved[signs > 0].min() + moved[signs < 0].max()) / 2 if model.fit_intercept else 0
        error = max(width - (signs * (moved + level)).min(), 0)
        slack = float(2 * error + ROUNDING * np.abs(frame.means) @ np.abs(coef))
        return cls(frame, Point(coef, level), width, slack, number)

    @property
    def entries(self) -> int:
        return 4 * self._size * (len(self.frame.means) + 1)

    @property
    def _size(self) -> int:
        return band_size(len(self.frame.means)) // 4

    def __call__(self, slab: Slab) -> Witnesses:
        rows, direction = self.frame.centered(slab), self.direction
        gains = slab.y * rows.moved(direction) - self.width
        sizes = np.abs(rows.X) @ np.abs(direction.coef) + abs(direction.level)
        at = np.flatnonzero(np.abs(gains) > self.slack + _TIED * sizes)
        uniforms = 1 - slab.uniforms(FIRST_SEED - 1 - self.number)[at]  # None is zero.
        keys = uniforms * np.where(gains[at] < 0, -1, gains[at])
        return Witnesses(np.c_[rows.X[at], slab.y[at]], keys).first(self._size)

    def merged(self, answers: Sequence[Witnesses]) -> Witnesses:
        rows, keys = zip(*((answer.rows, answer.keys) for answer in answers), strict=True)
        return Witnesses(np.concatenate(rows), np.concatenate(keys)).first(self._size)


def _unseen(setting: Setting, model: Model, rows: Rows) -> Point | None:
    """An unpenalized direction of unit spread that moves none of `rows`, if there is one."""
    T, means = setting.whitening(model.free), model.fit_intercept * rows.X.mean(axis=0)
    white = (rows.X - means) @ T
    values, axes = np.linalg.eigh(white.T @ white / len(white))
    if not (axes := axes[:, values < _UNSEEN**2]).size:
        return None
    mixture = np.random.default_rng(0).normal(size=axes.shape[1])
    coef = T @ axes @ mixture / np.linalg.norm(mixture)
    return Point(coef, -means @ coef)


def _joined(frame: Frame, rows: Rows | None, more: Witnesses) -> Rows:
    """With equal weights, since they have no bearing on separation."""
    X, y = more.rows[:, :-1], more.rows[:, -1] - frame.y_center
    if rows is not None:
        X, y = np.r_[rows.X, X], np.r_[rows.y, y]
    return frame.rows(X, y, np.full(len(y), frame.n_samples / len(y)))
