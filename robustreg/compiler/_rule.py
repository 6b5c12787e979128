"""What every rule answers: the worst value of one kind of loss over a sum of balls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cvxpy as cp
import numpy as np

from robustreg._base.cards import Card, Displayed, Passage
from robustreg._base.data import Layout
from robustreg._base.formula import Formula
from robustreg._base.types import Array
from robustreg.losses import _Loss
from robustreg.norms import Norm
from robustreg.norms._algebra import add_up
from robustreg.sets._effects import Effect


@dataclass(frozen=True, repr=False)
class Step(Displayed):
    """One step of a derivation.

    Attributes
    ----------
    text
        What is done, in words.
    source
        The result that justifies it.
    exact
        False if the step only gives an upper bound.
    """

    text: str
    _formula: Formula
    source: str
    exact: bool = True

    def latex(self) -> str:
        """The step's outcome, as LaTeX."""
        return self._formula.latex

    def _card(self) -> Card:
        title = "" if self.exact else "Upper bound (not exact)"
        passage = Passage(self.text, self._formula, self.source)
        return Card(title, passages=[passage], legend=self._formula.letters)


@dataclass(frozen=True, eq=False)
class Lowered:
    """The worst loss in CVXPY. The multipliers of `box`, if any, are the prices of its widths."""

    expression: cp.Expression
    constraints: list[cp.Constraint]
    box: cp.Constraint | None = None


@dataclass(frozen=True, eq=False)
class Attack:
    """A unit direction in each ball. A weighted row whose copies part ways is in `rows` twice."""

    rows: Array
    weights: Array | None
    directions: list[Array]


@dataclass(frozen=True, eq=False)
class Minorant:
    """For every r and coef, the worst loss is at least  scale·uᵀr + norm(coef) + gain − cost.

    Scaling u and `gain` further by α ≤ 1 keeps that true if `norm` is scaled by α + (1 − α)·kept.
    """

    scale: float
    norm: Norm
    gain: float
    cost: float = 0.0
    kept: float = 1.0


@dataclass(frozen=True, eq=False)
class Penalized:
    """The worst loss is the plain loss + norm(coef) + constant.

    That may hold only at the best intercept, which then exceeds the plain problem's by the sum of
    `shifts` times the sizes of the balls.
    """

    norm: Norm
    constant: float
    shifts: Sequence[float] = ()


class Rule:
    """The worst value of `loss` when the residuals r move anywhere in a sum of balls.

    Without a layout, only `steps` and `formula` can be used.
    """

    def __init__(self, loss: _Loss, effects: Sequence[Effect], layout: Layout | None) -> None:
        self.loss, self.effects, self._layout = loss, list(effects), layout

    @property
    def layout(self) -> Layout:
        assert self._layout is not None
        return self._layout

    def inexact(self) -> list[Effect]:
        """The balls for which the rule is only an upper bound."""
        raise NotImplementedError

    def steps(self, fit_intercept: bool) -> list[Step]:
        """The derivation. The formula of its last step is the counterpart's loss term."""
        raise NotImplementedError

    def value(self, r: Array, coef: Array) -> float:
        raise NotImplementedError

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        """`value` in CVXPY. `one` is what 1 has become under the scaling of `coef`."""
        raise NotImplementedError

    def attack(self, r: Array, coef: Array) -> Attack:
        """How to attain `value`, or to come near it if that is a bound."""
        raise NotImplementedError

    def minorant(self, u: Array, widths: Array | None, value: float) -> Minorant:
        """A bound from below that is tight if `u`, the box's prices and `value` are optimal."""
        raise NotImplementedError

    def penalized(self, fit_intercept: bool) -> Penalized | None:
        """The same thing as loss plus penalty, if it is one."""
        raise NotImplementedError

    def without_constant(self) -> tuple[Self, float]:
        """The rule less any balls that only add a constant to it, and that constant."""
        return self, 0.0

    def scaled(self, factor: float) -> Self:
        effects = [effect.times(factor) for effect in self.effects] if factor else []
        return type(self)(self.loss, effects, self._layout)

    def priced(self, prices: Sequence[Array | float]) -> tuple[Norm, float]:
        """The sum of the balls' sizes times `prices`, as a norm and a constant."""
        terms = [effect.priced(price) for effect, price in zip(self.effects, prices, strict=True)]
        norm = add_up([norm for norm, _ in terms], self.layout.features.size)
        return norm, sum(constant for _, constant in terms)

    def unit_prices(self) -> list[Array | float]:
        return [np.ones(self.layout.n_rows) if e.differs_by_row else 1.0 for e in self.effects]
