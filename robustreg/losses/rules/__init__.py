"""Rules: the worst value of a loss when the residuals move anywhere within some balls."""

from robustreg.losses.rules._rule import Minorant, Rule, Step, outcome, with_outcome

__all__ = ["Minorant", "Rule", "Step", "outcome", "with_outcome"]
