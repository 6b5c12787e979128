"""The regularized problem that a robust one compiles to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._render.cards import Card, Displayed, Passage
from robustreg._render.formula import COEF, Formula, formula
from robustreg._support.text import brief, listing
from robustreg.compiler._match import match
from robustreg.compiler._model import Model
from robustreg.compiler._statement import Statement
from robustreg.compiler._stored import state_of, statement_from
from robustreg.errors import SpecificationError
from robustreg.losses import Loss
from robustreg.losses.rules import Rule, Step, outcome, with_outcome
from robustreg.norms import L2, Norm, norm_ops
from robustreg.sets import UncertaintySet, set_ops

_NOTATION = {
    "ρ_": formula("ρ_τ(r) = max(τr, (τ − 1)r)", r"\rho_\tau(r)=\max(\tau r,\ (\tau-1)r)"),
    "φ_": formula(
        "φ_q(k) = ‖(k entries τ, n − k entries 1 − τ)‖_q*",
        r"\varphi_q(k)=\lVert(k\text{ entries }\tau,\ n-k\text{ entries }1-\tau)\rVert_q^*",
    ),
    "±": formula(
        "± takes the worse sign in each row", r"\pm\text{ takes the worse sign in each row}"
    ),
    "Huber_": formula(
        "Huber_ε(r) = min over o of ‖r − o‖₂/√n + ε‖o‖₁/n",
        r"\operatorname{Huber}_\varepsilon(r)=\min_o\frac{\lVert r-o\rVert_2}{\sqrt{n}}"
        r"+\frac{\varepsilon\lVert o\rVert_1}{n}",
    ),
    "k₀": formula(
        "k₀ = (1 − τ)n, with φ interpolated between whole k",
        r"k_0=(1-\tau)n,\text{ with }\varphi\text{ interpolated between whole }k",
    ),
}


@dataclass(frozen=True, eq=False)
class CvxpyModel:
    """A counterpart as parts for a CVXPY model of your own, in your data's units.

    Parameters
    ----------
    objective : cvxpy.Expression
        The counterpart's value once it is minimized, or bounded above, under `constraints`.
    constraints : list of cvxpy.Constraint
        The definitions that `objective` needs, with the problem's bounds and constraints.
    coef : cvxpy.Expression of shape (m,)
        The coefficients.
    intercept : cvxpy.Expression
        A variable, or the constant 0 if no intercept is fitted.
    problem : cvxpy.Problem
        Minimizes `objective` under `constraints`.
    """

    objective: cp.Expression
    constraints: list[cp.Constraint]
    coef: cp.Expression
    intercept: cp.Expression
    problem: cp.Problem


class Counterpart(Displayed):
    """The convex problem that is equivalent to a min-max problem, with its derivation.

    Get one from `compile`, or from `Problem.compile` if you need the members that use data.

    Parameters
    ----------
    statement : Statement
        The checked problem, which those two functions make.
    """

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._rule = match(statement)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self._statement)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Counterpart.__init__(self, statement_from(state))

    @property
    def exact(self) -> bool:
        """True if it equals the min-max problem, and False if it is only an upper bound."""
        return not self._rule.inexact()

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The derivation. Each step names the result that it rests on."""
        steps = [*self._set_steps(), *self._loss_steps()]
        shown = [self._statement.min_max_formula(), *(outcome(step) for step in steps)]
        return tuple(with_outcome(step, outcome(step).sharing_letters(shown)) for step in steps)

    def latex(self) -> str:
        """The problem as LaTeX. β is `coef`, and β₀ the intercept.

        Returns
        -------
        str
            Without dollar signs.
        """
        label = "" if self.exact else r"\quad\text{(upper bound)}"
        return rf"{self._formula.latex},\quad {self._statement.residual_formula().latex}{label}"

    @property
    def regularizer(self) -> Norm | None:
        """The norm R for which the problem is loss + R, or None if it has another form.

        That holds up to a constant, and for the quantile loss up to a shift of the intercept.
        """
        return self._model_for("regularizer").regularizer()

    def to_cvxpy(self, coef: cp.Expression | None = None) -> CvxpyModel:
        """The counterpart in CVXPY, with its bounds and constraints.

        Parameters
        ----------
        coef : cvxpy.Expression of shape (m,), optional
            The coefficients in a model of your own. The default is a new variable.

        Returns
        -------
        CvxpyModel
        """
        model, data = self._model_for("to_cvxpy"), self._statement.data
        if model.layout.is_summary:
            raise SpecificationError(
                "to_cvxpy needs the rows in memory, but X is read in blocks. Use X.compute(), or a "
                "sample of the rows."
            )
        coef = cp.Variable(model.n_features, name="coef") if coef is None else coef
        if not isinstance(coef, cp.Expression) or coef.shape != (model.n_features,):
            raise SpecificationError(
                f"to_cvxpy: coef is {brief(coef)}. "
                f"Give a CVXPY vector of length {model.n_features}."
            )
        assert data is not None
        intercept = cp.Variable(name="intercept") if model.fit_intercept else cp.Constant(0.0)
        residuals = model.layout.keep(data.y) - model.layout.X @ coef - intercept
        worst = model.rule.lower(residuals, coef, 1.0)
        penalty, definitions = norm_ops.form(model.penalty, coef)
        constraints = [*worst.constraints, *definitions, *model.region.form(coef)]
        objective = worst.expression + penalty
        problem = cp.Problem(cp.Minimize(objective), constraints)
        return CvxpyModel(objective, constraints, coef, intercept, problem)

    def _card(self) -> Card:
        title = "Exact counterpart" if self.exact else "Upper bound (not exact)"
        return Card(
            title,
            passages=[Passage("", self._formula)],
            legend=legend(self._statement, [outcome(step) for step in self.steps]),
            derivation=self._derivation,
        )

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    @property
    def _formula(self) -> Formula:
        return outcome(self.steps[-1])

    @property
    def _derivation(self) -> list[Passage]:
        return [Passage(step.text, outcome(step), step.source) for step in self.steps]

    @cached_property
    def _shown(self) -> tuple[Statement, Rule]:
        """What the derivation is written from.

        That is the statement in the user's own names and sizes, unless the data bears on the rule.
        """
        declared = self._statement.declared
        if declared is not None and self.exact:
            general = match(replace(declared, allow_bound=True))
            shapes = [[e.differs_by_row for e in rule.effects] for rule in (general, self._rule)]
            if not general.inexact() and shapes[0] == shapes[1] and not general.needs_data:
                return declared, general
        return declared or self._statement, self._rule

    @cached_property
    def _model(self) -> Model:
        return Model.of(self._statement, self._rule)

    def _model_for(self, member: str) -> Model:
        if self._statement.data is None:
            raise SpecificationError(f"{member} needs data. Use Problem(X, y, ...).compile().")
        return self._model

    def _set_steps(self) -> list[Step]:
        statement, rule = self._shown
        steps = []
        for effect in rule.effects:
            term, (text, ball) = statement.terms[effect.summand], effect.description
            change = (
                formula("e")
                if set_ops.moves_response(term)
                else formula("Δ <x>", r"\Delta<x>", x=COEF)
            )
            templates = "{<change> : <set>} = {v : <ball>}", r"\{<change> : <set>\}=\{v : <ball>\}"
            filled = formula(*templates, change=change, set=set_ops.statement(term), ball=ball)
            if sum(other.summand == effect.summand for other in rule.effects) > 1:
                filled = formula("{v : <ball>}", r"\{v : <ball>\}", ball=ball)
            steps.append(Step(text, filled, set_ops.source(term)))
        return steps + self._unbounded_steps()

    def _unbounded_steps(self) -> list[Step]:
        if self._statement.data is None:
            return []
        features = self._rule.layout.features
        reach = self._rule.priced(self._rule.unit_prices())[0]
        if not (pinned := np.flatnonzero(norm_ops.pinned(reach, features.size))).size:
            return []
        text = (
            f"The set is unbounded in {listing(map(features.name, pinned))}, so any coefficient "
            "there would let the adversary do unlimited harm."
        )
        return [Step(text, formula("<x>ⱼ = 0", "<x>_j=0", x=COEF), "the reach is infinite")]

    def _loss_steps(self) -> list[Step]:
        statement, rule = self._shown
        if rule.effects:
            *steps, last = rule.steps(statement.fit_intercept)
        else:
            plain = statement.loss.formula(formula("r"))
            steps, last = [], Step("The data is taken as it is.", plain, "there is no disturbance")
        return [*steps, with_outcome(last, statement.minimum_of(outcome(last)))]


