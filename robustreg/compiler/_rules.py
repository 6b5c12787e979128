"""Matching a statement to the rule for its loss."""

from dataclasses import replace

from robustreg._base.data import Layout
from robustreg.compiler._norm_rule import NormRule
from robustreg.compiler._quantile_rule import QuantileRule
from robustreg.compiler._rule import Rule
from robustreg.compiler._squared_rule import SquaredRule
from robustreg.compiler._statement import Statement
from robustreg.errors import NoExactCounterpartError
from robustreg.losses import Quantile, SquaredError, _Loss, _NormLoss
from robustreg.sets._effects import Effect

_RULES: dict[type[_Loss], type[Rule]] = {
    _NormLoss: NormRule,
    Quantile: QuantileRule,
    SquaredError: SquaredRule,
}


def match(statement: Statement) -> Rule:
    """The rule for the statement's loss and set. A mere bound must have been allowed."""
    layout = None if statement.data is None else statement.data.layout
    terms = () if statement.uncertainty is None else statement.uncertainty._summands()
    effects = [
        replace(effect.plain(), summand=at)
        for at, term in enumerate(terms)
        for effect in term._effects(layout)
        if not effect.is_nothing(layout)
    ]
    rule = _RULES[type(statement.loss)](statement.loss, effects, layout)
    if rule.inexact() and not statement.allow_bound:
        raise NoExactCounterpartError(_ways_out(statement.loss, rule.inexact()[0], layout))
    return rule


def _ways_out(loss: _Loss, ball: Effect, layout: Layout | None) -> str:
    bound = "pass allow_bound=True for a safe upper bound."
    if isinstance(loss, Quantile) and ball.norm._exponent and layout is not None:
        return (
            f"sample_weight has fractional entries, and then {loss!r} has no exact counterpart for "
            f"disturbances measured by {ball.norm!r}. Use whole weights, use a box (EntryWise, or "
            f"norm=Linf()), or {bound}"
        )
    matching = repr(loss) if isinstance(loss, _NormLoss) else "L2()"
    return (
        f"The loss {loss!r} has no exact counterpart for disturbances measured by {ball.norm!r}. "
        f"Give the set norm={matching}, use loss={ball.norm!r}, or {bound}"
    )
