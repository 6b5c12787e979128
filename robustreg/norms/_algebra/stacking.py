"""Σ Sᵢ(Dᵢx) as norms of the parts of one vector Dx, where D stacks the Dᵢ."""

from collections.abc import Iterable

import numpy as np

from robustreg._data.axis import Positions
from robustreg._support.matrices import stacked
from robustreg._support.types import Matrix
from robustreg.norms._algebra.image import LinearImage
from robustreg.norms._group import GroupL2
from robustreg.norms._linear import selection
from robustreg.norms._norm import Norm


def stack(terms: Iterable[Norm], size: int) -> tuple[list[Norm], Matrix] | None:
    """Norms of Dx that sum to the `terms` of x, and D. The ℓ2 terms become one group norm."""
    parts = [_as_composition(term, size) for term in terms]
    blocks = [part for part in parts if part is not None and part[1].shape[0]]
    if None in parts or not blocks:
        return None
    ends = np.cumsum([0, *(matrix.shape[0] for _, matrix in blocks)]).tolist()
    placed = [(outer, Positions(range(*ends[at : at + 2]))) for at, (outer, _) in enumerate(blocks)]
    balls = {rows: outer._split()[0] for outer, rows in placed if outer._split()[1]._exponent == 2}
    outers = [outer._on(rows, ends[-1]) for outer, rows in placed if rows not in balls]
    outers += [GroupL2(list(balls), list(balls.values()))] if balls else []
    return outers, stacked([matrix for _, matrix in blocks])


def _as_composition(term: Norm, size: int) -> tuple[Norm, Matrix] | None:
    """S and D with term(x) = S(Dx), where D has as few rows as are easily found."""
    if term.is_absolute and not isinstance(term._split()[1], LinearImage):
        held = np.flatnonzero(~term._free(size))
        return term._restrict(held, size) if held.size else term, selection(held, size)
    if (found := term._composition(size)) is None:
        return None
    outer, D = found
    if outer._split()[1]._exponent == 2 and not D.row_space.is_onto:
        return outer, D.row_space.compressed()
    return outer, D.matrix
