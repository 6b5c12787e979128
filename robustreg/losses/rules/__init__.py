"""Rules: the worst value of a loss when the residuals move anywhere within some balls."""

from robustreg.losses.rules._rule import (
    Lowered,
    Minorant,
    Rule,
    Step,
    Widened,
    outcome,
    with_outcome,
)

__all__ = ["Lowered", "Minorant", "Rule", "Step", "Widened", "outcome", "with_outcome"]
