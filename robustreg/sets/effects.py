"""What a set does to the residuals: it moves them anywhere within a ball.

The ball belongs to a norm on residuals, and its size is a convex function of the coefficients.
If that norm is ℓ∞ the ball is a box, and its size may differ by row.
"""

from dataclasses import dataclass, replace
from typing import Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._data.data import Layout
from robustreg._render.formula import COEF, Formula, formula, symbol
from robustreg._support.arguments import PerFeature, times
from robustreg._support.matrices import dense
from robustreg._support.types import Array, Form, Matrix
from robustreg.errors import SpecificationError
from robustreg.norms import L1, Norm, norm_ops
from robustreg.sets.piece import Piece


@dataclass(frozen=True, eq=False, kw_only=True)
class Effect:
    """A ball of residuals.

    Attributes
    ----------
    norm
        Whose ball it is, with no scalar factor.
    per_sample
        Whether the size has yet to be multiplied by n^(1/q), because n is not known.
    summand
        Which term of a sum of sets it comes from.
    """

    norm: Norm
    per_sample: bool = False
    summand: int = 0

    @property
    def is_box(self) -> bool:
        return norm_ops.exponent(self.norm) == np.inf

    @property
    def differs_by_row(self) -> bool:
        return False

    @property
    def is_uniform_box(self) -> bool:
        """Whether each row moves on its own, and all as far. It then suits any of the rows."""
        return self.is_box and not self.differs_by_row

    @property
    def formula(self) -> Formula:
        size = self._formula()
        return size.times(root_of_n(self.norm)) if self.per_sample else size

    @property
    def description(self) -> tuple[str, Formula]:
        """What the ball is in words, and as a condition on the residuals' move v."""
        if self.is_box:
            box = formula("|v| ≤ <h>", r"\lvert v\rvert\le <h>", h=self.formula)
            return "The set moves the residuals anywhere within a box.", box
        size = norm_ops.formula(self.norm, formula("v"))
        ball = formula("<v> ≤ <h>", r"<v>\le <h>", v=size, h=self.formula)
        return "The set moves the residuals anywhere within a ball.", ball

    def dual_value(self, u: Array) -> float:
        """The largest uᵀv over the moves v of unweighted rows, when the size is 1."""
        return norm_ops.dual_value(self.norm, u)

    def is_nothing(self, layout: Layout | None) -> bool:
        """Whether the size is known to be zero for all coefficients."""
        return False

    def size(self, coef: Array) -> Array | float:
        raise NotImplementedError

    def size_form(self, coef: cp.Expression, one: cp.Expression | float) -> Form:
        """The size in CVXPY. `one` is what 1 has become under the scaling of `coef`."""
        raise NotImplementedError

    def priced(self, price: Array | float) -> tuple[Norm, float]:
        """Σ price·size, as a norm of the coefficients plus a constant."""
        raise NotImplementedError

    def piece(self, coef: Array, direction: Array, rows: Array) -> Piece:
        """A disturbance of `rows` that moves the residuals by size·`direction`."""
        raise NotImplementedError

    def times(self, factor: float) -> Self:
        raise NotImplementedError

    def _formula(self) -> Formula:
        raise NotImplementedError

    def plain(self) -> Self:
        """The same ball, with any scalar factor moved from its norm to its size."""
        factor, norm = norm_ops.split(self.norm)
        return replace(self.times(1 / factor), norm=norm)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reach(Effect):
    """The size is `reach(coef)`, times `profile[i]` in row i if there is a profile."""

    reach: Norm
    profile: PerFeature = None

    @property
    def differs_by_row(self) -> bool:
        return self.profile is not None

    def is_nothing(self, layout: Layout | None) -> bool:
        if layout:
            return bool(norm_ops.free(self.reach, layout.features.size).all())
        return self.reach == L1(0)

    def size(self, coef: Array) -> Array | float:
        size = norm_ops.value(self.reach, coef)
        return size if self.profile is None else size * self.profile

    def size_form(self, coef: cp.Expression, one: cp.Expression | float) -> Form:
        largest = 1.0 if self.profile is None else self.profile.max()
        expression, constraints = norm_ops.form(
            self.reach, coef if largest == 1 else largest * coef
        )
        if not self.is_box:
            return expression, constraints
        # A box's size enters every row. As an expression it would bring all its terms along.
        size = cp.Variable()
        shares = 1.0 if self.profile is None else self.profile / largest
        return shares * size, [expression <= size, *constraints]

    def priced(self, price: Array | float) -> tuple[Norm, float]:
        total = np.sum(price if self.profile is None else price * self.profile)
        return norm_ops.times(self.reach, float(total)), 0.0

    def piece(self, coef: Array, direction: Array, rows: Array) -> Piece:
        left = direction if self.profile is None else direction * self.profile[rows]
        return Piece.of_features(-left, norm_ops.subgradient(self.reach, coef))

    def times(self, factor: float) -> Self:
        return replace(self, reach=norm_ops.times(self.reach, factor))

    def _formula(self) -> Formula:
        size = norm_ops.formula(self.reach, COEF)
        return size if self.profile is None else size.times(symbol("ε", self.profile))


