"""The other direction: the uncertainty set that has the effect of a penalty."""

from robustreg.compiler._quantile_gain import Gain
from robustreg.compiler._statement import Statement
from robustreg.errors import NoExactCounterpartError
from robustreg.losses import Quantile, _NormLoss
from robustreg.norms import L2, Linf
from robustreg.sets import NormCoupled, UncertaintySet


def equivalent_set(statement: Statement) -> UncertaintySet:
    """The set that can stand in for the penalty of a statement that has data and a penalty."""
    declared, data = statement.declared, statement.data
    assert declared is not None and declared.penalty is not None and data is not None
    loss, penalty, layout = declared.loss, declared.penalty, data.layout
    if not penalty.is_absolute:
        raise NoExactCounterpartError(
            f"as_robust: penalty is {penalty!r}, which is not absolute, so no set of column sizes "
            "has it as its reach. Keep the penalty."
        )
    if isinstance(loss, _NormLoss):
        return NormCoupled(penalty.dual(), 1.0, norm=loss.norm._times(loss.factor))
    if not isinstance(loss, Quantile):
        raise NoExactCounterpartError(
            f"as_robust: under {loss!r} the matching set depends on the solution: radii c act as "
            "the Lasso with α = c‖r‖₂/n. Use loss=L2() for an exact equivalence."
        )
    if not declared.fit_intercept and loss.tau != 0.5:
        raise NoExactCounterpartError(
            f"as_robust: under {loss!r} a set acts as a penalty only if the intercept is free. "
            "Use fit_intercept=True."
        )
    # Fractional weights leave only the box rule exact.
    ball = L2() if layout.has_whole_weights or loss.tau == 0.5 else Linf()
    gain = Gain.of(ball, loss.tau, layout)((1 - loss.tau) * layout.n_samples)
    return NormCoupled(penalty.dual(), layout.n_samples / gain, norm=ball)
