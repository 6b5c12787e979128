"""A model on some directions of the coefficients, as a `BarrierProblem` in units of order one."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from robustreg._conic.body import Body
from robustreg._support.matrices import beside
from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model, Point
from robustreg.norms import Norm, norm_ops
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers.interior._cones import Cones
from robustreg.solvers.interior._limits import CURVED, LINEAR, ZERO, Limits
from robustreg.solvers.interior._method import PathFollower
from robustreg.solvers.interior._rows import RowLines
from robustreg.solvers.interior._system import BarrierProblem
from robustreg.solvers.interior._terms import Widths, euclidean_multiple

_SHARED_WEIGHT = 0.3
"""On the central path, the shared cones together weigh at least this share of all the rows, and
each of their entries at least this share of one row."""


class Posed:
    """The shared unknowns are x, the level, a bound on each norm, |x|, and what the forms need.

    Parameters
    ----------
    chosen
        The features that may be other than zero.
    rotation
        Orthonormal directions of the chosen features, if x is to be along those. All norms must
        then be multiples of ℓ2, with no bounds or constraints.

    Attributes
    ----------
    unit
        What one unit of the program's objective is in the model's.
    resolution
        The unit of each coefficient.
    """

    def __init__(
        self, model: Model, lines: RowLines, terms: Widths, chosen: Array, rotation: Array | None
    ) -> None:
        self._model, self._chosen, self._rotation = model, chosen, rotation
        n_rows = model.layout.n_rows
        at_zero = model.objective(Point(np.zeros(model.n_features)), model.y)
        self._size, self.unit = model.loss.residual_size(at_zero), at_zero / n_rows
        self._lines = replace(
            lines, offsets=lines.offsets / self._size, costs=lines.costs * self._size / self.unit
        )

        design = model.design.columns(chosen)
        columns, spread, self._offset = design.matrix(), design.spread, design.offset
        effects = terms.effects(model, self._size / at_zero)
        self.resolution = self._size / _or_one(np.maximum(model.design.spread, effects))
        self._units = self.resolution[chosen]
        if rotation is not None:
            columns, self._offset = columns @ rotation, self._offset @ rotation
            spread = np.sqrt(model.layout.shares @ (columns - self._offset) ** 2)
            self._units = self._size / _or_one(np.maximum(spread, effects.max()))
        ones = np.ones((n_rows, int(model.fit_intercept)))
        fitted = beside([columns * (self._units / self._size), ones])

        self._limits = limits = Limits(fitted.shape[1])
        widening, costs = self._add_terms(terms)
        total = (model.layout.shares @ widening).sum() + sum(costs.values()) / n_rows
        # A slack of 1 for each of many features would add up to far more than a residual.
        self._margin = max(1.0, total) ** -0.5
        self._bounds = [self._add_bounds(model.region.lower, -1)]
        self._bounds.append(self._add_bounds(model.region.upper, 1))
        self._constraints = self._add_constraints()
        self._root: Array | None = None  # The row whose multiplier is the slope of a square.
        if lines.length_cost:
            head = limits.unknowns(1)
            costs[int(head[0])] = lines.length_cost * self._size / self.unit
            if terms.is_squared:
                self._square(costs, [min(costs), int(head[0])])
            number = limits.add(CURVED, np.zeros(1), (0, head, 1.0))
            self._root = number if terms.is_squared else None
            limits.lengths.append(n_rows + 1)

        matrix, offsets, kinds, self._places = limits.assembled()
        equal, cost = np.count_nonzero(kinds == ZERO), np.zeros(limits.n_unknowns)
        cost[list(costs)] = list(costs.values())
        n_linear = lines.n_limits * n_rows + int(np.count_nonzero(kinds == LINEAR))
        self.program = BarrierProblem(
            self._lines,
            model.y / self._size,
            fitted,
            terms.least / self._size,
            widening,
            cost,
            matrix[equal:] if equal else matrix,
            offsets[equal:],
            matrix[:equal].toarray(),
            -offsets[:equal],
            Cones(n_linear, limits.lengths),
        )

    def follower(self) -> PathFollower:
        """The method at its start: zero, with each cone's slack about a typical entry inside."""
        cones, shares, lines = self.program.cones, self._model.layout.shares, self._lines
        n_rows, lengths = len(shares), cones.lengths[: self.program.n_shared_curved]
        sizes = np.r_[np.ones(cones.n_linear - lines.n_limits * n_rows), lengths]
        shared = _SHARED_WEIGHT * sizes / min(sizes.sum() or 1, n_rows)
        weights = n_rows * np.r_[np.tile(shares, lines.n_limits), shared]
        margins = np.ones(len(weights))
        margins[lines.n_limits * n_rows :] = self._margin
        if lines.length_cost:
            margins, weights = np.r_[margins, np.sqrt(n_rows)], np.r_[weights, n_rows]
        smooth = None if lines.smooth is None else self._smooth
        return PathFollower(self.program, smooth, margins, weights)

    def point(self, follower: PathFollower) -> Point:
        x, coef = self._units * follower.shared[: len(self._units)], np.zeros(len(self.resolution))
        coef[self._chosen] = x if self._rotation is None else self._rotation @ x
        level = self._size * follower.shared[len(x)] if self._model.fit_intercept else 0.0
        return Point(coef, float(level + self._offset @ x))

    def multipliers(self, follower: PathFollower) -> Multipliers:
        model, lines = self._model, self._lines
        by_row, shared = self.program.parted(follower.multipliers * (self.unit / self._size))
        shared = np.r_[follower.prices * (self.unit / self._size), shared][self._places]
        widths = None
        if model.rule.effects and lines.n_limits:
            masses = by_row[: lines.n_limits]
            widths = model.rule.box_multipliers(-lines.slopes[-1, : len(masses)] * masses, masses)
        pressure = np.zeros(model.n_features)
        for numbers, features, factors in self._bounds:
            pressure[features] += self._size * factors * shared[numbers]
        u, rows = -(lines.slopes[-2] * by_row).sum(axis=0), None
        if self._root is not None:
            slope = shared[self._root] / lines.length_cost
            widths = np.r_[np.abs(u) if widths is None else widths, slope]
        if self._constraints is not None:
            body, numbers, witness = self._constraints
            origin = np.zeros(model.n_features)
            rows = body.rows(origin, self._size, follower.shared[witness], shared[numbers])
        return Multipliers(u, widths, pressure, rows)

    def _smooth(self, body: Array) -> tuple[float, Array, Array]:
        loss, r = self._lines.smooth, self._size * body
        assert loss is not None
        shares = loss.layout.shares / self.unit
        slopes, curvatures = self._size * loss.row_slopes(r), self._size**2 * loss.row_curvatures(r)
        return float(shares @ loss.row_values(r)), shares * slopes, shares * curvatures

    def _add_terms(self, terms: Widths) -> tuple[Matrix, dict[int, float]]:
        """Bound each norm by an unknown. Return the widths' matrix, and the unknowns' costs."""
        limits, chosen, units = self._limits, self._chosen, self._units
        heads, costs = limits.unknowns(len(terms.reaches)), {}
        norms = [*(norm for norm, _ in terms.reaches), *terms.penalties]
        weights = [norm_ops.l1_weights(norm, len(self.resolution)) for norm in norms]
        readings = None if terms.readings is None else terms.readings[:, chosen]
        is_sized = np.zeros(len(units), bool) if readings is None else readings.sum(axis=0) > 0
        for own in weights:
            is_sized = is_sized if own is None else is_sized | (own[chosen] > 0)
        sized = np.flatnonzero(is_sized)
        sizes, each = limits.unknowns(len(sized)), np.arange(len(sized))
        for side in (1.0, -1.0):
            limits.add(LINEAR, np.zeros(len(sized)), (each, sizes, 1.0), (each, sized, side))

        columns = [np.zeros((len(self._model.y), 0))]
        for at, (norm, own) in enumerate(zip(norms, weights, strict=True)):
            head = int(heads[at] if at < len(heads) else limits.unknowns(1)[0])
            if own is None:
                unit = self._add_norm(head, norm)
            else:
                slopes = (own[chosen] * units)[sized]
                unit = float(slopes.sum()) or self._size
                limits.add(LINEAR, np.zeros(1), (0, head, 1.0), (0, sizes, -slopes / unit))
            if at < len(heads):
                columns.append(terms.reaches[at][1][:, None] * (unit / self._size))
            else:
                costs[head] = unit / self.unit
        if readings is not None:
            columns.append(readings[:, sized] * (units[sized] / self._size))
        return beside(columns), costs

    def _square(self, costs: dict[int, float], heads: list[int]) -> None:
        """Replace the cost F of `heads` by F²/2n, as s ≥ f² is ‖(s − 1, 2f)‖₂ ≤ s + 1."""
        limits, layout = self._limits, self._model.layout
        factor = np.sqrt(self.unit / (2 * layout.n_samples * layout.n_rows))
        slopes, square = factor * np.array([costs.pop(head) for head in heads]), limits.unknowns(1)
        entries = (np.arange(2), square, 1.0), (2, np.array(heads), 2 * slopes)
        limits.add(CURVED, np.array([1.0, -1.0, 0.0]), *entries)
        limits.lengths.append(3)
        costs[int(square[0])] = layout.n_rows

    def _add_norm(self, head: int, norm: Norm) -> float:
        """Make `head` a bound on the norm, in the unit that is returned."""
        units, x = self._units, np.arange(len(self._units))
        if (factor := euclidean_multiple(norm)) is not None:
            length = float(np.linalg.norm(units))
            self._limits.add_length(head, sp.diags_array(units / length))
            return factor * length
        if (matrix := norm_ops.euclidean_factor(norm, len(self.resolution))) is not None:
            matrix = sp.csc_array(matrix)[:, self._chosen] * units
            length = float(np.linalg.norm(matrix.data)) or self._size
            self._limits.add_length(head, matrix / length)
            return length
        places, size = self._chosen, len(self.resolution)
        if len(x) < size and norm_ops.can_restrict(norm):
            norm, places, size = norm_ops.restrict(norm, places, size), x, len(x)
        basis = sp.csc_array((units, (places, x)), (size, len(x)))
        unit = norm_ops.value(norm, basis @ np.resize([1.0, -0.5, -1.0], len(x)))
        unit = unit / len(x) if 0 < unit < np.inf else self._size
        self._limits.add_norm(head, norm, basis / unit)
        return unit

    def _add_bounds(self, ends: Array, side: int) -> tuple[Array, Array, Array]:
        """One side of the bounds: its rows' numbers, their features, and each row's factor."""
        at = np.flatnonzero(np.isfinite(ends[self._chosen]))
        features, units = self._chosen[at], self._units[at]
        factors = side / np.maximum(units, np.abs(ends[features]))
        entries = np.arange(len(at)), at, -factors * units
        return self._limits.add(LINEAR, factors * ends[features], entries), features, factors

    def _add_constraints(self) -> tuple[Body, Array, Array] | None:
        """The user's constraints, their rows' numbers, and the unknowns that they bring."""
        region, size = self._model.region, self._model.n_features
        if region.constraints is None:
            return None
        body = Body(region.stated_constraints, size, "the constraints", self.resolution)
        matrix, offset = body.conic_form()
        witness = self._limits.unknowns(matrix.shape[1] - size)
        kept = matrix[:, np.r_[self._chosen, size : matrix.shape[1]]]
        unknowns = np.r_[: len(self._chosen), witness]
        dims = body.cones.dims
        numbers = self._limits.add_conic(kept, offset, dims.zero, dims.nonneg, dims.soc, unknowns)
        return body, numbers, witness


def _or_one(values: Array) -> Array:
    return np.where((values > 0) & (values < np.inf), values, 1.0)
