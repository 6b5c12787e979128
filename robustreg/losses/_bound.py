"""A loss that is bound to the rows of some data."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula
from robustreg._support.types import EPSILON, Array, Form
from robustreg.errors import NoExactCounterpartError
from robustreg.losses._pivots import Pivot
from robustreg.norms import Norm
from robustreg.sets import UncertaintySet
from robustreg.sets.effects import Effect

if TYPE_CHECKING:
    from robustreg.losses.rules import Rule

_ROUNDING = 64 * EPSILON
"""A dual entry may pass a bound of zero by this share of the largest entry."""


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Those of each row's own term ρ(rᵢ), without its weight, up to a common factor.

    Attributes
    ----------
    slope, curvature
        ρ′ and ρ″.
    scale
        If a scale s is fitted too, r/s and the derivative of ρ in s.
    is_likelihood
        Whether ρ is a negative log-likelihood with no free scale.
    """

    slope: Array
    curvature: Array
    scale: tuple[Array, Array] | None = None
    is_likelihood: bool = False


class BoundLoss:
    """A loss on the rows of a layout, as a function of the residuals r = y − prediction.

    This is all that the rest of the package knows of a loss. Every default means "not known", and
    leads to the slow and general way. Without a layout, only `formula` and `rule` can be used.

    Attributes
    ----------
    declared
        What the user wrote: a `Loss`, or a norm.
    degree
        Multiplying the residuals by c multiplies the loss by c to this power.
    exponent
        p, if the loss is a multiple of a power of the ℓp norm.
    quantile
        τ, if the loss is the mean pinball loss.
    has_prox, has_hessian
        Whether `prox` and `hessian` can be used.
    is_piecewise_linear
        Whether this is a `RowLoss` that has `lines`.
    is_separable
        Whether this is a `RowLoss`: a mean over the rows of a function of one residual.
    """

    degree: float = 1
    exponent: float | None = None
    quantile: float | None = None
    has_prox: bool = False
    has_hessian: bool = False
    is_piecewise_linear: bool = False
    is_separable: bool = False

    def __init__(self, declared: Any, layout: Layout | None) -> None:
        self.declared, self._layout = declared, layout

    @property
    def margin(self) -> bool:
        """Whether y holds labels. They are then ±1, as `layout.signs`, and y·z is 1 − y·r."""
        return bool(getattr(self.declared, "margin", False))

    def __repr__(self) -> str:
        return repr(self.declared)

    @property
    def has_data(self) -> bool:
        return self._layout is not None

    @property
    def layout(self) -> Layout:
        assert self._layout is not None
        return self._layout

    def on(self, layout: Layout) -> Self:
        """The same loss on other rows of the same data, or on the same rows with other weights."""
        other = copy(self)
        other._layout = layout
        return other

    @property
    def slope_signs(self) -> Array:
        """±1 for each row that has a term of its own whose slope has only that sign, and else 0."""
        return np.zeros(self.layout.n_rows)

    def part(self, rows: Array) -> tuple["BoundLoss", float]:
        """With any `slope_signs`: a loss on some rows, and the factor that gives their terms."""
        raise NotImplementedError

    def value(self, r: Array) -> float:
        raise NotImplementedError

    def subgradient(self, r: Array) -> Array:
        raise NotImplementedError

    def form(self, r: cp.Expression) -> Form:
        raise NotImplementedError

    def formula(self, r: Formula) -> Formula:
        """The loss as mathematics. Under a margin loss, the letter r stands for the margins y·z."""
        raise NotImplementedError

    def conjugate(self, u: Array) -> float:
        """The largest uᵀr − loss(r), or a tight upper bound on it. `shrinkage(u)` must be 1."""
        raise NotImplementedError

    def shrinkage(self, u: Array) -> float:
        """The largest α ≤ 1 for which the conjugate is finite at α·u."""
        if (bounds := self.dual_bounds) is None:
            return 1.0
        ends, sizes = np.abs(np.where(u > 0, bounds[1], bounds[0])), np.abs(u)
        beyond = sizes > np.where(ends > 0, ends, _ROUNDING * sizes.max())
        return float(np.min(ends[beyond] / sizes[beyond], initial=1.0))

    def prox(self, v: Array, step: float) -> tuple[Array, Array, Array | None]:
        """The r that minimizes step·loss(r) + ‖r − v‖²/2, with d and w for its Jacobian.

        The Jacobian is diag(d) + w·wᵀ, or diag(d) if w is None.
        """
        raise NotImplementedError

    def hessian(self, r: Array) -> tuple[Array, Array | None]:
        """d and w for the Hessian diag(d) − w·wᵀ. Where the curvature jumps, it is one side's."""
        raise NotImplementedError

    def derivatives(self, r: Array) -> Derivatives | None:
        """What standard errors need, if the fit minimizes a smooth term for each row."""
        return Derivatives(r, np.ones_like(r)) if self.exponent == 2 else None

    def rule(self, effects: Sequence[Effect]) -> "Rule":
        """The rule that gives the worst value of the loss over a sum of balls."""
        raise NotImplementedError

    @property
    def slopes(self) -> tuple[Array, Array] | None:
        """If the loss is Σ max(lowᵢ·rᵢ, highᵢ·rᵢ), the two slopes of each row."""
        return None

    @property
    def pieces(self) -> list[tuple[float, Array, Array]] | None:
        """Each (c, low, high), if the loss is a sum of Σ max(lowᵢ·(rᵢ − c), highᵢ·(rᵢ − c))."""
        return None if (slopes := self.slopes) is None else [(0.0, *slopes)]

    @property
    def factor(self) -> float:
        """With an `exponent` p, the c for which the loss is c·‖r‖ₚ to the power `degree`."""
        raise NotImplementedError

    @property
    def is_smooth(self) -> bool:
        """Whether the loss is known to have a gradient wherever some residual is not zero."""
        return self.exponent is not None and 1 < self.exponent < np.inf

    @property
    def is_lipschitz(self) -> bool:
        """Whether the loss is a mean whose `dual_bounds` are finite, and reached far out."""
        return False

    @property
    def falls_for_ever(self) -> bool:
        """Whether this is a margin loss that tends to zero without reaching it."""
        return False

    def has_gradient(self, r: Array) -> bool:
        """Whether the loss is known to have only one subgradient at r."""
        return self.is_smooth and bool(r.any())

    @property
    def knows_best_constant(self) -> bool:
        """Whether `center` is the minimizer, and not just near it."""
        return False

    def center(self, y: Array) -> float:
        """A constant that fits `y` well."""
        weights = self.layout.weights
        return float(y[0] + np.average(y - y[0], weights=weights))  # Exact for a constant y.

    def residual_size(self, value: float) -> float:
        """The size of residuals, of alternating sign, that have about the given loss."""
        return float(value / self.value(np.resize([1.0, -1.0], self.layout.n_rows))) ** (
            1 / self.degree
        )

    def in_units(self, size: float) -> "BoundLoss":
        """The loss r ↦ loss(size·r)/size**degree. Only one that is not homogeneous changes."""
        return self

    @property
    def dual_bounds(self) -> tuple[Array, Array] | None:
        """The least and the largest slope of each row, if any is finite. They enclose zero."""
        return self.slopes

    @property
    def dual_ellipsoid(self) -> Array | None:
        """d, if the loss is the largest uᵀr over the u within `dual_bounds` with Σ uᵢ²/dᵢ ≤ 1."""
        return None

    @property
    def pivot(self) -> Pivot | None:
        """How to draw the gradient at the truth, if its law does not depend on the noise's size."""
        return None

    @property
    def euclidean_factor(self) -> float | None:
        """c, if the loss is c·‖r‖₂."""
        return None

    def equivalent_set(self, penalty: Norm, fit_intercept: bool) -> UncertaintySet:
        """The set that has the effect of an absolute `penalty`."""
        raise NoExactCounterpartError(
            f"as_robust: under {self!r}, no set is known to act as a penalty. Keep the penalty."
        )
