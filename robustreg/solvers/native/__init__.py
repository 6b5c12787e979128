"""The native solver, for problems of the form loss + penalty."""

import numpy as np

from robustreg._support.arguments import whole_number
from robustreg._support.text import listing
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result
from robustreg.solvers._settings import Settings
from robustreg.solvers.native._method import Budget
from robustreg.solvers.native._working_set import WorkingSet

_MOST_STEPS = 5000
"""The default `max_iter`. Hard problems take a few hundred Newton steps."""


def missing(model: Model, settings: Settings) -> str | None:
    """What keeps the native solver from taking the model, or None if nothing does."""
    loss, penalty, region = model.loss, model.penalty, model.region
    if foreign := [name for name, _ in settings.options if name != "max_iter"]:
        return f"the option {listing(foreign)}: its only option is max_iter"
    if region.constraints is not None:
        return "constraints: it has only bounds"
    if model.rule.effects:
        return "this set under this loss: the counterpart is not loss plus penalty"
    if loss.exponent != 2 and loss.slopes is None:
        return f"the loss {loss!r}: it has L1, L2, Quantile and SquaredError"
    lifted = norm_ops.lift(penalty, model.n_features)
    if not norm_ops.has_jacobian(penalty if lifted is None else lifted[1]):
        return f"the regularizer {penalty!r}: it has no prox with a Jacobian"
    ends = np.concatenate([region.lower, region.upper])
    if ends[np.isfinite(ends)].any() and norm_ops.l1_weights(penalty, model.n_features) is None:
        return f"bounds other than signs with the regularizer {penalty!r}: they need a weighted L1"
    return None


def solve(model: Model, settings: Settings, start: Point | None, dual: Array | None) -> Result:
    """Solve a model that has nothing `missing`, from a point and a dual vector if there are any."""
    steps = whole_number(dict(settings.options).get("max_iter", _MOST_STEPS), "max_iter")
    return WorkingSet(model, settings, Budget(steps, settings.deadline)).solve(start, dual)
