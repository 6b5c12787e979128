"""Exact zeros in Dx, for a point that an interior-point method found under a penalty S(Dx)."""

import numpy as np

from robustreg._support.matrices import stacked
from robustreg._support.types import Array
from robustreg.norms._algebra import Sum
from robustreg.norms._linear import RowSpace, selection
from robustreg.norms._norm import Norm


def fused(norm: Norm, x: Array, radius: Array, is_held: Array) -> Array | None:
    """`x`, moved so that the entries of Dx that are all but zero are zero. None if there are none.

    An entry counts if changing each feature by its `radius` could make it zero. It becomes exact
    if D holds differences, and zero up to rounding otherwise. The features marked in `is_held`
    move by no more than rounding, unless they contradict each other.
    """
    terms = norm.terms if isinstance(norm, Sum) else [norm]
    compositions = filter(None, (term._composition(len(x)) for term in terms))
    matrices = [D.matrix for outer, D in compositions if outer._split()[1]._exponent != 2]
    blocks = [D[np.flatnonzero(np.abs(D @ x) < abs(D) @ radius)] for D in matrices]
    if not (n_zeros := sum(block.shape[0] for block in blocks)):
        return None
    rows = RowSpace(stacked([*blocks, selection(np.flatnonzero(is_held), len(x))]))
    return rows.completed(x, np.r_[np.zeros(n_zeros), x[is_held]][rows.rows])
