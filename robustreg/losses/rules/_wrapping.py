"""The base of rules that add one kind of effect to whatever another rule handles."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import cvxpy as cp

from robustreg._render.formula import Formula, formula, total
from robustreg._support.types import Array, Form
from robustreg.losses.rules._rule import Penalized, Rule, Step, outcome
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import add_up
from robustreg.sets.effects import Effect, PerSample, sample_factor


class WrappingRule(Rule):
    """`inner` handles the other effects. Those in `own` act through h, their size per sample."""

    def __init__(self, inner: Rule, own: Sequence[PerSample]) -> None:
        super().__init__(inner.loss, [*inner.effects, *own])
        self.inner, self.own = inner, list(own)

    @property
    def robust_dual_unit(self) -> float:
        return self.inner.robust_dual_unit

    def inexact(self) -> list[Effect]:
        return self.inner.inexact()

    def refusal(self) -> str:
        return self.inner.refusal()

    def scaled(self, factor: float) -> Rule:
        inner = self.inner.scaled(factor)
        return type(self)(inner, [effect.times(factor) for effect in self.own]) if factor else inner

    def in_units(self, size: float) -> Rule:
        return self._around(self.inner.in_units(size))

    def without_constant(self) -> tuple[Rule, float]:
        inner, constant = self.inner.without_constant()
        return self._around(inner), constant

    def separated(self) -> tuple[Rule, Penalized] | None:
        """A rule with fewer effects, and the penalty that the others are at every intercept."""
        if isinstance(self.inner, WrappingRule) and (parts := self.inner.separated()):
            return self._around(parts[0]), parts[1]
        if self.inner.effects and (added := self.inner.penalized(False)) is not None:
            return self._around(self.inner.scaled(0)), added
        return None

    @cached_property
    def reach(self) -> Norm:
        """h, as a norm of the coefficients."""
        terms = [norm_ops.times(effect.reach, self._per_sample(effect)) for effect in self.own]
        return add_up(terms, self.layout.features.size)

    def _around(self, inner: Rule) -> Self:
        return self if inner is self.inner else type(self)(inner, self.own)

    def _per_sample(self, effect: Effect) -> float:
        return 1 / sample_factor(effect.norm, self.layout.n_samples)

    def _size(self, coef: Array) -> float:
        return norm_ops.value(self.reach, coef)

    def _size_form(self, coef: cp.Expression) -> Form:
        """A variable that is at least h."""
        (size, definitions), above = norm_ops.form(self.reach, coef), cp.Variable()
        return above, [size <= above, *definitions]

    def _size_formula(self) -> Formula:
        return total(effect.sample_formula for effect in self.own)

    def _inner_steps(self) -> tuple[list[Step], Formula]:
        """The derivation so far, which must hold at every intercept, and its outcome."""
        steps = self.inner.steps(False) if self.inner.effects else []
        return steps, outcome(steps[-1]) if steps else self.loss.formula(formula("r"))