@dataclass(frozen=True, eq=False, kw_only=True)
class PerSample(Reach):
    """An effect that is not the ℓq ball of `norm`, but takes its size per sample from that ball."""

    @property
    def is_uniform_box(self) -> bool:
        return False

    @property
    def sample_formula(self) -> Formula:
        power = 0 if self.per_sample else -1 / (norm_ops.exponent(self.norm) or np.inf)
        return self._formula().times(power_of_n(power))


@dataclass(frozen=True, eq=False, kw_only=True)
class Shift(PerSample):
    """Only the constant vectors in the ball: all residuals move together.

    Attributes
    ----------
    is_filled
        Whether the set reaches all of them. If that is in doubt, the size is only an upper bound.
    """

    is_filled: bool = True

    @property
    def description(self) -> tuple[str, Formula]:
        latex = r"v_1=\dots=v_n,\ \lvert v_1\rvert\le <h>"
        moves = formula("v₁ = … = vₙ, |v₁| ≤ <h>", latex, h=self.sample_formula)
        return "The set moves all the residuals by the same amount.", moves

    def dual_value(self, u: Array) -> float:
        return abs(u.sum()) / sample_factor(self.norm, len(u))


@dataclass(frozen=True, eq=False, kw_only=True)
class Transport(PerSample):
    """The ball, over rows that may each be split into parts which move differently."""

    @property
    def order(self) -> float:
        return norm_ops.exponent(self.norm) or np.inf

    @property
    def description(self) -> tuple[str, Formula]:
        if self.order == 1:
            templates = "E|v| ≤ <h>", r"\mathbb{E}\lvert v\rvert\le <h>"
        else:
            templates = "√(E v²) ≤ <h>", r"\sqrt{\mathbb{E}\,v^2}\le <h>"
        text = "The set moves each part of a sample's residual, within a budget for the mean."
        return text, formula(*templates, h=self.sample_formula)


@dataclass(frozen=True, eq=False, kw_only=True)
class Response(Effect):
    """The size is `radius`, whatever the coefficients."""

    radius: float

    def is_nothing(self, layout: Layout | None) -> bool:
        return self.radius == 0

    def size(self, coef: Array) -> float:
        return self.radius

    def size_form(self, coef: cp.Expression, one: cp.Expression | float) -> Form:
        return cp.Constant(self.radius) * one, []

    def priced(self, price: Array | float) -> tuple[Norm, float]:
        return L1(0), self.radius * float(np.sum(price))

    def piece(self, coef: Array, direction: Array, rows: Array) -> Piece:
        return Piece(np.zeros((len(rows), 0)), np.zeros((0, len(coef))), self.radius * direction)

    def times(self, factor: float) -> Self:
        return replace(self, radius=factor * self.radius)

    def _formula(self) -> Formula:
        return formula("<r>", r=self.radius)


@dataclass(frozen=True, eq=False, kw_only=True)
class Relative(Effect):
    """A box whose size in row i is Σⱼ fractionsⱼ·|Xᵢⱼ|·|coefⱼ|. `readings` is |X|."""

    fractions: PerFeature
    readings: Matrix = None

    @property
    def differs_by_row(self) -> bool:
        return True

    def size(self, coef: Array) -> Array:
        return self.readings @ (self.fractions * np.abs(coef))

    def size_form(self, coef: cp.Expression, one: cp.Expression | float) -> Form:
        largest = dense(self.readings.max(axis=0)).ravel()  # Keeps the two factors well scaled.
        shares = self.readings @ sp.diags_array(1 / np.where(largest > 0, largest, 1))
        return shares @ cp.abs(cp.multiply(self.fractions * largest, coef)), []

    def priced(self, price: Array | float) -> tuple[Norm, float]:
        return L1(self.fractions * (price @ self.readings)), 0.0

    def piece(self, coef: Array, direction: Array, rows: Array) -> Piece:
        # `rows` holds every row, in order, so it only needs applying if it holds some twice.
        readings = self.readings if len(rows) == self.readings.shape[0] else self.readings[rows]
        return Piece.of_features(-direction, self.fractions * np.sign(coef), readings)

    def times(self, factor: float) -> Self:
        return replace(self, fractions=times(factor, self.fractions))

    def _formula(self) -> Formula:
        latex = r"\lvert X\rvert\,(<b>\circ\lvert <x>\rvert)"
        return formula("|X|(<b>∘|<x>|)", latex, b=symbol("b", self.fractions), x=COEF)


def sample_factor(norm: Norm, n_samples: float | None) -> float:
    """n^(1/q): the ratio of the ℓq norm of n readings to their size per sample."""
    if (exponent := norm_ops.exponent(norm_ops.split(norm)[1])) == np.inf:
        return 1.0
    if n_samples is None or exponent is None:
        raise SpecificationError(
            "reach: this set is sized per sample, so its reach grows with the number of rows. "
            "Give n_samples."
        )
    return float(n_samples ** (1 / exponent))


def root_of_n(norm: Norm) -> Formula | float:
    """`sample_factor` as a formula."""
    return power_of_n(1 / (norm_ops.exponent(norm_ops.split(norm)[1]) or np.inf))


def power_of_n(power: float) -> Formula | float:
    named: dict[float, Formula | float] = {0: 1.0, 0.5: formula("√n", r"\sqrt{n}"), 1: formula("n")}
    return named.get(power) or formula("n^<p>", "n^{<p>}", p=power)
