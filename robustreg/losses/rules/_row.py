"""The worst mean of any convex ℓ, when every row moves by up to b, and k rows by a further d.

A convex function is largest at an extreme point, so each row goes to an end of its interval, and
the k rows are those that gain most. A box adds to b. An ℓ1 ball adds to d, with k = 1. Any other
ball is enclosed in a set of this shape, which gives a bound.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula, total
from robustreg._support.types import TINY, Array
from robustreg.losses.rules._rule import Attack, Lowered, Minorant, Rule, Step, split_rows
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import weighted
from robustreg.sets.effects import Effect

if TYPE_CHECKING:
    from robustreg.losses._row import RowLoss

_LEAST_MASS = 1e-9
"""Dividing a multiplier by a mass below this would give the solver's noise, and not a slope."""

_ASCENT_STEPS = 20


@dataclass(frozen=True)
class _Enclosure:
    """A unit ball lies within the set in which all rows move by `b`, and `k` by a further `d`."""

    b: float
    d: float
    k: float

    @classmethod
    def of(cls, ball: Norm, layout: Layout) -> "_Enclosure":
        """By Young's inequality. The moves add up to no more than they can in the ball itself."""
        q, radius, n = norm_ops.exponent(ball), 1.0, layout.n_samples
        if q == np.inf:
            return cls(1.0, 0.0, 0.0)
        if q is None:
            q, radius = 2.0, norm_ops.euclidean_radius(ball, layout.n_rows)
        lightest = 1.0 if layout.has_whole_weights else min(1.0, layout.counts.min())
        b = n ** (-1 / q) * (1 - 1 / q)
        d = lightest ** (-1 / q) - b
        return cls(radius * b, radius * d, n ** (1 - 1 / q) / q / d)


