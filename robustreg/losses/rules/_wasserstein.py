"""The worst mean loss over a Wasserstein ball, where h is the radius times the dual norm of coef.

Order 1 adds L·h to any loss whose steepest slope is L. The adversary sends a small mass far along
that slope. Order 2, under ℓ(r) = maxⱼ(aⱼr + cⱼ), gives the two equal forms

    min over μ > 0 of  mean maxⱼ(aⱼr + cⱼ + μaⱼ²/2) + h²/2μ
    max over p of      Σ pᵢⱼ(aⱼrᵢ + cⱼ) + h·√(Σ pᵢⱼaⱼ²),

where pᵢⱼ is the mass of row i that ends on line j. The first is solved, and the second gives the
attack and the lower bound. See Shafieezadeh-Abadeh, Kuhn and Mohajerin Esfahani (2019), and Kuhn,
Mohajerin Esfahani, Nguyen and Shafieezadeh-Abadeh (2019), Wasserstein distributionally robust
optimization: theory and applications in machine learning.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from robustreg._render.formula import formula, total
from robustreg._support.types import Array
from robustreg.errors import NoExactCounterpartError
from robustreg.losses._bound import BoundLoss
from robustreg.losses.rules._rule import Attack, Lowered, Minorant, Penalized, Rule, Step
from robustreg.losses.rules._wrapping import WrappingRule
from robustreg.norms import norm_ops
from robustreg.norms.norm_ops import add_up, weighted
from robustreg.sets.effects import Effect, Transport

if TYPE_CHECKING:
    from robustreg.losses._row import RowLoss

_SHORTFALL = 1e-9
"""Where no distribution attains the worst loss, the attack comes within this share of it."""

_FRACTIONS = 10.0 ** -np.arange(16)
"""The shares of one row's mass that an attack of order 1 tries to move, largest first."""

_BISECTIONS = 64


def transport_rule(loss: BoundLoss, others: Sequence[Effect], own: Sequence[Transport]) -> Rule:
    """The rule for Wasserstein balls that act after the `others`."""
    if not own:
        return loss.rule(others)
    if loss.exponent is not None and all(loss.exponent <= effect.order for effect in own):
        return loss.rule([*others, *own])  # Splitting a row gains nothing over the ℓq ball.
    if not loss.is_lipschitz:
        raise NoExactCounterpartError(_refusal(loss, min(effect.order for effect in own)))
    second = [effect for effect in own if effect.order == 2]
    if not second or others or not loss.is_piecewise_linear:
        return FirstOrderRule(loss.rule(others), own)
    rule, first = SecondOrderRule(loss.rule([]), second), [e for e in own if e.order == 1]
    return FirstOrderRule(rule, first) if first else rule


def _refusal(loss: BoundLoss, order: float) -> str:
    if loss.exponent is not None or (loss.is_separable and loss.degree > order):
        reason = "the worst loss is infinite, because a tiny mass can be sent far away"
    else:
        reason = "no counterpart is known, because the loss is not a mean with bounded slopes"
    other_order = "order=2, " if loss.exponent == 2 else ""
    return (
        f"Under the loss {loss!r} and a Wasserstein ball of order {order:g}, {reason}. Use "
        f"{other_order}RowWise, or a loss such as Huber or Quantile."
    )


