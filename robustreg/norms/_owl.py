"""R(x) = Σ wᵢ|x|₍ᵢ₎, with |x| sorted from largest to smallest."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import number, numbers, probability, whole_number
from robustreg._support.limits import Limit
from robustreg._support.text import brief
from robustreg._support.types import Array, Form
from robustreg.errors import SpecificationError
from robustreg.norms._jacobian import Factor
from robustreg.norms._norm import AbsoluteNorm, Norm

CONIC_ROWS = Limit(
    100_000,
    "constraints (features × distinct weights)",
    "Use the native solver, which only sorts, or fewer distinct weights",
)


class OWL(AbsoluteNorm):
    """The ordered weighted ℓ1 norm, Σ wᵢ|x|₍ᵢ₎, where |x|₍₁₎ ≥ |x|₍₂₎ ≥ ….

    It favours sparsity, and gives correlated features coefficients of equal size.

    Parameters
    ----------
    weights : array_like of shape (n_features,)
        One for each feature, largest first. They belong to ranks, not to features.

    References
    ----------
    Zeng and Figueiredo (2014). The ordered weighted ℓ1 norm: atomic formulation, projections, and
    algorithms. arXiv:1409.4271.

    Examples
    --------
    >>> OWL([3, 2, 1])([1, -5, 2])
    20.0
    """

    _has_jacobian = True

    def __init__(self, weights: ArrayLike) -> None:
        self.weights = numbers(weights, "OWL: weights", at_least=0)
        if (np.diff(self.weights) > 0).any() or self.weights[0] == 0:
            raise SpecificationError(
                f"OWL: weights is {brief(self.weights)}. Give weights that do not increase, "
                "with a positive one first."
            )

    @classmethod
    def slope(cls, n_features: int, fdr: float = 0.1) -> OWL:
        """The weights of SLOPE, Φ⁻¹(1 − fdr·i/2m), for a false discovery rate `fdr`.

        Parameters
        ----------
        n_features : int
            m, the number of features.
        fdr : float, default 0.1
            Between 0 and 1.

        Returns
        -------
        OWL

        References
        ----------
        Bogdan, van den Berg, Sabatti, Su and Candès (2015). SLOPE: adaptive variable selection via
        convex optimization. Annals of Applied Statistics 9(3).
        """
        size = whole_number(n_features, "OWL.slope: n_features")
        return cls(-ndtri(probability(fdr, "OWL.slope: fdr") * np.arange(1, size + 1) / (2 * size)))

    @classmethod
    def oscar(cls, n_features: int, slope: float) -> OWL:
        """The weights of OSCAR, 1 + slope·(m − i), which fall in equal steps to 1.

        Parameters
        ----------
        n_features : int
            m, the number of features.
        slope : float
            The step from one weight to the next. At least 0.

        Returns
        -------
        OWL

        References
        ----------
        Bondell and Reich (2008). Simultaneous regression shrinkage, variable selection, and
        supervised clustering of predictors with OSCAR. Biometrics 64(1).
        """
        size = whole_number(n_features, "OWL.oscar: n_features")
        return cls(1 + number(slope, "OWL.oscar: slope", at_least=0) * np.arange(size)[::-1])

    def _bind(self, axis: Axis) -> Norm:
        axis.expect(len(self.weights), "OWL: weights")
        return self

    def _form(self, x: cp.Expression) -> Form:
        CONIC_ROWS.check(x.size * len(np.unique(self.weights)), "OWL in CVXPY")
        return cp.dotsort(cp.abs(self.weights[0] * x), self.weights / self.weights[0]), []

    def _value(self, x: Array) -> float:
        return float(np.sort(np.abs(x))[::-1] @ self.weights)

    def _subgradient(self, x: Array) -> Array:
        weights = np.empty(len(x))
        weights[np.argsort(-np.abs(x))] = self.weights
        return weights * np.sign(x)

    def _atom(self, g: Array) -> Array:
        order, budgets = np.argsort(-np.abs(g)), self.weights.cumsum()
        last = np.argmax(np.abs(g)[order].cumsum() / budgets)
        atom = np.zeros(len(g))
        atom[order[: last + 1]] = 1 / budgets[last]
        return atom * np.sign(g)

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        return not of_atoms

    def _extreme_subgradient_length(self, size: int, p: float) -> float:
        return float(np.linalg.norm(self.weights, p))

    def _pooled(self, v: Array, step: float) -> tuple[Array, Array, Array]:
        """The prox, its nonzero entries from the largest down, and where each run of ties starts.

        An entry below the least threshold ends at zero and raises no other, so it is not sorted.
        """
        magnitudes, x = np.abs(v), np.zeros(len(v))
        order = (magnitudes > step * self.weights[-1]).nonzero()[0]
        if not order.size:
            return x, order, np.zeros(1, int)
        order = order[(-magnitudes[order]).argsort()]
        excess = magnitudes[order] - step * self.weights[: len(order)]
        pooled = isotonic_regression(excess, increasing=False)
        used = order[: np.count_nonzero(pooled.x > 0)]
        x[used] = np.copysign(pooled.x[: len(used)], v[used])
        return x, used, pooled.blocks

    def _prox(self, v: Array, step: float) -> Array:
        return self._pooled(v, step)[0]

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        x, used, starts = self._pooled(v, step)
        starts = starts[starts <= len(used)]
        sizes = starts[1:] - starts[:-1]
        blocks = np.arange(len(sizes)).repeat(sizes)
        return x, Factor(used, blocks, np.sign(v[used]) / np.sqrt(sizes[blocks]), len(sizes))

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return OWL(self.weights[: len(chosen)])

    def _formula(self, x: Formula) -> Formula:
        latex = r"\sum_i <w>_i\lvert <x>\rvert_{(i)}"
        return formula("Σ <w>ᵢ|<x>|₍ᵢ₎", latex, w=symbol("w", self.weights), x=x)