class RowRule(Rule):
    loss: "RowLoss"

    def inexact(self) -> list[Effect]:
        return [
            effect
            for effect in self.effects
            if not (effect.is_box or (norm_ops.exponent(effect.norm) == 1 and self.has_copies))
        ]

    @property
    def _exact_balls(self) -> str:
        return "Use a box (EntryWise, RowWise, or norm=Linf()) or norm=L1()"

    def _is_exact_with_copies(self, ball: Norm) -> bool:
        return norm_ops.exponent(ball) == 1

    @cached_property
    def _enclosures(self) -> list[_Enclosure]:
        return [_Enclosure.of(effect.norm, self.layout) for effect in self.effects]

    @property
    def _k(self) -> float:
        return max(enclosure.k for enclosure in self._enclosures)

    def _widths(self, coef: Array) -> tuple[Array | float, float]:
        """b and d."""
        pairs = [
            (e.size(coef), part) for e, part in zip(self.effects, self._enclosures, strict=True)
        ]
        b = sum(part.b * size for size, part in pairs if part.b)
        return b, float(sum(part.d * size for size, part in pairs if part.d))

    def _ends(self, r: Array, b: Array | float, d: float) -> Array:
        """Where each row can go, indexed by whether it is one of the k, its side, and the row."""
        return np.array([r + self.loss.sides * width for width in ([b, b + d] if self._k else [b])])

    def _worst(self, ends: Array) -> tuple[Array, Array, Array]:
        """The worse side of each interval, its loss, and how many copies of a row are of the k."""
        values, slopes = self.loss.row_values(ends), self.loss.row_slopes(ends)
        outwards = self.loss.sides * slopes
        # If the two ends tie, as they do at a width of zero, the steeper one is about to be worse.
        sides = np.where(values == values.max(axis=1, keepdims=True), outwards, -np.inf).argmax(1)
        values, counts = values.max(axis=1), self.layout.counts
        if not self._k:
            return sides, values, np.zeros(len(counts))
        order = np.lexsort((-outwards[-1].max(axis=0), values[0] - values[-1]))
        moved = np.empty(len(counts))
        moved[order] = (self._k - counts[order].cumsum() + counts[order]).clip(0, counts[order])
        return sides, values, moved

    def value(self, r: Array, coef: Array) -> float:
        b, d = self._widths(coef)
        if not np.isfinite(b + d).all():
            return np.inf
        _, values, moved = self._worst(self._ends(r, b, d))
        if np.isinf(values).any():  # A loss overflowed, and a count of zero would make it NaN.
            return np.inf
        layout = self.layout
        return float((layout.counts - moved) @ values[0] + moved @ values[-1]) / layout.n_samples

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        """min over s ≥ 0 of k·s + Σ max{ℓ(r ± b), ℓ(r ± (b + d)) − s}."""
        layout, forms = self.layout, [effect.size_form(coef, one) for effect in self.effects]
        constraints = [c for _, definitions in forms for c in definitions]
        widths: list[cp.Expression] = []
        for (size, _), part in zip(forms, self._enclosures, strict=True):
            if part.d:  # The size enters every row. As an expression it would bring all its terms.
                above = cp.Variable()
                size, constraints = above, [*constraints, size <= above]
            widths.append(size)
        pairs = list(zip(widths, self._enclosures, strict=True))
        b = sum(part.b * size for size, part in pairs if part.b)
        d = sum(part.d * size for size, part in pairs if part.d)
        s, unit, reached, losses = cp.Variable(nonneg=True), self.loss.row_unit, [], []
        for width, fee in [(b, 0), (b + d, s)] if self._k else [(b, 0)]:
            for side in self.loss.sides:
                end = cp.Variable(r.size)
                reached.append(cp.multiply(side, r) + width - end)
                losses.append(self.loss.row_form(cp.multiply(side, end)) / unit - fee)
        if len(losses) == 1:
            return Lowered(unit * layout.shares @ losses[0], [*constraints, reached[0] <= 0])
        top = cp.Variable(r.size)
        stacked = cp.hstack([*reached, *(loss - top for loss in losses)]) <= 0
        fees = self._k / layout.n_samples * s if self._k else 0
        return Lowered(unit * (layout.shares @ top + fees), [*constraints, stacked], stacked)

    def attack(self, r: Array, coef: Array) -> Attack:
        chosen, _, moved = self._worst(self._ends(r, *self._widths(coef)))
        signs = np.take_along_axis(self.loss.sides, chosen, axis=0)
        if self.inexact():
            return self._ascended(r, coef, signs, moved > 0)
        rows, weights, is_moved = split_rows(moved, self.layout)
        signs = np.where(is_moved, signs[-1, rows], signs[0, rows])
        directions = [signs if effect.is_box else signs * is_moved for effect in self.effects]
        return Attack(rows, weights, directions)

    def _ascended(self, r: Array, coef: Array, signs: Array, is_moved: Array) -> Attack:
        """The conditional gradient method, from the worst point of the enclosing set."""
        layout, (b, d) = self.layout, self._widths(coef)
        signs = np.where(is_moved, signs[-1], signs[0])
        point, sizes = r + signs * (b + d * is_moved), [e.size(coef) for e in self.effects]
        for _ in range(_ASCENT_STEPS):
            slopes = self.loss.subgradient(point)
            slopes = slopes if slopes.any() else signs
            directions = [
                np.where(slopes == 0, signs, np.sign(slopes))
                if effect.is_box
                else norm_ops.atom(weighted(effect.norm, layout.weights), slopes)
                for effect in self.effects
            ]
            point = r + sum(size * v for size, v in zip(sizes, directions, strict=True))
        return Attack(np.arange(len(r)), layout.weights, directions)

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        """A row's worst loss is at least any average, over its ends, of lines below ℓ.

        Half of each mass on the slope a and half on −a gives a second minorant, which has u = 0.
        """
        loss, shares, scale = self.loss, self.layout.shares, self.loss.shrinkage(u)
        masses, slopes = self._mixture(widths, r, coef)
        target = scale * u / shares
        if self._k and len(loss.sides) == 1:
            slopes = _sparing_the_moved(target, slopes, masses)
        slopes = _averaging_to(target, slopes, masses, *loss.slope_range)
        masses, sizes = shares * masses, np.abs(slopes)
        pulls = (masses * sizes).sum(axis=1)
        prices = [
            part.b * (pulls.sum(axis=0) if e.differs_by_row else pulls.sum())
            + part.d * pulls[-1].sum()
            for e, part in zip(self.effects, self._enclosures, strict=True)
        ]
        both_ways = min(np.min(np.abs(end)) for end in loss.slope_range)
        kept = 1.0 if sizes.max() <= both_ways else float(both_ways / sizes.max())
        own, up, down = loss.row_conjugates(np.array([slopes, kept * sizes, -kept * sizes]))
        cost, conjugate = float(np.sum(masses * (up + down) / 2)), float(np.sum(masses * own))
        if cost == np.inf:
            cost = kept = 0.0
        norm, constant = self.priced(prices)
        return Minorant(scale, norm, constant - conjugate + cost, cost, kept)

    def _mixture(self, multipliers: Array | None, r: Array, coef: Array) -> tuple[Array, Array]:
        """The adversary's mass on each of the `_ends`, and the slope of ℓ there."""
        ends, counts = self._ends(r, *self._widths(coef)), self.layout.counts
        slopes = self.loss.row_slopes(ends)
        if multipliers is None or multipliers.size != 2 * ends.size:
            sides, _, moved = self._worst(ends)
            is_worse = np.arange(ends.shape[1])[:, None] == sides[:, None]
            parts = np.array([counts - moved, moved][: len(ends)]) / counts
            return is_worse * parts[:, None], slopes
        pulls, masses = multipliers.reshape(2, *ends.shape)
        masses = np.fmax(masses, TINY)
        masses = masses / masses.sum(axis=(0, 1))
        given = self.loss.sides * pulls / (self.layout.shares * np.maximum(masses, _LEAST_MASS))
        slopes = np.where((masses > _LEAST_MASS) & np.isfinite(given), given, slopes)
        if self._k and (spent := np.sum(counts * masses[1])) > self._k:
            returned = masses[1] * (1 - self._k / spent)
            masses = masses + np.array([returned, -returned])
        return masses, slopes

    def box_multipliers(self, pulls: Array, masses: Array) -> Array:
        return np.array([pulls, masses]).ravel()

    def steps(self, fit_intercept: bool) -> list[Step]:
        boxes = [effect.formula for effect in self.effects if effect.is_box]
        balls = [effect.formula for effect in self.effects if not effect.is_box]
        r, steps = formula("r"), []
        if boxes:
            r = self._pushed(r, total(boxes))
            text = "In a box, each row goes to whichever end has the larger loss."
            steps.append(Step(text, self.loss.formula(r), "a convex function peaks at an end"))
        if balls and not self.inexact():
            moved = self._pushed(r, formula("<h>·eᵢ", r"<h>\,e_i", h=total(balls).grouped()))
            worst = formula("maxᵢ <f>", r"\max_i\ <f>", f=self.loss.formula(moved))
            text = "In an ℓ1 ball, the adversary spends everything on the row that gains most."
            steps.append(Step(text, worst, "a convex function peaks at a vertex"))
        elif balls:
            moved = self._pushed(r, formula("(b + d·s)", r"(b+d\,s)"))
            worst = formula(
                "max{<f> : 0 ≤ s ≤ 1, Σsᵢ ≤ k}",
                r"\max_{0\le s\le 1,\ \sum_i s_i\le k}\ <f>",
                f=self.loss.formula(moved),
            )
            text = (
                "No exact rule is known for this loss and this ball. In an ℓq ball of size h, all "
                "rows move by at most b = (1 − 1/q)·h/n^(1/q) and a further d = h − b, and the "
                "further moves add up to at most k·d = h·n^(1 − 1/q)/q. A ball that is not ℓq is "
                "first enclosed in an ℓ2 ball, and a weight below 1 enlarges d."
            )
            steps.append(Step(text, worst, "Young's inequality, which gives a bound", exact=False))
        return steps

    def _pushed(self, r: Formula, width: Formula) -> Formula:
        falls = self.loss.falls_with_margin
        templates = ("<r> − <h>", "<r>-<h>") if falls else ("<r> ± <h>", r"<r>\pm <h>")
        return replace(formula(*templates, r=r, h=width.grouped()), is_sum=True)


def _sparing_the_moved(target: Array, slopes: Array, masses: Array) -> Array:
    """`slopes`, with the unmoved ones shrunk as far as a smaller `target` asks.

    The moved ones set the price of the balls. If all shrank alike, the price would fall with u, and
    a u outside the dual ball would stay outside it.
    """
    unmoved, moved = (masses * slopes).sum(axis=1)
    factors = np.divide(target - moved, unmoved, out=np.ones(len(target)), where=unmoved != 0)
    return np.array([factors.clip(0, 1) * slopes[0], slopes[1]])


def _averaging_to(
    target: Array, slopes: Array, masses: Array, low: Array | float, high: Array | float
) -> Array:
    """`slopes`, moved within their range so that each row's average under `masses` is `target`."""
    slopes = np.where(masses > 0, np.clip(slopes, low, high), 0)
    missing = np.clip(target, low, high) - (masses * slopes).sum(axis=(0, 1))
    room = np.where(missing > 0, high - slopes, slopes - low)
    room = np.where(masses > 0, np.where(np.isinf(room), 1, room), 0)
    available = (masses * room).sum(axis=(0, 1))
    return np.clip(slopes + room * (missing / np.where(available > 0, available, 1)), low, high)
