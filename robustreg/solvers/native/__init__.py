"""The native solver, for problems of the form loss + penalty. docs/solvers.md describes it."""

import numpy as np

from robustreg._base.arguments import whole_number
from robustreg._base.text import listing
from robustreg._base.types import Array
from robustreg.compiler._model import Model, Point
from robustreg.losses import _NormLoss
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
    if (
        isinstance(loss, _NormLoss)
        and loss.norm._exponent != 2
        and loss._slopes(model.layout) is None
    ):
        return f"the loss {loss!r}: it has L1, L2, Quantile and SquaredError"
    lifted = penalty._lift(model.n_features)
    if not (penalty if lifted is None else lifted[1])._has_jacobian:
        return f"the regularizer {penalty!r}: it has no prox with a Jacobian"
    ends = np.concatenate([region.lower, region.upper])
    if ends[np.isfinite(ends)].any() and penalty._l1_weights(model.n_features) is None:
        return f"bounds other than signs with the regularizer {penalty!r}: they need a weighted L1"
    return None


def solve(model: Model, settings: Settings, start: Point | None, dual: Array | None) -> Result:
    """Solve a model that has nothing `missing`, from a point and a dual vector if there are any."""
    steps = whole_number(dict(settings.options).get("max_iter", _MOST_STEPS), "max_iter")
    return WorkingSet(model, settings, Budget(steps, settings.deadline)).solve(start, dual)
