"""The worst squared error is the square of the worst ℓ2 loss, over 2n."""

from dataclasses import replace

import cvxpy as cp

from robustreg._render.formula import formula
from robustreg._support.types import Array
from robustreg.losses._bound import BoundLoss
from robustreg.losses.rules._norm import NormRule
from robustreg.losses.rules._rule import Attack, Lowered, Minorant, Penalized, Rule, Step
from robustreg.norms import L1, L2, norm_ops
from robustreg.norms.norm_ops import weighted
from robustreg.sets.effects import Effect


class SquaredRule(Rule):
    root: NormRule

    def __init__(self, loss: BoundLoss, root: NormRule) -> None:
        """`root` is the rule for the ℓ2 loss over the same balls."""
        super().__init__(loss, root.effects)
        self.root = root

    def inexact(self) -> list[Effect]:
        return self.root.inexact()

    def value(self, r: Array, coef: Array) -> float:
        return self.root.value(r, coef) ** 2 / (2 * self.layout.n_samples)

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        if not self.effects:
            return Lowered(*self.loss.form(r))
        root, typical = self.root.lower(r, coef, one), cp.Variable()
        within = root.expression / self.layout.n_samples**0.5 <= typical
        return Lowered(cp.square(typical) / 2, [*root.constraints, within], root.box)

    def attack(self, r: Array, coef: Array) -> Attack:
        return self.root.attack(r, coef)

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        """F²/2n is at least s·F − n·s²/2 for any slope s, and F has a minorant of its own.

        A solver that knows s gives it as one more entry of `widths`.
        """
        n, known = self.layout.n_samples, None
        if widths is not None and len(widths) > len(u):
            widths, known = widths[:-1], float(widths[-1])
        slope = norm_ops.dual_value(
            weighted(L2(), self.layout.weights), self.root.envelope(u, widths)
        )
        if self.effects:  # If the residuals vanish, u is shorter than the slope at the optimum.
            slope = max(slope, self.root.value(r, coef) / n if known is None else known)
        if slope == 0:
            return Minorant(0.0, L1(0), 0.0)
        root = self.root.minorant(u / slope, None if widths is None else widths / slope, r, coef)
        return replace(
            root,
            norm=norm_ops.times(root.norm, slope),
            gain=slope * root.gain,
            cost=n * slope**2 / 2,
        )

    def penalized(self, fit_intercept: bool) -> Penalized | None:
        return None if self.effects else Penalized(L1(0), 0.0)

    def steps(self, fit_intercept: bool) -> list[Step]:
        steps = self.root.steps(fit_intercept)
        squared = formula("(<F>)²/2n", r"\frac{1}{2n}\bigl(<F>\bigr)^2", F=steps[-1]._formula)
        text = "That is the worst ℓ2 loss. The same disturbance is the worst for its square."
        return [*steps, Step(text, squared, "squaring preserves order")]
