"""The joint problem on a working set, as a step from given fits in units of order one.

The rows that are left out are pooled into two, one on each side of the fit (Portnoy and Koenker,
Statistical Science, 1997). By convexity that can only lower the loss, it is exact if none of them
changes sides, and unlike a linear term it keeps the relaxation bounded.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from robustreg._conic.membership import ConicRows
from robustreg._data.span import Span
from robustreg._support.matrices import beside, dense, stacked
from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model, Point
from robustreg.norms import Norm, norm_ops
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers.noncrossing._certificate import overlaps
from robustreg.solvers.noncrossing._working_set import JointWorkingSet


@dataclass(frozen=True, eq=False)
class Answer:
    """A solver's step for one level, with the multipliers of its rows, bounds and constraints."""

    x: Array
    u: Array
    forces: Array
    rows: ConicRows | None = None


class Level:
    """One level's part:  Σ max(low·r, high·r) + penalty(start + basis·x),  with r = b − A·x.

    Residuals and coefficients are in units of `size`, and the objective in units of `size`/n.

    Attributes
    ----------
    chosen
        The features that `start`, `basis` and `penalty` cover.
    limits
        C and d, for the bounds as C·x ≤ d.
    """

    def __init__(
        self, model: Model, origin: Point, size: float, features: Array, rows: Array, above: Array
    ) -> None:
        self.model, self.origin, self.size = model, origin, size
        # A program needs a variable, so with no feature at work the first is held at its place.
        self.chosen = np.flatnonzero(features) if features.any() else np.r_[0]
        self._design = model.design.columns(self.chosen)
        self.start = origin.coef[self.chosen] / size
        self._directions = _directions(model, self.chosen, bool(features.any()))
        n_columns = self._directions.shape[1]
        self.basis = self._directions @ sp.eye_array(
            n_columns, n_columns + model.fit_intercept, format="csc"
        )

        slopes, counts = model.loss.slopes, model.layout.counts
        assert slopes is not None
        self._kept = np.flatnonzero(rows)
        pools = np.array([~rows & above, ~rows & ~above])
        pools = pools[pools.any(axis=1)]
        self._shares = pools * counts / (pools @ counts)[:, None]
        self.low, self.high = (len(rows) * np.r_[s[self._kept], pools @ s] for s in slopes)
        residuals = model.residuals(origin) / size
        self.b = np.r_[residuals[self._kept], self._shares @ residuals]
        pooled = self._design.transposed_dot(self._shares) + self._design.offset
        self.A = appended(self.moves(self._kept), self._in_basis(pooled))

    def moves(self, rows: Array) -> Matrix:
        """The matrix by which a step moves the predictions of `rows`."""
        return self._in_basis(self._design.rows(rows).matrix())

    def _in_basis(self, values: Matrix) -> Matrix:
        ones = np.ones((values.shape[0], int(self.model.fit_intercept)))
        return beside([values @ self._directions, ones])

    @cached_property
    def penalty(self) -> Norm | None:
        """n times the penalty, or None if it is zero on the chosen features."""
        model, norm = self.model, self.model.penalty
        if model.free[self.chosen].all() or not self._directions.count_nonzero():
            return None
        if len(self.chosen) < model.n_features and not self.keeps_zeros:
            norm = norm_ops.restrict(norm, self.chosen, model.n_features)
        return norm_ops.times(norm, model.layout.n_rows)

    @property
    def keeps_zeros(self) -> bool:
        """Whether `penalty` could not be restricted, and so still takes all the features."""
        return not norm_ops.has_jacobian(self.model.penalty)

    @cached_property
    def limits(self) -> tuple[Matrix, Array]:
        signs, ends = self._bounds
        return sp.csr_array(signs @ self.basis), ends - signs @ self.start

    @cached_property
    def _bounds(self) -> tuple[Matrix, Array]:
        """The finite bounds as S·coef ≤ e, with each row scaled to entries of at most one."""
        region, eye = self.model.region, sp.eye_array(len(self.chosen), format="csr")
        ends = np.r_[-region.lower[self.chosen], region.upper[self.chosen]] / self.size
        rates = np.tile(np.sqrt(self.basis.power(2).sum(axis=1)), 2)
        at = np.flatnonzero(np.isfinite(ends) & (rates > 0))
        room = np.abs(ends - np.r_[-self.start, self.start])
        factors = 1 / np.maximum(rates, room)[at]
        signs = sp.vstack([-eye, eye], format="csr")[at]
        return sp.diags_array(factors) @ signs, factors * ends[at]

    @property
    def places(self) -> Matrix:
        """The matrix that puts the chosen features among all of them."""
        return sp.eye_array(self.model.n_features, format="csc")[:, self.chosen]

    def point(self, x: Array) -> Point:
        change, coef = self.size * (self.basis @ x), self.origin.coef.copy()
        coef[self.chosen] += change
        # A sparse matrix is never centred. Its means go into the level instead.
        shift = self.size * x[-1] if self.model.fit_intercept else 0.0
        return Point(coef, self.origin.level + float(shift + self._design.offset @ change))

    def spread(self, u: Array) -> Array:
        """A dual vector of `A`'s rows, on the rows of the data."""
        whole = u[len(self._kept) :] @ self._shares
        whole[self._kept] = u[: len(self._kept)]
        return whole

    def pressure(self, answer: Answer) -> Array:
        pressure = np.zeros(self.model.n_features)
        pressure[self.chosen] = self._bounds[0].T @ answer.forces
        return pressure