def model_for(counterpart: Counterpart) -> Model:
    """What the solvers see of a counterpart that has data."""
    return counterpart._model


def legend(statement: Statement, formulas: list[Formula]) -> dict[Formula, str]:
    """What r, n and the letters of `formulas` stand for."""
    letters = {statement.residual_formula(): ""}
    for shown in formulas:  # They must share their lettering.
        letters |= shown.letters
    text = "".join(shown.text for shown in formulas)
    letters |= {definition: "" for letter, definition in _NOTATION.items() if letter in text}
    if statement.data is not None:
        letters[formula("n = <n>", n=formula(f"{statement.data.layout.n_samples:.10g}"))] = ""
    return letters


def compile(
    *,
    loss: Norm | Loss = L2(),
    uncertainty: UncertaintySet | None = None,
    penalty: Norm | None = None,
    fit_intercept: bool = True,
    allow_bound: bool = False,
) -> Counterpart:
    """Derive the counterpart of a robust problem without any data.

    Parameters
    ----------
    loss : Norm or Loss, default L2()
        How the residuals are scored.
    uncertainty : UncertaintySet, optional
        The disturbances to guard against.
    penalty : Norm, optional
        A norm of the coefficients that is added to the worst loss.
    fit_intercept : bool, default True
        Whether there is a free intercept.
    allow_bound : bool, default False
        Whether to accept an upper bound where no exact rule is known.

    Returns
    -------
    Counterpart

    Raises
    ------
    NoExactCounterpartError
        If no exact rule is known for the loss and the set, and `allow_bound` is False.

    Examples
    --------
    >>> import robustreg as rr
    >>> counterpart = rr.compile(uncertainty=rr.FeatureWise(0.5, per_sample=True))
    >>> counterpart.exact, str(counterpart).splitlines()[1].strip()
    (True, 'min  ‖r‖₂ + √n·0.5·‖coef‖₁')
    """
    return Counterpart(Statement.read(loss, uncertainty, penalty, fit_intercept, allow_bound))
