"""Zeros in Dx, for a point that an interior-point method found under a penalty S(Dx)."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from robustreg._data.design import ROUNDING
from robustreg._support.matrices import stacked
from robustreg._support.types import Array
from robustreg.norms._algebra import Sum
from robustreg.norms._linear import RowSpace, selection
from robustreg.norms._norm import Norm

_REFINEMENTS = 3


def fused(norm: Norm, x: Array, radius: Array, is_held: Array) -> Array | None:
    """`x`, moved so that the entries of Dx that are all but zero are zero. None if there are none.

    An entry counts if changing each feature by its `radius` could make it zero. A first difference
    becomes exact, and any other entry zero up to rounding. The features marked in `is_held` stay
    where they are, unless they contradict each other.
    """
    terms = norm.terms if isinstance(norm, Sum) else [norm]
    compositions = filter(None, (term._composition(len(x)) for term in terms))
    matrices = [D.matrix for outer, D in compositions if outer._split()[1]._exponent != 2]
    if not matrices:
        return None
    D = sp.csr_array(stacked(matrices))
    D = D[np.flatnonzero(np.abs(D @ x) < abs(D) @ radius)]
    if not D.shape[0]:
        return None
    is_pair = (D != 0).sum(axis=1) <= 2
    if not is_pair.all():
        x = _projected(x, D, np.where(is_held, 0, radius))
    return _copied(x, D[np.flatnonzero(is_pair)], is_held) if is_pair.any() else x


def _projected(x: Array, D: sp.csr_array, units: Array) -> Array:
    """The nearest point, in these units, with Dx = 0. The rows of D may be dependent.

    It solves the augmented system of least squares, regularized, with iterative refinement.
    """
    A = D @ sp.diags_array(units)
    lengths = np.sqrt((A * A).sum(axis=1))
    scales = 1 / np.where(lengths > 0, lengths, np.inf)
    A, size = sp.diags_array(scales) @ A, len(x)
    system = [[sp.eye_array(size), A.T], [A, -ROUNDING * sp.eye_array(len(scales))]]
    factors = splu(sp.block_array(system, format="csc"))
    for _ in range(_REFINEMENTS):
        x = x - units * factors.solve(np.r_[np.zeros(size), scales * (D @ x)])[:size]
    return x


def _copied(x: Array, pairs: sp.csr_array, is_held: Array) -> Array:
    """`x`, with values copied along a spanning forest of the pairs, from held features first."""
    rows = RowSpace(stacked([pairs, selection(np.flatnonzero(is_held), len(x))]))
    return rows.completed(x, np.r_[np.zeros(pairs.shape[0]), x[is_held]][rows.rows])