@dataclass(frozen=True, eq=False)
class Order:
    """lower·xₖ − upper·xₖ₊₁ ≤ room, on the data's `rows`."""

    rows: Array
    lower: Matrix
    upper: Matrix
    room: Array


class Relaxation:
    """The levels, and an `Order` between each one and the next.

    Attributes
    ----------
    working
        What it keeps, with the order constraints that `tighten` has added.
    """

    def __init__(
        self,
        models: list[Model],
        origins: list[Point],
        crossings: Array,
        size: float,
        working: JointWorkingSet,
    ) -> None:
        parts = zip(working.features, working.rows, working.separate > 0, strict=True)
        self.levels = [
            Level(model, origin, size, *part)
            for model, origin, part in zip(models, origins, parts, strict=True)
        ]
        self.working, self._room, self._size = working, -crossings / size, size
        self.orders = [self._order(k, np.flatnonzero(row)) for k, row in enumerate(working.ordered)]

    def tighten(self, steps: list[Array], slack: float) -> list[int]:
        """Append the order constraints that the steps break by over `slack`. List their pairs."""
        points = list(map(Level.point, self.levels, steps))
        crossings = overlaps([level.model for level in self.levels], points)
        before = self.working.ordered
        self.working = self.working.with_crossings(crossings - slack * self._size)
        is_new = self.working.ordered & ~before
        changed = np.flatnonzero(is_new.any(axis=1)).tolist()
        for k in changed:
            self.orders[k] = self._order(k, np.r_[self.orders[k].rows, np.flatnonzero(is_new[k])])
        return changed

    def _order(self, k: int, rows: Array) -> Order:
        lower, upper = self.levels[k : k + 2]
        return Order(rows, lower.moves(rows), upper.moves(rows), self._room[k, rows])

    def multipliers(self, answers: list[Answer], forces: list[Array]) -> list[Multipliers]:
        """The certificate's guesses, given the multipliers `forces` of the order constraints."""
        v = np.array([level.spread(a.u) for level, a in zip(self.levels, answers, strict=True)])
        for at, (order, force) in enumerate(zip(self.orders, forces, strict=True)):
            v[at, order.rows] -= force
            v[at + 1, order.rows] += force
        return [
            Multipliers(u / len(u), None, level.pressure(answer) / len(u), answer.rows)
            for u, level, answer in zip(v, self.levels, answers, strict=True)
        ]


def appended(data: Matrix, more: Matrix) -> Matrix:
    """Rows of the data with a few more below, sparse only if the data is."""
    return stacked([data, more if sp.issparse(data) else dense(more)])


def _directions(model: Model, chosen: Array, can_move: bool) -> Matrix:
    """Each feature in its own unit, but an orthogonal basis for free ones that are collinear."""
    design = model.design
    diagonal = sp.diags_array(can_move / design.units[chosen], format="csc")
    is_free = (model.free & (design.spread > 0))[chosen] & can_move
    # Dropping a dependent direction loses nothing, unless it is the way round a constraint.
    for loose in (is_free, is_free & ~model.region.is_bounded[chosen]):
        if loose.sum() < 2:
            break
        span = Span.of(design, chosen[loose], model.layout.weights)
        if span.is_well_conditioned:
            break
        is_held = model.region.is_bounded[chosen[loose]].any() or model.region.constraints
        if span.whitening.shape[1] == loose.sum() or not is_held:
            places = sp.eye_array(len(chosen), format="csc")[:, loose]
            basis = places @ sp.csc_array(span.whitening)
            return sp.hstack([diagonal[:, ~loose], basis], format="csc")
    return diagonal
