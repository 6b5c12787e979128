"""The rows, features and order constraints that matter.

On wide data most features never leave zero. On tall data most rows stay on their side of a fit, and
most fits never come near each other. All three sets start from the separate fits, and only grow.
"""

from dataclasses import dataclass, replace

import numpy as np

from robustreg._support.matrices import typical
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops

_ROWS = 4
"""A level starts with this many times √(n·unknowns) rows, and a pair with this many order
constraints for each unknown."""

_FEW = 20
"""A round that lets in any features or rows may let in this many."""

_ALL = 0.5
"""Once a set has this share of the candidates it takes them all, which saves further rounds."""

_FORESIGHT = 1.3
"""With a feature that must come in come those that would if their pull were this much stronger."""

_SHORT_STEP = 1e-7
"""The length of a proximal step, as a share of the typical coefficient."""


@dataclass(frozen=True, eq=False)
class JointWorkingSet:
    """Masks with a row for each level, or in `ordered` for each pair of neighbouring levels.

    Attributes
    ----------
    features
        The features that may be nonzero.
    rows
        The rows that are kept one by one. The others are pooled by the sign of `separate`.
    ordered
        The rows on which the pair must be in order.
    separate
        The residuals of the fit that each level has on its own.
    """

    features: Array
    rows: Array
    ordered: Array
    separate: Array

    @classmethod
    def around(cls, models: list[Model], points: list[Point], overlaps: Array) -> "JointWorkingSet":
        """The sets to start from, given the separate fits and how far they cross."""
        separate = np.array(list(map(Model.residuals, models, points)))
        features = np.array(list(map(_first_features, models, points)))
        unknowns, n_rows = int(features.sum(axis=1).max()) + 1, separate.shape[1]
        # A change in the fit moves the rows that are far from the centre the most.
        design = models[0].design
        lengths = np.sqrt(1 + design.row_squares(features.any(axis=0) / design.units**2).clip(0))

        distances = np.abs(separate) / lengths
        last = min(int(_ROWS * max(unknowns + _FEW, np.sqrt(n_rows * unknowns))), n_rows) - 1
        # Rows that tie with the last are kept too, since nothing says which of them matter.
        rows = distances <= np.partition(distances, last)[:, [last]]
        none, count = np.zeros(n_rows, bool), _ROWS * (unknowns + _FEW)
        ordered = np.array([_with_best(none, row / lengths, ~none, count) for row in overlaps])
        return cls(features, _rounded_up(rows), _rounded_up(ordered), separate)

    @property
    def size(self) -> int:
        return int(self.features.sum() + self.rows.sum() + self.ordered.sum())

    def grown(
        self, models: list[Model], points: list[Point], duals: list[Array], overlaps: Array
    ) -> "JointWorkingSet":
        """With what the solution of the relaxation shows to be missing."""
        residuals = np.array(list(map(Model.residuals, models, points)))
        flipped = residuals * self.separate < 0
        nearness = -np.minimum(np.abs(self.separate), np.abs(residuals))
        rows = list(map(_with_followers, self.rows, flipped, nearness))
        features = list(map(_more_features, models, points, duals, self.features))
        return replace(
            self.with_crossings(overlaps),
            features=np.array(features),
            rows=_rounded_up(np.array(rows)),
        )

    def with_crossings(self, overlaps: Array) -> "JointWorkingSet":
        """With the order constraints that are broken."""
        ordered = list(map(_with_followers, self.ordered, overlaps > 0, overlaps))
        return replace(self, ordered=_rounded_up(np.array(ordered)))


def _with_followers(mask: Array, is_wrong: Array, nearness: Array) -> Array:
    """`mask` with the rows that went wrong outside it, and as many that are likely to be next."""
    if not (count := int((is_wrong & ~mask).sum())):
        return mask
    merits = nearness + is_wrong * np.ptp(nearness)
    return _with_best(mask, merits, ~mask, min(2 * count + _FEW, 2 * int(mask.sum())))


def _with_best(mask: Array, merits: Array, is_wanted: Array, count: int) -> Array:
    """`mask` with up to `count` of the wanted entries, those of most merit."""
    wanted, grown = np.flatnonzero(is_wanted), mask.copy()
    grown[wanted[np.argsort(-merits[wanted])[:count]]] = True
    return grown


def _rounded_up(masks: Array) -> Array:
    return masks | (masks.mean(axis=1, keepdims=True) >= _ALL)


def _can_move(model: Model) -> Array:
    is_open = (model.region.lower < 0) | (model.region.upper > 0)
    return is_open & ~norm_ops.pinned(model.penalty, model.n_features)


def can_leave_out(model: Model) -> bool:
    """Only a norm with a quick prox can say which of the features left out should come in."""
    return norm_ops.has_jacobian(model.penalty) and model.region.constraints is None


def _first_features(model: Model, point: Point) -> Array:
    movable, region = _can_move(model), model.region
    first = movable & ((point.coef != 0) | model.free | (region.lower > 0) | (region.upper < 0))
    return first if can_leave_out(model) and first.sum() + _FEW < _ALL * movable.sum() else movable


def _more_features(model: Model, point: Point, u: Array, working: Array) -> Array:
    """With the features for which the dual vector `u` shows that zero is not optimal."""
    if not (outside := _can_move(model) & ~working).any():
        return working
    coef, region, g = point.coef, model.region, model.design.transposed_dot(u)
    g[(coef == 0) & np.where(g > 0, region.upper <= 0, region.lower >= 0)] = 0
    # An optimal fit is a fixed point of the proximal step, whatever its length. A short one keeps
    # the features at a bound, which g pushes past it, from outranking the others.
    step = _SHORT_STEP * (typical(np.abs(coef)) or 1.0) / (np.abs(g).max() or 1.0)

    def moves(pull: Array) -> Array:
        moved = norm_ops.prox(model.penalty, coef + step * pull, step)
        return np.abs(moved) / model.design.units * outside

    if not moves(g).any():
        return working
    merits = moves(_FORESIGHT * g)
    return _with_best(working, merits, merits > 0, max(_FEW, int(working.sum())))
