"""The native solver, for problems of the form loss + penalty.

It has three tiers. `_outer` chooses the features to solve on, and cuts a `Block` from the model.
`_reductions` replace a tall block by small ones. `_kernels` iterate. `_table` says which of them
takes which block.
"""

import numpy as np

from robustreg._support.arguments import whole_number
from robustreg._support.text import listing
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result
from robustreg.solvers._settings import Settings
from robustreg.solvers.native._method import Budget
from robustreg.solvers.native._outer.working_set import WorkingSet
from robustreg.solvers.native._table import shortfalls
from robustreg.solvers.native._traits import IN_WORDS, NONE, OF_PENALTIES, Trait, traits_of

_MOST_STEPS = 5000
"""The default `max_iter`. Hard problems take a few hundred Newton steps."""


def missing(model: Model, settings: Settings) -> str | None:
    """What keeps the native solver from taking the model, or None if nothing does."""
    if foreign := [name for name, _ in settings.options if name != "max_iter"]:
        return f"the option {listing(foreign)}: its only option is max_iter"
    if model.region.constraints is not None:
        return "constraints: it has only bounds"
    if model.rule.effects:
        return "this set under this loss: the counterpart is not loss plus penalty"
    norm = (norm_ops.lift(model.penalty, model.n_features) or (None, model.penalty))[1]
    has_prox = Trait.PENALTY_PROX if norm_ops.has_jacobian(norm) else NONE
    return _missing_traits(model, traits_of(model.loss) | has_prox) or _missing_for_bounds(model)


def _missing_traits(model: Model, traits: Trait) -> str | None:
    """The loss or regularizer that no kernel takes, and what would make one take it."""
    if not all(lacks := shortfalls(traits)):
        return None
    if all(of_loss := [lack & ~OF_PENALTIES for lack in lacks]):
        culprit, lacks = f"the loss {model.loss!r}", of_loss
    else:
        culprit, lacks = f"the regularizer {model.penalty!r}", [Trait.PENALTY_PROX]
    words = dict.fromkeys(IN_WORDS[trait] for lack in lacks for trait in lack)
    return f"{culprit}: it has no {' and no '.join(words)}"


def _missing_for_bounds(model: Model) -> str | None:
    """Clipping the prox gives the prox within bounds only in these two cases."""
    penalty, ends = model.penalty, np.concatenate([model.region.lower, model.region.upper])
    ends = ends[np.isfinite(ends)]
    if ends.any() and norm_ops.l1_weights(penalty, model.n_features) is None:
        return f"bounds other than signs with the regularizer {penalty!r}: they need a weighted L1"
    if ends.size and not penalty.is_absolute:
        return f"bounds with the regularizer {penalty!r}: they need a norm of |coef| alone"
    return None


def solve(model: Model, settings: Settings, start: Point | None, dual: Array | None) -> Result:
    """Solve a model that has nothing `missing`, from a point and a dual vector if there are any."""
    steps = whole_number(dict(settings.options).get("max_iter", _MOST_STEPS), "max_iter")
    return WorkingSet(model, settings, Budget(steps, settings.deadline)).solve(start, dual)
