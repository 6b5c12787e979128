"""The worst squared error is the square of the worst ℓ2 loss, over 2n."""

from dataclasses import replace
from functools import cached_property

import cvxpy as cp

from robustreg._base.formula import formula
from robustreg._base.types import Array
from robustreg.compiler._norm_rule import NormRule
from robustreg.compiler._rule import Attack, Lowered, Minorant, Penalized, Rule, Step
from robustreg.losses import _NormLoss
from robustreg.norms import L1, L2
from robustreg.norms._algebra import weighted
from robustreg.sets._effects import Effect


class SquaredRule(Rule):
    @cached_property
    def root(self) -> NormRule:
        """The rule for the ℓ2 loss over the same balls."""
        return NormRule(_NormLoss(1.0, L2()), self.effects, self._layout)

    def inexact(self) -> list[Effect]:
        return self.root.inexact()

    def value(self, r: Array, coef: Array) -> float:
        return self.root.value(r, coef) ** 2 / (2 * self.layout.n_samples)

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        if not self.effects:
            return Lowered(*self.loss._form(r, self.layout.weights))
        root, typical = self.root.lower(r, coef, one), cp.Variable()
        within = root.expression / self.layout.n_samples**0.5 <= typical
        return Lowered(cp.square(typical) / 2, [*root.constraints, within], root.box)

    def attack(self, r: Array, coef: Array) -> Attack:
        return self.root.attack(r, coef)

    def minorant(self, u: Array, widths: Array | None, value: float) -> Minorant:
        """F²/2n is at least s·F − n·s²/2 for any slope s, and F has a minorant of its own."""
        n = self.layout.n_samples
        slope = weighted(L2(), self.layout.weights)._dual_value(self.root.envelope(u, widths))
        if self.effects:  # If the residuals vanish, u is shorter than the slope at the optimum.
            slope = max(slope, (2 * value / n) ** 0.5)
        if slope == 0:
            return Minorant(0.0, L1(0), 0.0)
        root = self.root.minorant(u / slope, None if widths is None else widths / slope, value)
        return replace(
            root, norm=root.norm._times(slope), gain=slope * root.gain, cost=n * slope**2 / 2
        )

    def penalized(self, fit_intercept: bool) -> Penalized | None:
        return None if self.effects else Penalized(L1(0), 0.0)

    def steps(self, fit_intercept: bool) -> list[Step]:
        steps = self.root.steps(fit_intercept)
        squared = formula("(<F>)²/2n", r"\frac{1}{2n}\bigl(<F>\bigr)^2", F=steps[-1]._formula)
        text = "That is the worst ℓ2 loss. The same disturbance is the worst for its square."
        return [*steps, Step(text, squared, "squaring preserves order")]
