"""The critical scale in one product, where the null model is a constant with a gradient."""

from robustreg.compiler import Model
from robustreg.solvers._certificate import Result
from robustreg.solvers._critical import Critical
from robustreg.solvers.paths._penalty import GroupPenalty


class _Known(Critical):
    """A critical scale that took no search. The null model is only fitted if it is asked for."""

    def __init__(self, model: Model, scale: float) -> None:
        self._model, self.scale, self.is_complete = model, scale, True

    def vanished(self, found: Result, scale: float) -> Result:
        return Critical(self._model).vanished(found, scale)


def critical_of(model: Model, deadline: float) -> Critical:
    """The general search would take as long as a whole path of a small least-squares problem."""
    plain = model.reduction.model
    if plain.rule.effects or plain.loss.exponent != 2 or not plain.y.any():
        return Critical(model, deadline)
    penalty = GroupPenalty.of(plain)
    if penalty is None or penalty.free.size or not penalty.features.size:
        return Critical(model, deadline)
    products = plain.design.transposed_dot(plain.loss.subgradient(plain.y))
    return _Known(model, max(0.0, float(penalty.pulls(products[None]).max())))
