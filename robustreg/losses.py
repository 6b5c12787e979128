"""Losses: how residuals are scored. Any norm is a loss too."""

from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from robustreg._base.arguments import instance, numbers, probability
from robustreg._base.axis import Axis
from robustreg._base.data import Layout, read_weights
from robustreg._base.declaration import Declaration
from robustreg._base.formula import Formula, formula
from robustreg._base.types import Array, Form
from robustreg.errors import SpecificationError
from robustreg.norms import Norm
from robustreg.norms._algebra import weighted

__all__ = ["Quantile", "SquaredError"]


class _Loss(Declaration):
    """A convex function of the residuals. In private methods, `weights` is None or positive."""

    _degree: ClassVar[int] = 1
    """Multiplying the residuals by c multiplies the loss by c to this power."""

    def __call__(self, residuals: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The loss of the given residuals."""
        values = numbers(residuals, f"{type(self).__name__}: residuals")
        weights = read_weights(sample_weight, Axis(len(values), None, "residuals", "row"))
        return self._value(values, weights)

    def _bind(self, layout: Layout) -> "_Loss":
        return self

    def _value(self, r: Array, weights: Array | None) -> float:
        raise NotImplementedError

    def _subgradient(self, r: Array, weights: Array | None) -> Array:
        raise NotImplementedError

    def _form(self, r: cp.Expression, weights: Array | None) -> Form:
        raise NotImplementedError

    def _formula(self, r: Formula) -> Formula:
        raise NotImplementedError

    def _statement(self) -> Formula:
        return self._formula(formula("r"))

    def _slopes(self, layout: Layout) -> tuple[Array, Array] | None:
        """If the loss is Σ max(lowᵢ·rᵢ, highᵢ·rᵢ), the two slopes of each row."""
        return None

    def _center(self, y: Array, weights: Array | None) -> float:
        """A constant that fits `y` well: the best, for squared and piecewise-linear losses."""
        return float(y[0] + np.average(y - y[0], weights=weights))  # Exact for a constant y.


class Quantile(_Loss):
    """The mean pinball loss, Σ ρ(rᵢ)/n with ρ(r) = max(τr, (τ − 1)r), as in scikit-learn.

    Parameters
    ----------
    tau
        The quantile to fit, strictly between 0 and 1. The median is 0.5.

    Examples
    --------
    >>> Quantile(0.75)([4, -4])
    2.0
    """

    def __init__(self, tau: float) -> None:
        self.tau = probability(tau, "Quantile: tau")

    def _value(self, r: Array, weights: Array | None) -> float:
        return float(np.average(np.maximum(self.tau * r, (self.tau - 1) * r), weights=weights))

    def _subgradient(self, r: Array, weights: Array | None) -> Array:
        return (self.tau - (r < 0)) * _shares(len(r), weights)

    def _form(self, r: cp.Expression, weights: Array | None) -> Form:
        # With cp.maximum instead, HiGHS reports feasible problems as infeasible.
        return _shares(r.size, weights) @ (cp.abs(r) / 2 + (self.tau - 0.5) * r), []

    def _slopes(self, layout: Layout) -> tuple[Array, Array]:
        shares = _shares(layout.n_rows, layout.weights)
        return (self.tau - 1) * shares, self.tau * shares

    def _center(self, y: Array, weights: Array | None) -> float:
        return _quantile(y, self.tau, weights)

    def _formula(self, r: Formula) -> Formula:
        latex = r"\operatorname{mean}\rho_{<tau>}(<r>)"
        return formula("mean ρ_<tau>(<r>)", latex, tau=self.tau, r=r)


class SquaredError(_Loss):
    """Half the mean squared error, ‖r‖₂²/2n, as in scikit-learn's Lasso.

    Examples
    --------
    >>> SquaredError()([3, 1])
    2.5
    """

    _degree = 2

    def _value(self, r: Array, weights: Array | None) -> float:
        return float(np.average(r**2, weights=weights) / 2)

    def _subgradient(self, r: Array, weights: Array | None) -> Array:
        return r * _shares(len(r), weights)

    def _form(self, r: cp.Expression, weights: Array | None) -> Form:
        return cp.sum_squares(cp.multiply(np.sqrt(_shares(r.size, weights) / 2), r)), []

    def _formula(self, r: Formula) -> Formula:
        return formula("‖<r>‖₂²/2n", r"\frac{1}{2n}\lVert <r>\rVert_2^2", r=r)


class _NormLoss(_Loss):
    """`factor` times a norm of the residuals."""

    def __init__(self, factor: float, norm: Norm) -> None:
        self.factor = factor
        self.norm = norm

    def __repr__(self) -> str:
        return repr(self.norm._times(self.factor))

    def _bind(self, layout: Layout) -> _Loss:
        if layout.is_weighted and self.norm._exponent in (None, np.inf):
            raise SpecificationError(
                f"sample_weight cannot be used with the loss {self!r}. Use Quantile, SquaredError "
                "or an ℓp norm with finite p, or repeat the rows."
            )
        return _NormLoss(self.factor, layout.bind_to_rows(self.norm, "loss"))

    def _value(self, r: Array, weights: Array | None) -> float:
        return self.factor * weighted(self.norm, weights)._value(r)

    def _subgradient(self, r: Array, weights: Array | None) -> Array:
        return self.factor * weighted(self.norm, weights)._subgradient(r)

    def _form(self, r: cp.Expression, weights: Array | None) -> Form:
        expression, constraints = weighted(self.norm, weights)._form(r)
        return self.factor * expression, constraints

    def _slopes(self, layout: Layout) -> tuple[Array, Array] | None:
        if (weights := self.norm._l1_weights(layout.n_rows)) is None:
            return None
        high = self.factor * weights * layout.counts
        return -high, high

    def _center(self, y: Array, weights: Array | None) -> float:
        return (
            _quantile(y, 0.5, weights) if self.norm._exponent == 1 else super()._center(y, weights)
        )

    def _formula(self, r: Formula) -> Formula:
        return self.norm._formula(r).times(self.factor)


def _as_loss(loss: Any) -> _Loss:
    """A user's `loss` argument as a loss, with any scalar factor taken off a norm."""
    instance(loss, (Norm, _Loss), "loss", "a norm such as L2(), Quantile(tau) or SquaredError()")
    return loss if isinstance(loss, _Loss) else _NormLoss(*loss._split())


def _shares(n_rows: int, weights: Array | None) -> Array:
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()


def _quantile(y: Array, tau: float, weights: Array | None) -> float:
    if weights is not None:
        return float(np.quantile(y, tau, method="inverted_cdf", weights=weights))
    at = int(np.ceil(tau * len(y))) - 1
    return float(np.partition(y, at)[at])