class FirstOrderRule(WrappingRule):
    """It bounds a ball of order 2 too, which lies within the ball of order 1."""

    def inexact(self) -> list[Effect]:
        return [*self.inner.inexact(), *self._enclosed]

    @property
    def _enclosed(self) -> list[Effect]:
        return [effect for effect in self.own if norm_ops.exponent(effect.norm) != 1]

    def refusal(self) -> str:
        if not self._enclosed:
            return super().refusal()
        beside = " beside another set" if self.loss.is_piecewise_linear else ""
        return (
            f"No exact counterpart is known for the loss {self.loss!r} and a Wasserstein ball of "
            f"order 2{beside}. Use order=1, or pass allow_bound=True for a safe upper bound."
        )

    @cached_property
    def _tails(self) -> Array:
        """How steeply each row's loss rises far to the right, and far to the left."""
        assert self.loss.dual_bounds is not None
        return np.abs(self.loss.dual_bounds[::-1]) / self.layout.shares

    @cached_property
    def _added(self) -> Penalized:
        return Penalized(norm_ops.times(self.reach, float(self._tails.max())), 0.0)

    def value(self, r: Array, coef: Array) -> float:
        return self.inner.value(r, coef) + norm_ops.value(self._added.norm, coef)

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        inner, (size, definitions) = self.inner.lower(r, coef, one), self._size_form(coef)
        expression = inner.expression + self._tails.max() * size
        return Lowered(expression, [*inner.constraints, *definitions], inner.box)

    def attack(self, r: Array, coef: Array) -> Attack:
        attack = self.inner.attack(r, coef)
        moved = r[attack.rows]
        for effect, direction in zip(self.inner.effects, attack.directions, strict=True):
            moved = moved + np.broadcast_to(effect.size(coef), len(r))[attack.rows] * direction
        if not self._enclosed:
            return self._sent_far(attack, moved, self._size(coef))
        steepest = self._loss_on(attack).subgradient(moved)
        own = [norm_ops.atom(weighted(e.norm, attack.weights), steepest) for e in self.own]
        return replace(attack, directions=[*attack.directions, *own])

    def _sent_far(self, attack: Attack, r: Array, size: float) -> Attack:
        """Spend the budget on as much of one row as loses nothing on its way to the steep part."""
        tails = self._tails[:, attack.rows]
        ahead = np.where(np.isclose(tails, tails.max(), rtol=_SHORTFALL, atol=0), [r, -r], -np.inf)
        side, row = np.unravel_index(ahead.argmax(), ahead.shape)
        wanted = self._loss_on(attack).value(r) + tails.max() * size
        for fraction in _FRACTIONS:
            parts = np.arange(len(r)) if fraction == 1 else np.insert(np.arange(len(r)), row, row)
            weights = np.ones(len(parts)) if attack.weights is None else attack.weights[parts]
            if fraction < 1:
                weights[row : row + 2] *= fraction, 1 - fraction
            direction = np.zeros(len(parts))
            direction[row] = (1 - 2 * side) / weights[row]
            directions = [d[parts] for d in attack.directions] + [direction] * len(self.own)
            split = Attack(attack.rows[parts], weights, directions)
            reached = self._loss_on(split).value(
                r[parts] + self.layout.n_samples * size * direction
            )
            if reached >= (1 - _SHORTFALL) * wanted:
                break
        return split

    def _loss_on(self, attack: Attack) -> BoundLoss:
        layout = self.layout
        sources = attack.rows if layout.kept is None else layout.kept[attack.rows]
        return self.loss.on(replace(layout, X=None, weights=attack.weights, kept=sources))

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        inner = self.inner.minorant(u, widths, r, coef)
        return replace(inner, norm=add_up([inner.norm, self._added.norm], len(coef)))

    def penalized(self, fit_intercept: bool) -> Penalized | None:
        if (inner := self.inner.penalized(fit_intercept)) is None:
            return None
        norm = add_up([inner.norm, self._added.norm], self.layout.features.size)
        return replace(inner, norm=norm)

    def separated(self) -> tuple[Rule, Penalized]:
        return self.inner, self._added

    def steps(self, fit_intercept: bool) -> list[Step]:
        steps, inner = self._inner_steps()
        slope = float(self._tails.max()) if self.loss.has_data else formula("L")
        text = (
            "The adversary sends a small mass far along the loss's steepest slope, L, so each unit "
            "of the budget adds L."
        )
        if self._enclosed:
            text += " That encloses the ball of order 2 in the ball of order 1."
        worst = total([inner, self._size_formula().times(slope)])
        source = "Shafieezadeh-Abadeh, Kuhn and Mohajerin Esfahani (2019)"
        return [*steps, Step(text, worst, source, not self._enclosed)]


