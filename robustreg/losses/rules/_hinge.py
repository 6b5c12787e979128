"""The worst mean of g₊ over balls, where g = y·r for the hinge loss, and |r| − ε for a tube.

Σ g₊ is the largest wᵀg over w ∈ {0, 1}ⁿ. So a box adds its width to g, and a ball of size h adds
h‖w‖, in the ball's dual norm. For an ℓq ball that is h·k^(1 − 1/q), where k counts the ones, and
they go to the k largest g. It is the argument of the quantile rule, with τ = 1.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from robustreg._render.formula import Formula, formula, total
from robustreg._support.limits import Limit
from robustreg._support.types import Array
from robustreg.losses.rules._quantile_gain import Gain, envelope_form, raised_copies
from robustreg.losses.rules._rule import Attack, Lowered, Minorant, Rule, Step, split_rows
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import weighted
from robustreg.sets.effects import Effect

if TYPE_CHECKING:
    from robustreg.losses._row import RowLoss

_COUNTS = Limit(
    1_000_000,
    "constraints (one for each sample, counting weights)",
    "Use a box (EntryWise or RowWise), or smaller weights",
)


class HingeRule(Rule):
    loss: "RowLoss"

    def __init__(self, loss: "RowLoss", effects: Sequence[Effect], epsilon: float) -> None:
        super().__init__(loss, effects)
        self._epsilon = epsilon
        self._boxes = [effect for effect in effects if effect.is_box]
        self._balls = [effect for effect in effects if not effect.is_box]

    @cached_property
    def _gains(self) -> list[Gain]:
        return [Gain.of(ball.norm, 1.0, self.layout) for ball in self._balls]

    def inexact(self) -> list[Effect]:
        return [b for b in self._balls if not (self.has_copies and norm_ops.exponent(b.norm))]

    def _is_exact_with_copies(self, ball: Norm) -> bool:
        return norm_ops.exponent(ball) is not None

    def _excess(self, r: Array, coef: Array) -> tuple[Array, Array]:
        """g as the boxes raise it, and the balls' sizes."""
        widths = sum(box.size(coef) for box in self._boxes)
        sizes = np.array([ball.size(coef) for ball in self._balls])
        return (self.loss.sides * r).max(axis=0) - self._epsilon + widths, sizes

    def _raised(self, g: Array, sizes: Array) -> Array:
        if not self._balls:
            return self.layout.counts * (g > 0)
        return raised_copies(g, sizes, self._gains, self.layout)

    def value(self, r: Array, coef: Array) -> float:
        g, sizes = self._excess(r, coef)
        if not (np.isfinite(g).all() and np.isfinite(sizes).all()):
            return np.inf
        raised = self._raised(g, sizes)
        added = sizes @ [gain(raised.sum()) for gain in self._gains]
        return float(raised @ g + added) / self.layout.n_samples

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        top = cp.Variable(r.size, nonneg=True)
        constraints: list[cp.Constraint] = []
        g = (cp.multiply(self.layout.signs, r) if self.loss.margin else cp.abs(r)) - self._epsilon
        worst = self.layout.shares @ top
        for box in self._boxes:
            width, definitions = box.size_form(coef, one)
            g, constraints = g + width, constraints + definitions
        if self._balls:
            threshold, sizes = cp.Variable(), [cp.Variable() for _ in self._balls]
            for ball, above in zip(self._balls, sizes, strict=True):
                size, definitions = ball.size_form(coef, one)
                constraints += [size <= above, *definitions]
            envelope, definitions = envelope_form(threshold, sizes, self._gains, _COUNTS)
            g, worst, constraints = g - threshold, worst + envelope, constraints + definitions
        below = g <= top
        return Lowered(worst, [*constraints, below], below)

    def attack(self, r: Array, coef: Array) -> Attack:
        rows, weights, is_raised = split_rows(self._raised(*self._excess(r, coef)), self.layout)
        signs = (self.layout.signs if self.loss.margin else np.where(r < 0, -1.0, 1.0))[rows]
        scores = signs * (is_raised if is_raised.any() else 1) * (1 if weights is None else weights)
        directions = [
            signs if effect.is_box else norm_ops.atom(weighted(effect.norm, weights), scores)
            for effect in self.effects
        ]
        return Attack(rows, weights, directions)

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        """Under a tube any w ≥ |u| will do, so u can shrink alone. Under the hinge loss w = |u|."""
        layout, scale, gains = self.layout, self.loss.shrinkage(u), iter(self._gains)
        w, n = np.abs(scale * u), layout.n_samples
        if widths is not None and not self.loss.margin:
            w = np.fmin(np.fmax(w, widths), layout.shares)
        prices = [
            w if e.differs_by_row else w.sum() if e.is_box else next(gains)(n * w.sum()) / n
            for e in self.effects
        ]
        kept = 0.0 if self.loss.margin else 1.0
        return Minorant(scale, *self.priced(prices), self._epsilon * w.sum(), kept)

    def steps(self, fit_intercept: bool) -> list[Step]:
        g, steps = formula("1 − r", "1-r"), []
        if not self.loss.margin:
            g = formula("|r| − <e>", r"\lvert r\rvert-<e>", e=self._epsilon)
        if self._boxes:
            g = total([g, *(box.formula for box in self._boxes)])
            text = "In a box, each row moves by the box's width in the direction that costs more."
            steps.append(Step(text, _mean(g), "the loss of a row grows with the width"))
        if not self._balls:
            return steps
        worst = formula(
            "min_t [<loss> + max_k (k·t + <gain>)/n]",
            r"\min_t\Bigl[<loss>+\frac{1}{n}\max_{k=0,\dots,n}\bigl(kt+<gain>\bigr)\Bigr]",
            loss=_mean(formula("<g> − t", "<g>-t", g=g)),
            gain=total(map(_gain, self._balls)),
        )
        text = (
            "The adversary shares its budget equally among the k rows nearest to a loss or with "
            "the largest. A unit of an ℓq ball then gains k^(1 − 1/q), and it takes the best k."
        )
        if self.inexact():
            text += " Letting k be fractional, or enclosing a ball in κ times ℓ2's, gives a bound."
        source = "the loss is a maximum of linear functions, and the gain is concave in k"
        return [*steps, Step(text, worst, source, not self.inexact())]


def _mean(g: Formula) -> Formula:
    return formula("mean (<g>)₊", r"\operatorname{mean}(<g>)_+", g=g)


def _gain(ball: Effect) -> Formula:
    q = norm_ops.exponent(ball.norm)
    named: dict[float | None, Formula] = {
        None: formula("κ√k", r"\kappa\sqrt{k}"),
        1: formula("min(k, 1)", r"\min(k,1)"),
        2: formula("√k", r"\sqrt{k}"),
    }
    return ball.formula.times(named.get(q) or formula("k^<p>", "k^{<p>}", p=1 - 1 / (q or 2)))
