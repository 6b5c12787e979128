"""The worst pinball loss over balls.

n times the loss is the largest uᵀr over u ∈ {τ − 1, τ}ⁿ, so a ball of size h adds h‖u‖, in the
ball's dual norm. For an ℓq ball that norm, φ(k), depends only on the number k of entries at τ, and
those entries go to the k largest residuals. docs/explanation/mathematics.md derives the rest.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from robustreg._render.formula import formula, total
from robustreg._support.types import Array
from robustreg.losses.rules._quantile_gain import COUNTS, Gain, envelope_form, raised_copies
from robustreg.losses.rules._rule import (
    Attack,
    Lowered,
    Minorant,
    Penalized,
    Rule,
    Step,
    split_rows,
)
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import weighted
from robustreg.sets.effects import Effect

if TYPE_CHECKING:
    from robustreg.losses._quantile import BoundQuantile


class QuantileRule(Rule):
    loss: "BoundQuantile"

    @cached_property
    def _boxes(self) -> list[Effect]:
        """Boxes whose width differs by row. Any other box is an ℓ∞ ball like the rest."""
        return [effect for effect in self.effects if effect.differs_by_row]

    @cached_property
    def _balls(self) -> list[Effect]:
        return [effect for effect in self.effects if not effect.differs_by_row]

    @cached_property
    def _gains(self) -> list[Gain]:
        return [Gain.of(ball.norm, self.loss.tau, self.layout) for ball in self._balls]

    def inexact(self) -> list[Effect]:
        countable = self.has_copies or self.loss.tau == 0.5
        return [
            b
            for b in self._balls
            if norm_ops.exponent(b.norm) is None or not (countable or b.is_box)
        ]

    def _is_exact_with_copies(self, ball: Norm) -> bool:
        return norm_ops.exponent(ball) is not None

    @property
    def robust_dual_unit(self) -> float:
        return self.layout.n_samples  # The robust quantile dual lives in [τ − 1, τ]ⁿ.

    def _sizes(self, r: Array, coef: Array) -> tuple[Array, Array | float, Array]:
        """The residuals as the boxes shift them, the boxes' widths, and the balls' sizes."""
        widths = sum(box.size(coef) for box in self._boxes)
        sizes = np.array([ball.size(coef) for ball in self._balls])
        return r + (2 * self.loss.tau - 1) * widths, widths, sizes

    def value(self, r: Array, coef: Array) -> float:
        if not self.effects:
            return self.loss.value(r)
        tau, counts = self.loss.tau, self.layout.counts
        with np.errstate(invalid="ignore"):
            r, widths, sizes = self._sizes(r, coef)
        if not (np.isfinite(r).all() and np.isfinite(sizes).all()):
            return np.inf
        raised = raised_copies(r, sizes, self._gains, self.layout)
        pinball = (tau * raised - (1 - tau) * (counts - raised)) @ r
        added = sizes @ [gain(raised.sum()) for gain in self._gains]
        from_boxes = 2 * tau * (1 - tau) * np.sum(counts * widths)
        return float(pinball + added + from_boxes) / self.layout.n_samples

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        tau, layout, added, constraints = self.loss.tau, self.layout, [], []

        def bounding(effects: list[Effect], shape: tuple[int, ...]) -> cp.Variable:
            """A variable that is at least the sum of the sizes. The worst loss grows with it."""
            forms, above = [effect.size_form(coef, one) for effect in effects], cp.Variable(shape)
            constraints.append(sum(size for size, _ in forms) <= above)
            constraints.extend(c for _, definitions in forms for c in definitions)
            return above

        if self._boxes:
            widths = bounding(self._boxes, (r.size,))
            r = r + (2 * tau - 1) * widths
            added.append(2 * tau * (1 - tau) / layout.n_samples * layout.counts @ widths)
        if self._balls:
            threshold, sizes = cp.Variable(), [bounding([ball], ()) for ball in self._balls]
            envelope, definitions = envelope_form(threshold, sizes, self._gains, COUNTS)
            r, constraints = r - threshold, constraints + definitions
            added.append(envelope)
        return Lowered(sum(added, self.loss.form(r)[0]), constraints)

    def attack(self, r: Array, coef: Array) -> Attack:
        shifted, _, sizes = self._sizes(r, coef)
        raised = raised_copies(shifted, sizes, self._gains, self.layout)
        rows, weights, is_raised = split_rows(raised, self.layout)
        scores = (1 if weights is None else weights) * (self.loss.tau - ~is_raised)
        directions = [
            norm_ops.atom(weighted(effect.norm, weights), scores) for effect in self.effects
        ]
        return Attack(rows, weights, directions)

    def _prices(self, u: Array) -> list[Array | float]:
        tau, layout, n = self.loss.tau, self.layout, self.layout.n_samples
        k, gains = n * min(max(float(u.sum()) + 1 - tau, 0.0), 1.0), iter(self._gains)
        by_row = (2 * tau - 1) * u + 2 * tau * (1 - tau) * layout.counts / n if self._boxes else 0
        return [by_row if effect.differs_by_row else next(gains)(k) / n for effect in self.effects]

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        low, high = self.loss.slopes
        scale = 1 / max(1.0, (u / high).max(), (u / low).max())
        prices, at_zero = self._prices(scale * u), self._prices(0 * u)
        kept = min([1.0, *(np.min(a / b) for a, b in zip(at_zero, prices, strict=True))])
        return Minorant(scale, *self.priced(prices), kept=kept)

    def _is_penalized(self, fit_intercept: bool) -> bool:
        return self.loss.tau == 0.5 or not (self._boxes or (self._balls and not fit_intercept))

    def penalized(self, fit_intercept: bool) -> Penalized | None:
        if not self._is_penalized(fit_intercept):
            return None
        k = (1 - self.loss.tau) * self.layout.n_samples
        shifts = [] if self._boxes else [gain.slope(k) for gain in self._gains]
        return Penalized(*self.priced(self._prices(np.zeros(self.layout.n_rows))), shifts)

    def steps(self, fit_intercept: bool) -> list[Step]:
        tau, r, added, steps = self.loss.tau, formula("r"), [], []
        if self._boxes:
            widths = total(box.formula for box in self._boxes)
            if tau != 0.5:
                sign = ("+", "+") if tau > 0.5 else ("−", "-")
                r = formula(f"r {sign[0]} <h>", f"r{sign[1]}<h>", h=widths.times(abs(2 * tau - 1)))
            mean = formula("mean(<h>)", r"\operatorname{mean}(<h>)", h=widths)
            added.append(mean.times(2 * tau * (1 - tau)))
            text = "In a box of width h, each residual goes to whichever end costs more."
            source = "max ρ(r ± h) = ρ(r + (2τ − 1)h) + 2τ(1 − τ)h"
            steps.append(Step(text, total([self.loss.formula(r), *added]), source))
        if not self._balls:
            return steps
        gains = [
            formula("φ_<q>", r"\varphi_{<q>}", q=norm_ops.exponent(ball.norm) or 2)
            for ball in self._balls
        ]
        enclosed = [
            ball.formula
            if norm_ops.exponent(ball.norm)
            else ball.formula.times(formula("κ", r"\kappa"))
            for ball in self._balls
        ]
        at_k = total(
            size.times(formula("<g>(k)", g=g)) for size, g in zip(enclosed, gains, strict=True)
        )
        envelope = formula(
            "min_t [<loss> + max_k ((k − k₀)t + <gain>)/n]",
            r"\min_t\Bigl[<loss>+\frac{1}{n}\max_k\bigl((k-k_0)t+<gain>\bigr)\Bigr]",
            loss=self.loss.formula(formula("<r> − t", "<r>-t", r=r)),
            gain=at_k,
        )
        text = (
            "The adversary pushes the k largest residuals up and the rest down. A unit of an ℓq "
            "ball then gains φ_q(k), the dual norm of k entries τ and n − k entries 1 − τ; "
            "k₀ = (1 − τ)n."
        )
        if self.inexact():
            text += " Letting k be fractional, or enclosing a ball in κ times ℓ2's, gives a bound."
        source = "the pinball loss is a maximum of linear functions, and φ is concave"
        steps.append(Step(text, total([envelope, *added]), source, not self.inexact()))
        if fit_intercept or tau == 0.5:
            at_k0 = [formula("<g>(k₀)/n", r"\frac{<g>(k_0)}{n}", g=g) for g in gains]
            terms = [size.times(price) for size, price in zip(enclosed, at_k0, strict=True)]
            text = (
                "The intercept absorbs t, which makes k = k₀."
                if tau != 0.5
                else "At the median φ is constant, so t = 0."
            )
            text += " For ℓ2 columns, φ(k₀)/n is about √(τ(1 − τ)/n)."
            source = "this is the estimator of Sivakumar and Banerjee, equation (3)"
            steps.append(Step(text, total([self.loss.formula(r), *added, *terms]), source))
        return steps
