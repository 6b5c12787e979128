"""‖δⱼ‖ ≤ zⱼ for some z ≥ 0 with Tz ≤ s."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from robustreg._data.axis import Axis
from robustreg._data.tables import check_aligned, index_of
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import labelled_matrix, matrix_values, numbers
from robustreg._support.types import Array
from robustreg.norms import L2, Norm
from robustreg.sets._columns import ColumnSet
from robustreg.sets._packing_support import PackingSupport
from robustreg.sets._size_support import SizeSupport


class Polytope(ColumnSet):
    """Linear limits on the columns' sizes: ‖δⱼ‖ ≤ zⱼ for some z ≥ 0 with Tz ≤ s.

    The reach is the least sᵀλ over λ ≥ 0 with Tᵀλ ≥ |coef|. A feature whose size is unlimited
    gets a coefficient of zero.

    Parameters
    ----------
    T : array-like or data frame of shape (n_limits, n_features)
        A row for each limit and a column for each feature. A data frame is matched by name.
    s : array-like of shape (n_limits,)
        The right-hand side of each limit.
    norm : Norm, default L2()
        What measures a column of the disturbance.
    per_sample : bool, default False
        Whether sizes are for one reading and not totals, as for `FeatureWise`.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Corollary 2.

    Examples
    --------
    >>> round(Polytope([[1, 1], [1, 0]], [3, 1]).reach()([5, -2]), 9)
    9.0
    """

    _source = "Xu, Caramanis and Mannor, Corollary 2"

    def __init__(
        self, T: ArrayLike, s: ArrayLike, norm: Norm = L2(), *, per_sample: bool = False
    ) -> None:
        self.T = labelled_matrix(T, "Polytope: T")
        self.s = numbers([s] if np.isscalar(s) else s, "Polytope: s")
        Axis(len(matrix_values(self.T)), None, "T", "row").expect(len(self.s), "Polytope: s")
        check_aligned(index_of(s), "s", index_of(T), "T")
        self._measure_by(norm, per_sample)

    def _resolve(self, features: Axis) -> Self:
        return self._with(T=features.arrange(self.T, "Polytope: T"))

    def _allowed(self, z: cp.Expression) -> list[cp.Constraint]:
        above = cp.Variable(z.size)
        return [z <= above, self.T @ above <= self.s]

    def _limits(self) -> tuple[Array, Array]:
        return matrix_values(self.T), self.s

    @cached_property
    def _reach(self) -> Norm:
        is_packing = all((part >= 0).all() for part in self._limits())
        return PackingSupport(self) if is_packing else SizeSupport(self)

    def _condition(self, size: Formula) -> Formula:
        latex = r"<size>\le z_j,\ <T>z\le <s>"
        return formula("<size> ≤ zⱼ, <T>z ≤ <s>", latex, size=size, **self._symbols())

    def _reach_formula(self, x: Formula) -> Formula:
        text = "min{<s>ᵀλ : <T>ᵀλ ≥ |<x>|, λ ≥ 0}"
        latex = r"\min\{{<s>}^\top\lambda : {<T>}^\top\lambda\ge\lvert <x>\rvert,\ \lambda\ge 0\}"
        return formula(text, latex, x=x, **self._symbols())

    def _symbols(self) -> dict[str, Formula]:
        return {"T": symbol("T", self.T), "s": symbol("s", self.s)}
