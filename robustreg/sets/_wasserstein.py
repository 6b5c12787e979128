"""The features' distribution is within a transport distance of the sample's."""

from __future__ import annotations

from functools import cached_property

import cvxpy as cp

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import instance, number
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import L2, Norm, norm_ops
from robustreg.sets._row_wise import RowWise
from robustreg.sets._set import KnownSet, UncertaintySet
from robustreg.sets.effects import Effect, Reach, Transport
from robustreg.sets.noise import Noise


class Wasserstein(KnownSet):
    """The features' distribution is within `radius` of the sample's, in transport distance.

    Each sample's mass may be split and moved, while its y stays as it is. The `order`-mean of the
    distances moved is at most `radius`. `RowWise(radius, norm, order)` is the part of this set in
    which no sample splits.

    A disturbance is a transport plan: a row of Δ for each part of a sample, and that part's mass
    as its weight. So `contains` takes the masses as `sample_weight`. In a sum of sets, the others
    disturb whole rows, and then this one moves their mass.

    Parameters
    ----------
    radius : float
        The transport distance, in the features' units.
    norm : Norm, default L2()
        What measures a move.
    order : {1, 2}, default 1
        Order 1 is exact for every Lipschitz loss. Order 2 is exact for piecewise-linear losses,
        and for the ℓ2 and squared losses.

    References
    ----------
    Shafieezadeh-Abadeh, Kuhn and Mohajerin Esfahani (2019), Regularization via mass
    transportation, Journal of Machine Learning Research 20(103).

    Blanchet, Kang and Murthy (2019), Robust Wasserstein profile inference and applications to
    machine learning, Journal of Applied Probability 56(3).

    Examples
    --------
    A tenth of the only sample may move ten times as far as the radius.

    >>> Wasserstein(0.5).contains([[0.0], [5.0]], sample_weight=[0.9, 0.1])
    True
    """

    _source = "a move of length d changes a prediction by at most d times the dual norm of coef"

    def __init__(self, radius: float, norm: Norm = L2(), order: int = 1) -> None:
        self.radius = number(radius, "Wasserstein: radius", at_least=0)
        self.norm = instance(norm, Norm, "Wasserstein: norm", "a norm such as L2()")
        if number(order, "Wasserstein: order", infinite=True) not in (1, 2):
            raise SpecificationError(
                f"Wasserstein: order is {brief(order)}. Give 1 or 2. For order infinity, use "
                "RowWise(radius, norm)."
            )
        self.order = int(order)

    @cached_property
    def _unsplit(self) -> RowWise:
        """Once the rows are the parts of the samples, the two sets have one definition."""
        return RowWise(self.radius, self.norm, self.order)

    def _bind(self, layout: Layout) -> UncertaintySet:
        return self._with(norm=norm_ops.bind(self.norm, layout.features))

    def _times(self, factor: float) -> UncertaintySet:
        return self._with(radius=factor * self.radius) if factor else super()._times(factor)

    def _effects(self, layout: Layout | None) -> list[Effect]:
        (ball,) = self._unsplit._effects(layout)
        assert isinstance(ball, Reach)
        return [Transport(norm=ball.norm, reach=ball.reach, per_sample=ball.per_sample)]

    def _noise(self, layout: Layout) -> list[Noise] | None:
        return self._unsplit._noise(layout)

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        return self._unsplit._define(delta, response, layout)

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        return self._unsplit._excess(delta, response, layout)

    def _statement(self) -> Formula:
        size = norm_ops.formula(self.norm, formula("Δ", r"\Delta")).grouped()
        if self.order == 1:
            templates = "E <size> ≤ <radius>", r"\mathbb{E}\,<size>\le <radius>"
        else:
            templates = "√(E <size>²) ≤ <radius>", r"\sqrt{\mathbb{E}\,{<size>}^2}\le <radius>"
        return formula(*templates, size=size, radius=self.radius)
