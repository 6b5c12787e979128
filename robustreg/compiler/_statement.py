"""A problem as the user stated it, checked against the data but not yet compiled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._data.axis import Axis
from robustreg._data.data import Data
from robustreg._render.formula import COEF, Formula, formula, total
from robustreg._support.arguments import flag, instance, per_feature
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import NoExactCounterpartError, SpecificationError
from robustreg.losses import loss_ops
from robustreg.norms import Norm, norm_ops
from robustreg.sets import UncertaintySet, set_ops


@dataclass(frozen=True, eq=False)
class Region:
    """Where the coefficients may lie."""

    lower: Array
    upper: Array
    constraints: Callable[[cp.Expression], Any] | None

    @classmethod
    def read(cls, bounds: Any, constraints: Any, features: Axis) -> "Region":
        if constraints is not None:
            instance(constraints, Callable, "constraints", "a function of the CVXPY vector coef")
        bounds = (None, None) if bounds is None else bounds
        if isinstance(bounds, list) and bounds and all(map(_is_pair, bounds)):
            # With two features this would pass for (lower, upper), and mean something else.
            raise SpecificationError(
                f"bounds is {brief(bounds)}, which looks like a pair for each feature. Give the "
                "tuple (lower, upper), such as tuple(zip(*bounds))."
            )
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise SpecificationError(f"bounds is {brief(bounds)}. Give a pair, (lower, upper).")
        lower = _side(bounds[0], "bounds: lower", -np.inf, features)
        upper = _side(bounds[1], "bounds: upper", np.inf, features)
        is_crossed = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
        if is_crossed.any():
            at = is_crossed.argmax()
            raise SpecificationError(
                f"bounds: for column {brief(features.name(at))}, lower is {lower[at]:g} and upper "
                f"is {upper[at]:g}. Give bounds that some number meets."
            )
        return cls(lower, upper, constraints)

    @property
    def is_bounded(self) -> Array:
        """A mask of the features that have a bound."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def stated_constraints(self, coef: cp.Expression) -> list[cp.Constraint]:
        if self.constraints is None:
            return []
        return conic.users_constraints(self.constraints, "constraints", coef)

    def form(self, coef: cp.Expression) -> list[cp.Constraint]:
        """The bounds and constraints, in the user's units."""
        low, high = np.flatnonzero(np.isfinite(self.lower)), np.flatnonzero(np.isfinite(self.upper))
        return [
            *([coef[low] >= self.lower[low]] if len(low) else []),
            *([coef[high] <= self.upper[high]] if len(high) else []),
            *self.stated_constraints(coef),
        ]


@dataclass(frozen=True, eq=False)
class Statement:
    """min over coef of [max over the set of loss(residuals)] + penalty(coef).

    Once it is bound to data, its declarations hold positions and totals, and `declared` is the
    statement in the user's own terms.
    """

    loss: loss_ops.BoundLoss
    uncertainty: UncertaintySet | None
    penalty: Norm | None
    fit_intercept: bool
    allow_bound: bool
    data: Data | None = None
    region: Region | None = None
    declared: "Statement | None" = None

    @classmethod
    def read(
        cls, loss: Any, uncertainty: Any, penalty: Any, fit_intercept: Any, allow_bound: Any
    ) -> "Statement":
        if uncertainty is not None:
            instance(uncertainty, UncertaintySet, "uncertainty", "a set such as FeatureWise(0.1)")
        if penalty is not None:
            instance(penalty, Norm, "penalty", "a norm such as 0.1 * L1()")
        flags = flag(fit_intercept, "fit_intercept"), flag(allow_bound, "allow_bound")
        statement = cls(loss_ops.bind(loss), uncertainty, penalty, *flags)
        if statement.loss.margin and statement._moves_response:
            raise SpecificationError(
                f"uncertainty is {uncertainty!r}, which adds noise to y, but under {loss!r} y "
                "holds labels. Disturb only the features."
            )
        return statement

    @property
    def terms(self) -> tuple[UncertaintySet, ...]:
        """The sets that add up to `uncertainty`."""
        return () if self.uncertainty is None else set_ops.summands(self.uncertainty)

    @property
    def _moves_response(self) -> bool:
        return any(map(set_ops.moves_response, self.terms))

    def bind(self, data: Data, bounds: Any, constraints: Any) -> "Statement":
        layout = data.layout
        return replace(
            self,
            loss=loss_ops.bind(self.loss.declared, layout),
            uncertainty=None
            if self.uncertainty is None
            else set_ops.bind(self.uncertainty, layout),
            penalty=None if self.penalty is None else norm_ops.bind(self.penalty, layout.features),
            data=data,
            region=Region.read(bounds, constraints, layout.features),
            declared=self,
        )

    def equivalent_set(self) -> UncertaintySet:
        """The set that can stand in for the penalty of a statement that has data and a penalty."""
        assert self.declared is not None and self.declared.penalty is not None
        if not (penalty := self.declared.penalty).is_absolute:
            raise NoExactCounterpartError(
                f"as_robust: penalty is {penalty!r}, which is not absolute, so no set of column "
                "sizes has it as its reach. Keep the penalty."
            )
        return self.loss.equivalent_set(penalty, self.fit_intercept)

    def residual_formula(self) -> Formula:
        """The definition of r: the residuals, or under a margin loss the margins."""
        if self.loss.margin:
            text, latex = (" + intercept", r"+\beta_0") if self.fit_intercept else ("", "")
            return formula(f"r = y∘(X <x>{text})", rf"r=y\circ(X<x>{latex})", x=COEF)
        intercept = (" − intercept", r"-\beta_0") if self.fit_intercept else ("", "")
        return formula("r = y − X <x>" + intercept[0], "r=y-X<x>" + intercept[1], x=COEF)

    def minimum_of(self, objective: Formula) -> Formula:
        """The objective under a "min", with the penalty added."""
        unknowns = r"\beta,\beta_0" if self.fit_intercept else r"\beta"
        penalty = [] if self.penalty is None else [norm_ops.formula(self.penalty, COEF)]
        return formula("min  <f>", rf"\min_{{{unknowns}}}\ <f>", f=total([objective, *penalty]))

    def min_max_formula(self) -> Formula:
        declared = self.declared or self
        if declared.uncertainty is None:
            return declared.minimum_of(declared.loss.formula(formula("r")))
        noise = " + e" if declared._moves_response else ""
        disturbed = formula(f"r − Δ <x>{noise}", rf"r-\Delta<x>{noise}", x=COEF)
        if self.loss.margin:
            disturbed = formula("r + y∘Δ <x>", r"r+y\circ\Delta<x>", x=COEF)
        parts = {
            "f": declared.loss.formula(replace(disturbed, is_sum=True)),
            "set": set_ops.statement(declared.uncertainty),
        }
        return declared.minimum_of(formula("max{<f> : <set>}", r"\max_{<set>}\ <f>", **parts))


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _side(bound: Any, label: str, absent: float, features: Axis) -> Array:
    """One side of the bounds, in which None stands for no bound."""
    if isinstance(bound, Mapping):
        bound = {key: absent if value is None else value for key, value in bound.items()}
    elif isinstance(bound, list | tuple):
        bound = [absent if value is None else value for value in bound]
    checked = absent if bound is None else per_feature(bound, label, at_least=None, infinite=True)
    return np.full(features.size, features.resolve(checked, label))
