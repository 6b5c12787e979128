"""The worst loss when all residuals move together by up to h: max{W(r + h), W(r − h)}.

W is the worst loss over any other sets. It is convex, so its maximum over an interval is at an end.

For the lower bound, give the two ends masses λ₊ and λ₋ that sum to 1, and split the dual vector as
u = λ₊u₊ + λ₋u₋. The mean of W's minorants at u₊ and u₋ is then a minorant too, in which h has the
price λ₊|Σu₊| + λ₋|Σu₋|.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from robustreg._render.formula import formula
from robustreg._support.types import EPSILON, Array
from robustreg.losses.rules._rule import Attack, Lowered, Minorant, Rule, Step
from robustreg.losses.rules._wrapping import WrappingRule
from robustreg.norms import L1, norm_ops
from robustreg.norms.norm_ops import add_up
from robustreg.sets.effects import Effect, PerSample, Shift

_SIGNS = (1.0, -1.0)

_CANCELLED = 1e-12
"""A price of h below this share of Σ|u| is rounding."""


@dataclass(frozen=True, eq=False)
class _End:
    """One end of the interval: its mass, and the multipliers that W has there."""

    mass: float
    u: Array
    widths: Array | None


class OffsetRule(WrappingRule):
    def __init__(self, inner: Rule, own: Sequence[PerSample]) -> None:
        super().__init__(inner, own)
        self.root = None if inner.root is None else OffsetRule(inner.root, own)

    def inexact(self) -> list[Effect]:
        return [*self.inner.inexact(), *self._unfilled]

    @property
    def _unfilled(self) -> list[Effect]:
        return [e for e in self.own if isinstance(e, Shift) and not e.is_filled]

    def refusal(self) -> str:
        if not self._unfilled:
            return super().refusal()
        reason = (
            "was not found to hold every common error that its balls suggest. Give it a "
            "definition that treats all rows alike"
            if self.loss.has_data
            else "can be tested for common errors only on data. Use Problem(X, y, ...).compile()"
        )
        return (
            f"Offset: region has a set of your own, which {reason}, or pass allow_bound=True for "
            "a safe upper bound."
        )

    def value(self, r: Array, coef: Array) -> float:
        size = self._size(coef)
        return (
            np.inf if size == np.inf else max(self.inner.value(r + s * size, coef) for s in _SIGNS)
        )

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        """`box` holds the equations of each end, so that its multipliers are `multipliers`."""
        worst, (size, constraints), equations = cp.Variable(), self._size_form(coef), []
        for sign in _SIGNS:
            moved, above = cp.Variable(r.size), cp.Variable(1)
            end = self.inner.lower(moved, coef, one)
            constraints += [end.expression <= above]
            constraints += [c for c in end.constraints if c is not end.box]
            equations += [above - worst, r + sign * size - moved]
            if end.box is not None:
                # The equation slack = 0 takes over the inequality's multiplier.
                slack = cp.Variable(end.box.size)
                constraints.append(cp.vec(end.box.expr, order="C") <= slack)
                equations.append(slack)
        box = cp.hstack(equations) == 0
        return Lowered(worst, [*constraints, box], box)

    def attack(self, r: Array, coef: Array) -> Attack:
        size = self._size(coef)
        sign = max(_SIGNS, key=lambda s: self.inner.value(r + s * size, coef))
        attack = self.inner.attack(r + sign * size, coef)
        shifts = [np.full(len(attack.rows), sign * self._per_sample(e)) for e in self.own]
        return replace(attack, directions=[*attack.directions, *shifts])

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        mixed, price = self._mixed(self._ends(u, widths), r, coef)
        if price <= _CANCELLED * np.abs(u).sum():
            return mixed
        # Shrinking u moves towards a bound with u = 0, in which opposite ends still price h.
        even = price * self.layout.shares
        centre, at_centre = self._mixed([_End(0.5, s * even, None) for s in _SIGNS], r, coef)
        kept = min(at_centre / price, mixed.kept) / (2 if self.inner.effects else 1)
        # Adding the same to gain and cost changes nothing until u shrinks, and pays for the centre.
        added = max(centre.cost - mixed.cost, 0) if kept else 0
        norm = add_up([mixed.norm, norm_ops.times(self.reach, price)], len(coef))
        return Minorant(mixed.scale, norm, mixed.gain + added, mixed.cost + added, kept)

    def _ends(self, u: Array, widths: Array | None) -> list[_End]:
        """A split of u, as near as can be to the solver's if there is one."""
        if widths is None or len(widths) <= 2 * len(u):
            mass, upper = self._best_split(u)
            inner = [widths, widths]
        else:
            halves = np.nan_to_num(widths).reshape(2, -1)
            masses, parts, rest = np.split(halves, [1, 1 + len(u)], axis=1)
            masses = masses.ravel().clip(EPSILON * (np.abs(masses).sum() or 1))
            mass = float(np.clip(masses[0] / masses.sum(), EPSILON, 1 - EPSILON))
            upper = parts[0] + mass * (u - parts.sum(axis=0))
            inner = [rest[0] / mass, rest[1] / (1 - mass)] if rest.size else [None, None]
        first, second = self._within_bounds(u, mass, upper)
        return [_End(mass, first, inner[0]), _End(1 - mass, second, inner[1])]

    def _best_split(self, u: Array) -> tuple[float, Array]:
        """λ₊ and λ₊u₊. Under a piecewise-linear loss, u₊ is as large as the slopes allow.

        With θ the place of u between its slopes, the price is 2λΣlow + 2Σ(high − low)·min(λ, θ)
        − Σu. That is largest at a weighted quantile of θ.
        """
        if (slopes := self.loss.slopes) is None:
            return 0.5, u / 2
        low, high = slopes
        places = (u - low) / (high - low)
        mass = np.quantile(
            places, high.sum() / (high - low).sum(), method="inverted_cdf", weights=high - low
        )
        mass = float(np.clip(mass, EPSILON, 1 - EPSILON))
        return mass, mass * high

    def _within_bounds(self, u: Array, mass: float, upper: Array) -> tuple[Array, Array]:
        """u₊ and u₋, each within the loss's slopes wherever u is."""
        rest = 1 - mass
        if (bounds := self.loss.dual_bounds) is None:
            return upper / mass, (u - upper) / rest
        low, high = np.minimum(bounds[0], u), np.maximum(bounds[1], u)
        upper = upper.clip(u - rest * high, u - rest * low).clip(mass * low, mass * high)
        return (upper / mass).clip(low, high), ((u - upper) / rest).clip(low, high)

    def _mixed(self, ends: list[_End], r: Array, coef: Array) -> tuple[Minorant, float]:
        """The mean of W's minorants at the two ends, without h, and the price of h.

        An end that has to shrink its u gets more mass instead, so that both shrink alike.
        """
        size = self._size(coef)
        found = [
            self.inner.minorant(end.u, end.widths, r + sign * size, coef)
            for sign, end in zip(_SIGNS, ends, strict=True)
        ]
        if not all(one.scale > 0 for one in found):
            return Minorant(0.0, L1(0), 0.0), 0.0
        masses = np.array([end.mass / one.scale for end, one in zip(ends, found, strict=True)])
        scale = float(1 / masses.sum())
        pairs = list(zip(scale * masses, found, strict=True))
        norm = add_up([norm_ops.times(one.norm, mass) for mass, one in pairs], len(coef))
        gain, cost = sum(m * one.gain for m, one in pairs), sum(m * one.cost for m, one in pairs)
        mixed = Minorant(scale, norm, max(gain, 0), cost - min(gain, 0), min(f.kept for f in found))
        return mixed, scale * sum(end.mass * abs(end.u.sum()) for end in ends)

    def steps(self, fit_intercept: bool) -> list[Step]:
        size, exact = self._size_formula().grouped(), not self._unfilled
        doubt = "" if exact else " The set may not reach the ends, so this is a bound."
        if self.loss.exponent == 2 and fit_intercept and not self.inner.effects:
            parts = formula("‖r‖₂² + n·(<h>)²", r"\lVert r\rVert_2^2+n\,(<h>)^2", h=size)
            if self.loss.degree == 2:
                worst = formula("(<p>)/2n", r"\frac{1}{2n}\bigl(<p>\bigr)", p=parts)
            else:
                worst = formula("√(<p>)", r"\sqrt{<p>}", p=parts).times(self.loss.factor)
            text = (
                "The worst shift is at one end of its interval. At the best intercept the "
                "residuals sum to zero, so a common shift is orthogonal to them."
            )
            return [Step(text + doubt, worst, "Pythagoras' theorem", exact)]
        steps, inner = self._inner_steps()
        moved = "r + s·y·<h>" if self.loss.margin else "r + s·<h>"
        worst = formula(
            f"max_{{s = −1, 1}} [<f> at {moved}]",
            r"\max_{s=-1,1}\bigl[<f>\text{ at }" + moved.replace("·", r"\,") + r"\bigr]",
            f=inner,
            h=size,
        )
        text = "The worst shift is at one end of its interval." + doubt
        source = "a convex function is largest at an extreme point"
        return [*steps, Step(text, worst, source, exact)]
