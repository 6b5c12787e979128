"""What every rule answers: the worst value of one kind of loss over a sum of balls."""

from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.cards import Card, Displayed, Passage
from robustreg._render.formula import Formula
from robustreg._support.types import Array
from robustreg.losses._bound import BoundLoss
from robustreg.norms import L1, Norm
from robustreg.norms.norm_ops import add_up
from robustreg.sets.effects import Effect, PerSample


@dataclass(frozen=True, repr=False)
class Step(Displayed):
    """One step of a derivation.

    Attributes
    ----------
    text : str
        What is done, in words.
    source : str
        The result that justifies it.
    exact : bool
        False if the step only gives an upper bound.
    """

    text: str
    _formula: Formula
    source: str
    exact: bool = True

    def latex(self) -> str:
        """The step's outcome.

        Returns
        -------
        str
            LaTeX, without dollar signs.
        """
        return self._formula.latex

    def _card(self) -> Card:
        title = "" if self.exact else "Upper bound (not exact)"
        passage = Passage(self.text, self._formula, self.source)
        return Card(title, passages=[passage], legend=self._formula.letters)


def outcome(step: Step) -> Formula:
    return step._formula


def with_outcome(step: Step, outcome: Formula) -> Step:
    return Step(step.text, outcome, step.source, step.exact)


@dataclass(frozen=True, eq=False)
class Lowered:
    """The worst loss in CVXPY. The multipliers of `box`, if any, reach `minorant` as `widths`."""

    expression: cp.Expression
    constraints: list[cp.Constraint]
    box: cp.Constraint | None = None


@dataclass(frozen=True, eq=False)
class Attack:
    """A unit direction in each ball. A weighted row whose copies part ways is in `rows` twice."""

    rows: Array
    weights: Array | None
    directions: list[Array]


def split_rows(chosen: Array, layout: Layout) -> tuple[Array, Array | None, Array]:
    """An attack's rows and weights, and a mask of those that are the `chosen` copies."""
    if not layout.has_whole_weights:  # Such a row has no copies to treat differently.
        chosen = np.where(2 * chosen > layout.counts, layout.counts, 0)
    parts = np.c_[chosen, layout.counts - chosen]
    rows, is_rest = np.nonzero(parts)
    return rows, None if layout.weights is None else parts[rows, is_rest], is_rest == 0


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


@dataclass(frozen=True, eq=False)
class Widened:
    """Up to a constant, the worst loss is the worst over `boxes` alone, + norm(coef)."""

    boxes: list[Effect]
    norm: Norm


class Rule:
    """The worst value of `loss` when the residuals r move anywhere in a sum of balls.

    Without a layout, only `steps` and `formula` can be used.
    """

    root: "Rule | None" = None
    """The rule whose value F gives this one's as F²/2n, if there is one."""

    def __init__(self, loss: BoundLoss, effects: Sequence[Effect]) -> None:
        self.loss, self.effects = loss, list(effects)

    @property
    def layout(self) -> Layout:
        return self.loss.layout

    @property
    def robust_dual_unit(self) -> float:
        """What `Solution.dual` is under a set, as a multiple of the solvers' dual vector."""
        return 1.0

    def inexact(self) -> list[Effect]:
        """The balls for which the rule is only an upper bound."""
        raise NotImplementedError

    @property
    def has_copies(self) -> bool:
        """Whether each row stands for a whole number of samples, which can move separately."""
        return not self.loss.has_data or self.layout.has_whole_weights

    @property
    def needs_data(self) -> bool:
        """Whether `steps` can give only a letter for a constant that data would make a number."""
        return False

    def refusal(self) -> str:
        """Why the rule is only a bound, and what the user can do."""
        ball, bound = self.inexact()[0].norm, "or pass allow_bound=True for a safe upper bound."
        unknown = f"no exact counterpart is known for disturbances measured by {ball!r}"
        if self._is_exact_with_copies(ball):
            return (
                f"sample_weight has fractional entries, and then under {self.loss!r} {unknown}. "
                f"Use whole weights, use a box (EntryWise, or norm=Linf()), {bound}"
            )
        return f"Under the loss {self.loss!r}, {unknown}. {self._exact_balls}, {bound}"

    def _is_exact_with_copies(self, ball: Norm) -> bool:
        """Whether only fractional weights keep the rule from being exact for `ball`."""
        return False

    @property
    def _exact_balls(self) -> str:
        """How to get an exact rule, as a command."""
        return f"Give the set norm=L2(), use loss={self.inexact()[0].norm!r}"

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

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        """A bound from below that is tight if `u`, the box's prices, `r` and `coef` are optimal."""
        raise NotImplementedError

    def penalized(self, fit_intercept: bool) -> Penalized | None:
        """The same thing as loss plus penalty, if it is one."""
        return None

    def widened(self) -> Widened | None:
        """The same thing as boxes and a penalty, if it is that."""
        if all(effect.is_box and not isinstance(effect, PerSample) for effect in self.effects):
            return Widened(self.effects, L1(0))
        return None

    def box_multipliers(self, pulls: Array, masses: Array) -> Array:
        """`widths` for `minorant`, from a row for each end: its width's price, and its weight."""
        return pulls.sum(axis=0)

    def without_constant(self) -> tuple["Rule", float]:
        """The rule less any balls that only add a constant to it, and that constant."""
        return self, 0.0

    def scaled(self, factor: float) -> "Rule":
        effects = [effect.times(factor) for effect in self.effects] if factor else []
        return self.loss.rule(effects)

    def in_units(self, size: float) -> "Rule":
        """The rule that `lower` needs when residuals and coefficients are in units of `size`."""
        return self if (loss := self.loss.in_units(size)) is self.loss else loss.rule(self.effects)

    def priced(self, prices: Sequence[Array | float]) -> tuple[Norm, float]:
        """The sum of the balls' sizes times `prices`, as a norm and a constant."""
        terms = [effect.priced(price) for effect, price in zip(self.effects, prices, strict=True)]
        norm = add_up([norm for norm, _ in terms], self.layout.features.size)
        return norm, sum(constant for _, constant in terms)

    def unit_prices(self) -> list[Array | float]:
        return [np.ones(self.layout.n_rows) if e.differs_by_row else 1.0 for e in self.effects]
