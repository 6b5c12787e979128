"""R(Dx), for a matrix D."""

from operator import methodcaller
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import labelled_matrix
from robustreg._support.text import show
from robustreg._support.types import Array, Form
from robustreg.norms._norm import KnownNorm, Norm


class Composed(KnownNorm):
    """A norm of the image of x under a matrix. What the matrix maps to zero is free."""

    def __init__(self, norm: Norm, matrix: Any) -> None:
        self.norm = norm
        self.matrix = labelled_matrix(matrix, "of: matrix")

    def __repr__(self) -> str:
        return f"{self.norm._operand()}.of({show(self.matrix)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("of", self.matrix), (self.norm,)

    def _bind(self, axis: Axis) -> Norm:
        matrix = axis.arrange(self.matrix, "of: matrix")
        return Composed(self.norm._bind(Axis(len(matrix), None, "the matrix", "row")), matrix)

    def _form(self, x: cp.Expression) -> Form:
        return self.norm._form(self.matrix @ x)

    def _value(self, x: Array) -> float:
        return self.norm._value(self.matrix @ x)

    def _subgradient(self, x: Array) -> Array:
        return self.norm._subgradient(self.matrix @ x) @ self.matrix

    def _atom(self, g: Array) -> Array:
        if self.norm._exponent != 2:
            return super()._atom(g)
        return np.linalg.lstsq(self.matrix, self.norm._atom(np.linalg.lstsq(self.matrix.T, g)[0]))[
            0
        ]

    def _free(self, size: int) -> Array:
        return ~self.matrix[~self.norm._free(len(self.matrix))].any(axis=0)

    def _flat(self, size: int) -> Array:
        rows = self.matrix[~self.norm._free(len(self.matrix))]
        used = ~self._free(size)
        return np.eye(size)[:, used] @ null_space(rows[:, used])

    def _formula(self, x: Formula) -> Formula:
        image = formula("<D>·<x>", "<D><x>", D=symbol("D", self.matrix), x=x.grouped())
        return self.norm._formula(image)