class SecondOrderRule(WrappingRule):
    """`inner` is the plain loss. Arrays of masses have a row for each line."""

    loss: "RowLoss"

    @cached_property
    def _slopes(self) -> Array:
        return np.array([np.broadcast_to(a, self.layout.n_rows) for a, _ in self.loss.lines])

    @cached_property
    def _constants(self) -> Array:
        return np.array([[c] for _, c in self.loss.lines])

    def _price(self, masses: Array) -> float:
        return float(np.sqrt(np.sum(masses * self._slopes**2)))

    def _worst_masses(self, r: Array, size: float) -> Array:
        """Bisect for the μ at which μ·price = h, and mix the masses on its two sides."""
        lines, squares = self._slopes * r + self._constants, self._slopes**2 / 2

        def masses(mu: float) -> Array:
            chosen = (lines + mu * squares).argmax(axis=0)
            return self.layout.shares * (chosen == np.arange(len(lines))[:, None])

        if size == 0:
            return masses(0)
        low = high = size / np.abs(self._slopes).max()
        while high * self._price(masses(high)) < size:
            low, high = high, 2 * high
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_short = middle * self._price(masses(middle)) < size
            low, high = (middle, high) if is_short else (low, middle)
        below, above = masses(low), masses(high)
        ends = [self._price(below) ** 2, self._price(above) ** 2]
        return below + np.interp((size / high) ** 2, ends, [0, 1]) * (above - below)

    def value(self, r: Array, coef: Array) -> float:
        if not ((size := self._size(coef)) < np.inf and np.isfinite(r).all()):
            return np.inf
        masses = self._worst_masses(r, size)
        unmoved = np.sum(masses * (self._slopes * r + self._constants))
        return float(unmoved + size * self._price(masses))

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        """The multipliers of `box` are the masses."""
        (size, definitions), mu, rows = self._size_form(coef), cp.Variable(), cp.Variable(r.size)
        lines = zip(self._slopes, self._constants, strict=True)
        box = cp.hstack([cp.multiply(a, r) + c + mu * a**2 / 2 - rows for a, c in lines]) <= 0
        expression = self.layout.shares @ rows + cp.quad_over_lin(size, mu) / 2
        return Lowered(expression, [*definitions, box], box)

    def attack(self, r: Array, coef: Array) -> Attack:
        masses = self._worst_masses(r, self._size(coef))
        rows, lines = np.nonzero(masses.T)
        weights = self.layout.counts[rows] * (masses[lines, rows] / self.layout.shares[rows])
        slopes = self._slopes[lines, rows]
        direction = slopes / (np.sqrt(weights @ slopes**2) or 1)
        return Attack(rows, weights, [direction] * len(self.own))

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        if widths is not None and widths.size == self._slopes.size and (widths > 0).any():
            guess = np.nan_to_num(widths).reshape(self._slopes.shape).clip(0)
        else:
            guess = self._worst_masses(r, self._size(coef))
        scale = self.loss.shrinkage(u)
        masses, centred = self._with_mean(guess, scale * u), self._with_mean(guess, 0 * u)
        cost, at_centre = (-float(np.sum(p * self._constants)) for p in (masses, centred))
        price, kept = self._price(masses), 1.0
        if price > 0:  # Shrinking u moves towards the masses whose mean slope is zero.
            kept = min(1, self._price(centred) / price) * (
                cost / at_centre if at_centre > cost else 1
            )
        return Minorant(scale, norm_ops.times(self.reach, price), 0.0, cost, kept)

    def _with_mean(self, masses: Array, u: Array) -> Array:
        """Masses near the given ones that sum to each row's share, and whose slopes sum to u."""
        slopes, shares, rows = self._slopes, self.layout.shares, np.arange(len(u))
        masses = np.where(masses.any(axis=0), masses, 1)
        masses = shares * masses / masses.sum(axis=0)
        mean = (masses * slopes).sum(axis=0)
        extreme = np.where(u > mean, slopes.argmax(axis=0), slopes.argmin(axis=0))
        room = shares * slopes[extreme, rows] - mean
        moved = np.divide(u - mean, room, out=np.zeros(len(u)), where=room != 0).clip(0, 1)
        masses = (1 - moved) * masses
        masses[extreme, rows] += moved * shares
        return masses

    def _is_penalized(self, fit_intercept: bool) -> bool:
        return self.loss.quantile is not None and (fit_intercept or self.loss.quantile == 0.5)

    def penalized(self, fit_intercept: bool) -> Penalized | None:
        """The pinball lines give ρ(r + (τ − ½)μ) + τ(1 − τ)μ/2. An intercept absorbs the shift."""
        if (tau := self.loss.quantile) is None or not self._is_penalized(fit_intercept):
            return None
        price = np.sqrt(tau * (1 - tau))
        shifts = [(tau - 0.5) / price * self._per_sample(effect) for effect in self.own]
        return Penalized(norm_ops.times(self.reach, price), 0.0, shifts)

    def steps(self, fit_intercept: bool) -> list[Step]:
        size = self._size_formula()
        worst = formula(
            "min_{μ>0} [mean maxⱼ(aⱼr + cⱼ + μaⱼ²/2) + (<h>)²/2μ]",
            r"\min_{\mu>0}\Bigl[\operatorname{mean}\max_j\bigl(a_jr+c_j+\tfrac{\mu a_j^2}{2}\bigr)"
            r"+\frac{(<h>)^2}{2\mu}\Bigr]",
            h=size,
        )
        text = (
            f"The loss {self.loss!r} is the largest of some lines aⱼr + cⱼ. At a price of 1/2μ for "
            "a squared move, a mass on line j moves by μaⱼ."
        )
        steps = [Step(text, worst, "Lagrangian duality for the transport budget")]
        if (tau := self.loss.quantile) is not None and self._is_penalized(fit_intercept):
            worst = total([self.loss.formula(formula("r")), size.times(np.sqrt(tau * (1 - tau)))])
            text = "That shifts r by (τ − ½)μ, which the intercept absorbs, and adds √(τ(1 − τ))·h."
            steps.append(Step(text, worst, "the minimum over μ has a closed form"))
        return steps
