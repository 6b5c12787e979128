"""The base of all uncertainty sets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from robustreg._base.declaration import Declaration
from robustreg._conic import conic
from robustreg._data.data import Layout, make_layout, read_weights
from robustreg._data.tables import read_column, read_table
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import instance, number
from robustreg._support.matrices import dense
from robustreg._support.types import Array
from robustreg.errors import NoExactCounterpartError, SpecificationError
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import add_up
from robustreg.sets import _conic_defaults as defaults
from robustreg.sets.effects import Effect, PerSample, Reach, sample_factor
from robustreg.sets.noise import Noise
from robustreg.sets.piece import Piece


@dataclass(frozen=True)
class Ball:
    """The statement that, over a set, `Δ @ coef` fills {v : norm(v) ≤ reach(coef)}.

    Parameters
    ----------
    norm : Norm
        A norm on residuals.
    reach : Norm
        A norm on coefficients, which gives the ball's radius.
    """

    norm: Norm
    reach: Norm

    def __post_init__(self) -> None:
        instance(self.norm, Norm, "Ball: norm", "a norm on residuals, such as L2()")
        instance(self.reach, Norm, "Ball: reach", "a norm on coefficients, such as 0.1 * L2()")


class UncertaintySet(Declaration):
    """A convex set of disturbances Δ that may have been added to X.

    `U + V` adds disturbances, `c * U` scales them, and `U & V` intersects column sets.

    To define a new set, subclass this and write `definition`. That is enough for `contains`, and
    for `verify` with a claim. Write `balls` too, and the set compiles.

    Examples
    --------
    >>> import cvxpy as cp, robustreg as rr
    >>> class Spectral(rr.UncertaintySet):
    ...     def __init__(self, radius):
    ...         self.radius = radius
    ...     def definition(self, delta, X):
    ...         return [cp.sigma_max(delta) <= self.radius]
    ...     def balls(self):
    ...         return [rr.Ball(norm=rr.L2(), reach=self.radius * rr.L2())]
    >>> Spectral(1.0).contains([[1, 0], [0, 1]])
    True
    """

    _defining_methods = ("definition", "balls")

    def definition(self, delta: cp.Expression, X: Any = None) -> list[cp.Constraint]:
        """The set's definition in CVXPY.

        Parameters
        ----------
        delta : cvxpy.Expression of shape (n_samples, n_features)
            The disturbance.
        X : array-like or data frame of shape (n_samples, n_features), optional
            It supplies the columns' names, and the readings for relative errors.

        Returns
        -------
        list of cvxpy.Constraint
            They can be met just when `delta` is in the set.
        """
        if type(self)._define is UncertaintySet._define:
            raise SpecificationError(f"{type(self).__name__} has no definition method. Write one.")
        layout = _layout_of(np.zeros(delta.shape), X, None)[1]
        return self._bind(layout)._define(delta, cp.Constant(np.zeros(delta.shape[0])), layout)

    def balls(self) -> list[Ball]:
        """The balls whose sum `Δ @ coef` fills as Δ runs over the set.

        Returns
        -------
        list of Ball
        """
        if type(self)._effects is UncertaintySet._effects:
            raise NoExactCounterpartError(
                f"uncertainty: {self!r} does not state its balls, so it cannot be compiled. Write "
                "its balls() method, or test a formula of your own with verify(problem, claim=...)."
            )
        if any(isinstance(effect, PerSample) for effect in self._effects(None)):
            raise SpecificationError(
                f"balls: the residuals' moves under {self!r} do not fill a ball. "
                "compile(uncertainty=...) shows what they are."
            )
        return [Ball(effect.norm, effect.reach) for effect in self._reaches(None)]

    def reach(self, n_samples: float | None = None) -> Norm:
        """The norm h such that `Δ @ coef` fills a ball of radius h(coef).

        An `Offset` fills only the constant vectors of that ball. A `Wasserstein` set fills it
        without splitting any sample.

        Parameters
        ----------
        n_samples : float, optional
            The number of rows. It is needed if the set is sized per sample.

        Returns
        -------
        Norm
        """
        if n_samples is not None:
            n_samples = number(n_samples, "reach: n_samples", above=0)
        effects = self._reaches(n_samples)
        if len({(type(effect), effect.norm) for effect in effects}) > 1:
            raise SpecificationError(
                f"reach: {self!r} is a sum of balls of different kinds, so its reach is not one "
                "norm. Ask each term for its own."
            )
        return add_up(effect.reach for effect in effects)

    def contains(
        self,
        delta: ArrayLike,
        X: Any = None,
        *,
        response: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> bool:
        """Whether the matrix `delta` meets the set's definition, to a relative 1e-7.

        Parameters
        ----------
        delta : array-like or data frame of shape (n_samples, n_features)
            The disturbance of X.
        X : array-like or data frame of shape (n_samples, n_features), optional
            It supplies the columns' names, and the readings for relative errors.
        response : array-like of shape (n_samples,), optional
            A disturbance of y that comes with `delta`.
        sample_weight : array-like of shape (n_samples,), optional
            How many samples each row stands for.

        Returns
        -------
        bool
        """
        values, layout = _layout_of(delta, X, sample_weight)
        moved = np.zeros(len(values))
        if response is not None:
            moved = read_column(response, "response", layout.rows)
        excess = self._bind(layout)._excess(layout.keep(values), layout.keep(moved), layout)
        return bool(excess <= defaults.MEMBERSHIP)

    def __add__(self, other: UncertaintySet) -> UncertaintySet:
        return (
            _algebra().SetSum(self, other) if isinstance(other, UncertaintySet) else NotImplemented
        )

    def __and__(self, other: UncertaintySet) -> UncertaintySet:
        if not isinstance(other, UncertaintySet):
            return NotImplemented
        raise no_intersection(self)

    def __mul__(self, factor: float) -> UncertaintySet:
        if isinstance(factor, Declaration | cp.Expression):
            return NotImplemented
        factor = number(factor, f"The factor of {type(self).__name__}", at_least=0)
        return self if factor == 1 else self._times(factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> UncertaintySet:
        return self * (1 / number(divisor, f"The divisor of {self!r}", above=0))

    # What follows is private. Methods that take a layout are for sets that were bound to it.

    @property
    def _source(self) -> str:
        """The result that gives the set's balls."""
        return "stated by the set's author"

    _moves_response = False

    def _bind(self, layout: Layout) -> UncertaintySet:
        """The same set with names resolved and sizes as totals, once it is known to fit."""
        if layout.is_weighted:
            raise SpecificationError(
                f"sample_weight cannot be used with {self!r}, whose definition knows nothing of "
                "weights. Repeat the rows instead."
            )
        return self

    def _totals(self, n_samples: float | None) -> UncertaintySet:
        """The same set, with sizes per sample turned into totals over the rows."""
        return self

    def _times(self, factor: float) -> UncertaintySet:
        return _algebra().ScaledSet(factor, self)

    def _summands(self) -> tuple[UncertaintySet, ...]:
        return (self,)

    def _as_summand(self) -> str:
        """The `repr`, in parentheses if a sum would need them."""
        return repr(self)

    def _effects(self, layout: Layout | None) -> list[Effect]:
        """The balls that the set adds to the residuals. Without a layout they are only for show."""
        effects: list[Effect] = []
        for ball in self.balls():
            instance(ball, Ball, f"An entry of {type(self).__name__}.balls()", "a list of Ball")
            norm, reach = ball.norm, ball.reach
            if layout is not None:
                norm = norm_ops.bind_to_rows(norm, layout, "Ball: norm")
                reach = norm_ops.bind(reach, layout.features)
            effects.append(Reach(norm=norm, reach=reach))
        return effects

    def _noise(self, layout: Layout) -> list[Noise] | None:
        """The set's sizes read as root-mean-square errors, or None if it names no such sizes."""
        return None

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        """The definition, as constraints on the disturbances of X and of y."""
        label = f"{type(self).__name__}.definition"
        X = None if layout.X is None else dense(layout.X)
        return [*conic.users_constraints(self.definition, label, delta, X), response == 0]

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        """By what fraction a disturbance exceeds the definition; at most 0 for a member."""
        return defaults.excess(self, delta, response, layout)

    def _realize(self, pieces: list[Piece], coef: Array, layout: Layout) -> list[Piece]:
        """A member of the set that moves the residuals as `pieces` do, or as nearly as any can."""
        return defaults.realize(self, pieces, coef, layout)

    def _statement(self) -> Formula:
        return formula("Δ ∈ <U>", r"\Delta\in <U>", U=symbol("U", self))

    def _reaches(self, n_samples: float | None) -> list[Reach]:
        reaches = []
        for effect in self._totals(n_samples)._effects(None):
            if not isinstance(effect, Reach) or effect.differs_by_row:
                raise SpecificationError(
                    f"reach: the reach of {self!r} is not one norm of the coefficients, because it "
                    "differs by row or has a constant. compile(uncertainty=...) shows it."
                )
            factor = sample_factor(effect.norm, n_samples) if effect.per_sample else 1
            reaches.append(effect.times(factor))
        return reaches


