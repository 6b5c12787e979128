"""R(Dx), for a matrix D."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import labelled_matrix, matrix_values, number
from robustreg._support.text import show
from robustreg.errors import SpecificationError
from robustreg.norms._algebra.image import LinearImage, composed
from robustreg.norms._linear import LinearMap
from robustreg.norms._norm import Norm

_LABEL = "of: matrix"


class Composed(LinearImage):
    """What `Norm.of` returns."""

    def __init__(self, norm: Norm, matrix: Any) -> None:
        self.norm = norm
        if isinstance(matrix, LinearMap):  # It has been checked, and may have been factorized.
            self.matrix, vars(self)["_map"] = matrix.matrix, matrix
        else:
            self.matrix = (
                _read_sparse(matrix) if sp.issparse(matrix) else labelled_matrix(matrix, _LABEL)
            )

    def __repr__(self) -> str:
        return f"{self.norm._operand()}.of({self._shown})"

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("of", self.matrix), (self.norm,)

    @property
    def _shown(self) -> str:
        n_rows, n_columns = self._map.shape
        if sp.issparse(self.matrix) or n_rows * n_columns > 100:
            return f"<{n_rows}×{n_columns} matrix>"
        return show(self.matrix)

    def _key(self) -> Hashable:
        return Composed, self.norm, self.matrix if isinstance(self.matrix, Mapping) else self._map

    @property
    def _outer(self) -> Norm:
        return self.norm

    @cached_property
    def _map(self) -> LinearMap:
        return LinearMap(matrix_values(self.matrix))

    def _bind(self, axis: Axis) -> Norm:
        outer = self.norm._bound(Axis(self._map.shape[0], None, "the matrix given to .of()", "row"))
        matrix = axis.arrange(self.matrix, _LABEL)
        return composed(outer, self._map if matrix is self.matrix else matrix)

    def _formula(self, x: Formula) -> Formula:
        D = symbol("D", _Described(self._shown, self._map))
        return self.norm._formula(formula("<D>·<x>", "<D><x>", D=D, x=x.grouped()))


@dataclass(frozen=True)
class _Described:
    """A matrix for a formula's legend: a short description, and what tells it from others."""

    description: str
    key: Hashable

    def __repr__(self) -> str:
        return self.description


def _read_sparse(matrix: Any) -> sp.csr_array:
    """A read-only copy."""
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise SpecificationError(
            f"{_LABEL} is a sparse array of shape {matrix.shape} and type {matrix.dtype}. Give a "
            "matrix of real numbers with a column for each feature."
        )
    copy = sp.csr_array(matrix, dtype=float, copy=True)
    copy.sum_duplicates()
    for entry in copy.data[~np.isfinite(copy.data)]:
        number(entry, f"An entry of {_LABEL}")
    for part in (copy.data, copy.indices, copy.indptr):
        part.flags.writeable = False
    return copy
