"""The worst value of a norm f over balls: f(|r| + box widths) + Σ price·size of the other balls."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from robustreg._render.formula import Formula, formula, total
from robustreg._support.types import Array
from robustreg.losses.rules._rule import Attack, Lowered, Minorant, Penalized, Rule, Step, Widened
from robustreg.norms import L2, norm_ops
from robustreg.norms.norm_ops import add_up, weighted
from robustreg.sets.effects import Effect, power_of_n

if TYPE_CHECKING:
    from robustreg.losses._norm import NormLike


@dataclass(frozen=True)
class _Case:
    text: str
    source: str
    exact: bool = True


_OWN = _Case(
    "The ball is the loss's own, so the adversary pushes the residuals straight outwards.",
    "the triangle inequality is tight; Xu, Caramanis and Mannor, Theorems 1 and 3",
)
_BOX = _Case(
    "The ball is a box, so each residual moves away from zero by the box's width.",
    "an absolute norm grows with each |rᵢ|",
)
_L1 = _Case(
    "Under the ℓ1 loss the adversary spreads its budget over all the rows.",
    "Hölder's inequality is tight along the residuals' signs",
)
_LINF = _Case(
    "Under the ℓ∞ loss the adversary spends its budget on the largest residual.",
    "every ℓq ball reaches 1 along each axis, and no further",
)
_EXTREME = _Case(
    "The loss is the largest uᵀr over extreme points u that all have one length κ in the ball's "
    "dual norm. So the adversary pushes along the best u, and gains κ for each unit.",
    "Hölder's inequality is tight along each extreme point",
)
_BOUND = _Case(
    "No exact rule is known for this pair. The ball is enclosed in one of the loss's own.",
    "the triangle inequality, which is only an upper bound here",
    exact=False,
)


class NormRule(Rule):
    loss: "NormLike"

    @cached_property
    def _cases(self) -> list[_Case]:
        return [self._case(effect) for effect in self.effects]

    def _case(self, effect: Effect) -> _Case:
        loss, q = self.loss, norm_ops.exponent(effect.norm)
        if effect.norm == loss.norm and not effect.differs_by_row:
            return _OWN
        if loss.exponent == 1 and q is not None:
            return _L1
        if effect.is_box and loss.is_absolute:
            return _BOX
        if q is None or effect.differs_by_row:
            return _BOUND
        if loss.exponent == np.inf:
            return _LINF
        return _EXTREME if loss.has_extremes_of_one_length(q) else _BOUND

    def _with_case(self, case: _Case) -> list[Effect]:
        return [e for e, own in zip(self.effects, self._cases, strict=True) if own is case]

    def inexact(self) -> list[Effect]:
        return self._with_case(_BOUND)

    @property
    def _exact_balls(self) -> str:
        if self.loss.norm is None:
            return "Give the set norm=L2(), use a box (EntryWise or RowWise)"
        balls = {norm_ops.exponent(effect.norm) for effect in self.effects}
        is_squarable = self.loss.exponent == 2 and balls <= {1, np.inf} and self.has_copies
        squared = " or loss=SquaredError()" if is_squarable else ""
        return f"Give the set norm={self.loss!r}, use loss={self.inexact()[0].norm!r}{squared}"

    @property
    def needs_data(self) -> bool:
        return _EXTREME in self._cases and self.loss.norm is not None

    @cached_property
    def _prices(self) -> list[Array | float]:
        return list(map(self._price, self.effects, self._cases))

    def _price(self, effect: Effect, case: _Case) -> Array | float:
        """What a unit of a ball's size adds to the loss. A box's price depends on r."""
        if case is _BOX:
            return 0.0
        if case is _OWN:
            return self.loss.factor
        if not effect.differs_by_row:
            return self.loss.stretch(effect.norm)
        if case is _L1:
            return self.loss.factor * self.layout.counts
        return np.full(self.layout.n_rows, self.loss.stretch(L2()))

    def _widths(self, coef: Array) -> Array | float:
        return sum(box.size(coef) for box in self._with_case(_BOX))

    def value(self, r: Array, coef: Array) -> float:
        widened = np.abs(r) + self._widths(coef) if _BOX in self._cases else r
        if not np.isfinite(widened).all():
            return np.inf
        added = sum(
            np.sum(price * effect.size(coef))
            for effect, price, case in zip(self.effects, self._prices, self._cases, strict=True)
            if case is not _BOX
        )
        return float(self.loss.value(widened) + added)

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        added, widths, constraints, box = [], [], [], None
        for effect, price, case in zip(self.effects, self._prices, self._cases, strict=True):
            size, definitions = effect.size_form(coef, one)
            constraints += definitions
            if case is _BOX:
                widths.append(size)
            else:
                added.append(cp.sum(cp.multiply(price, size)))
        if widths:
            widened = cp.Variable(r.size)
            r, box = widened, sum(widths, cp.abs(r)) <= widened
            constraints.append(box)
        expression, definitions = self.loss.form(r)
        return Lowered(sum(added, expression), constraints + definitions, box)

    def attack(self, r: Array, coef: Array) -> Attack:
        weights, signs = self.layout.weights, np.where(r < 0, -1.0, 1.0)
        widened = r + signs * self._widths(coef)
        outwards = widened if widened.any() else signs
        is_l1 = self.loss.exponent == 1
        slope = self.loss.extreme_subgradient if _EXTREME in self._cases else self.loss.subgradient
        steepest = self.layout.counts * signs if is_l1 else slope(outwards)

        def direction(effect: Effect, case: _Case) -> Array:
            if case is _OWN:
                return outwards / (self.loss.value(outwards) / self.loss.factor)
            return (
                signs if case is _BOX else norm_ops.atom(weighted(effect.norm, weights), steepest)
            )

        return Attack(np.arange(len(r)), weights, list(map(direction, self.effects, self._cases)))

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        envelope = self.envelope(u, widths)
        scale = self.loss.shrinkage(envelope)
        prices = [
            scale * envelope if case is _BOX else price
            for price, case in zip(self._prices, self._cases, strict=True)
        ]
        return Minorant(scale, *self.priced(prices))

    def envelope(self, u: Array, widths: Array | None) -> Array:
        """The vector that must lie in the loss's dual ball. With a box it is any w ≥ |u|."""
        if _BOX not in self._cases:
            return u
        return np.abs(u) if widths is None else np.maximum(np.abs(u), widths)

    def penalized(self, fit_intercept: bool) -> Penalized | None:
        return None if _BOX in self._cases else Penalized(*self.priced(self._prices))

    def widened(self) -> Widened:
        pairs = zip(self.effects, self._prices, self._cases, strict=True)
        norms = [effect.priced(price)[0] for effect, price, case in pairs if case is not _BOX]
        return Widened(self._with_case(_BOX), add_up(norms, self.layout.features.size))

    def without_constant(self) -> tuple[Rule, float]:
        constants = [
            0.0 if case is _BOX else effect.priced(price)[1]
            for effect, price, case in zip(self.effects, self._prices, self._cases, strict=True)
        ]
        kept = [effect for effect, added in zip(self.effects, constants, strict=True) if not added]
        return self.loss.rule(kept), sum(constants)

    def steps(self, fit_intercept: bool) -> list[Step]:
        widths, added, steps = [formula("|r|", r"\lvert r\rvert")], [], []
        ordered = sorted(
            zip(self.effects, self._cases, strict=True), key=lambda pair: pair[1] is not _BOX
        )
        for effect, case in ordered:
            if case is _BOX:
                widths.append(effect.formula)
            else:
                added.append(self._term(effect, case))
            loss = self.loss.formula(total(widths) if len(widths) > 1 else formula("r"))
            steps.append(Step(case.text, total([loss, *added]), case.source, case.exact))
        return steps

    def _term(self, effect: Effect, case: _Case) -> Formula:
        p, q, size = self.loss.exponent, norm_ops.exponent(effect.norm), effect.formula
        if effect.differs_by_row:
            size = formula("Σᵢ(<h>)ᵢ", r"\sum_i (<h>)_i", h=size)
        if case is _OWN or (effect.differs_by_row and case is _L1):
            return size.times(self.loss.factor)
        if p is not None and q is not None and (p < q or not self.loss.has_data):
            return size.times(power_of_n(max(0, 1 / p - 1 / q))).times(self.loss.factor)
        if not self.loss.has_data:
            return size.times(self.loss.stretch_formula(effect.norm))
        return size.times(float(np.max(self._price(effect, case))))