class KnownSet(UncertaintySet):
    """A set of the library's own, which holds the disturbances that its balls suggest."""

    def _realize(self, pieces: list[Piece], coef: Array, layout: Layout) -> list[Piece]:
        return pieces


def no_intersection(region: UncertaintySet) -> SpecificationError:
    return SpecificationError(
        f"&: {region!r} is not a column set, so it cannot be intersected. Use FeatureWise, "
        "NormCoupled, Polytope, Cardinality or ConvexCoupled."
    )


def exceeding(sizes: Array | float, limits: Array | float) -> float:
    """The largest fraction by which a size exceeds its limit."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.max(np.where(np.equal(sizes, 0), 0, np.divide(sizes, limits)))) - 1


def _layout_of(delta: Any, X: Any, sample_weight: Any) -> tuple[Array, Layout]:
    data = None if X is None else read_table(X)
    table = read_table(delta, "delta", like=None if data is None else data.columns)
    if data is not None:
        data.rows.expect(table.rows.size, "delta: each column")
    named = table if data is None else data
    weights = read_weights(sample_weight, named.rows)
    readings = None if data is None else data.values
    return dense(table.values), make_layout(named.columns, named.rows, readings, weights)


def _algebra() -> Any:
    """Sums and multiples are sets themselves, so they cannot be imported before the base exists."""
    from robustreg.sets import _algebra

    return _algebra
