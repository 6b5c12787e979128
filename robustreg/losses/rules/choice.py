"""The rule for a loss and any effects.

The loss has its own rule for balls. Wasserstein balls wrap that rule, and common shifts wrap both.
"""

from collections.abc import Sequence

from robustreg.losses._bound import BoundLoss
from robustreg.losses.rules._offset import OffsetRule
from robustreg.losses.rules._rule import Rule
from robustreg.losses.rules._wasserstein import transport_rule
from robustreg.losses.rules._wrapping import WrappingRule
from robustreg.sets.effects import Effect, Shift, Transport

__all__ = ["OffsetRule", "WrappingRule", "rule_for"]


def rule_for(loss: BoundLoss, effects: Sequence[Effect]) -> Rule:
    shifts = [effect for effect in effects if isinstance(effect, Shift)]
    transports = [effect for effect in effects if isinstance(effect, Transport)]
    balls = [effect for effect in effects if not isinstance(effect, Shift | Transport)]
    rule = transport_rule(loss, balls, transports)
    return OffsetRule(rule, shifts) if shifts else rule
