"""The base of all losses, and a loss that is bound to the rows of some data."""

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from robustreg._base.declaration import Declaration
from robustreg._data.axis import Axis
from robustreg._data.data import Layout, make_layout, read_weights
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import numbers
from robustreg._support.types import Array, Form
from robustreg.errors import NoExactCounterpartError
from robustreg.norms import Norm
from robustreg.sets import UncertaintySet
from robustreg.sets.effects import Effect

if TYPE_CHECKING:
    from robustreg.losses.rules import Rule


class Loss(Declaration):
    """A convex function that scores predictions."""

    margin: bool = False

    def __call__(self, residuals: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The loss of the given residuals."""
        values = numbers(residuals, f"{type(self).__name__}: residuals")
        rows = Axis(len(values), None, "residuals", "row")
        layout = make_layout(Axis(0), rows, None, read_weights(sample_weight, rows))
        return self._bind(layout).value(layout.keep(values))

    def _bind(self, layout: Layout | None) -> "BoundLoss":
        raise NotImplementedError

    def _statement(self) -> Formula:
        return self._bind(None).formula(formula("r"))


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
    """

    degree: ClassVar[int] = 1
    exponent: float | None = None
    quantile: float | None = None

    def __init__(self, declared: Any, layout: Layout | None) -> None:
        self.declared, self._layout = declared, layout

    @property
    def margin(self) -> bool:
        """Whether y holds labels. They are then ±1, as `layout.signs`, and y·z is 1 − y·r."""
        return isinstance(self.declared, Loss) and self.declared.margin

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

    def value(self, r: Array) -> float:
        raise NotImplementedError

    def subgradient(self, r: Array) -> Array:
        raise NotImplementedError

    def form(self, r: cp.Expression) -> Form:
        raise NotImplementedError

    def formula(self, r: Formula) -> Formula:
        raise NotImplementedError

    def rule(self, effects: Sequence[Effect]) -> "Rule":
        """The rule that gives the worst value of the loss over a sum of balls."""
        raise NotImplementedError

    @property
    def slopes(self) -> tuple[Array, Array] | None:
        """If the loss is Σ max(lowᵢ·rᵢ, highᵢ·rᵢ), the two slopes of each row."""
        return None

    @property
    def factor(self) -> float:
        """With an `exponent` p, the c for which the loss is c·‖r‖ₚ to the power `degree`."""
        raise NotImplementedError

    @property
    def is_smooth(self) -> bool:
        """Whether the loss is known to have a gradient wherever some residual is not zero."""
        return self.exponent is not None and 1 < self.exponent < np.inf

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
        """The least and the largest slope of each row, if the loss is known to have any."""
        return self.slopes

    def equivalent_set(self, penalty: Norm, fit_intercept: bool) -> UncertaintySet:
        """The set that has the effect of an absolute `penalty`."""
        raise NoExactCounterpartError(
            f"as_robust: under {self!r}, no set is known to act as a penalty. Keep the penalty."
        )
