"""Matching a statement's set to the rule for its loss."""

from dataclasses import replace

from robustreg.compiler._statement import Statement
from robustreg.errors import NoExactCounterpartError
from robustreg.losses.rules import Rule
from robustreg.losses.rules.choice import rule_for
from robustreg.sets import set_ops


def match(statement: Statement) -> Rule:
    """The rule for the statement's loss and set. A mere bound must have been allowed."""
    layout = None if statement.data is None else statement.data.layout
    effects = [
        replace(effect.plain(), summand=at)
        for at, term in enumerate(statement.terms)
        for effect in set_ops.effects(term, layout)
        if not effect.is_nothing(layout)
    ]
    rule = rule_for(statement.loss, effects)
    if rule.inexact() and not statement.allow_bound:
        raise NoExactCounterpartError(rule.refusal())
    return rule
