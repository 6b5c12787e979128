"""Scales for the rows and columns of conic constraints that undo the units they were written in."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from robustreg._conic.cones import Cones
from robustreg._support.types import Array

_ORDINARY = 5.0
"""An entry within this many powers of two of 1 needs no special treatment."""

_MOST_FITS = 12


def equilibrate(
    matrix: sp.csc_array, offset: Array, cones: Cones, units: Array | None = None
) -> tuple[sp.csc_array, Array, Array]:
    """The constraints  b − Ax ∈ cones,  rescaled: the new A and b, and the units of x.

    The scales bring the entries of [A b] near 1, by least squares on the logarithms. Unlike
    balancing the largest entries, that gives the same result for every choice of units. `units`
    fixes the scales of the first columns, except where it is NaN.

    Not every entry can be near 1: z₁ + z₂ ≤ 1 and z₂ ≤ 1e-20 disagree about z₂. It does no harm
    if a term that uses up slack vanishes, so the fit is repeated with less weight on small
    entries, except for the one in each row that supplies the most slack.
    """
    slack = sp.hstack([-matrix, offset[:, None]], format="csr")
    rotation, is_rotated = cones.rotation(slack)
    entries = (rotation @ slack).tocoo()
    entries.eliminate_zeros()
    by_row, owners, is_head = cones.scalings(is_rotated)

    fixed = np.zeros(slack.shape[1])  # b always keeps its scale.
    fixed[:-1] = np.nan
    if units is not None:
        fixed[: len(units)] = np.log2(units)
    by_column = sp.eye_array(len(fixed), format="csr")[:, np.isnan(fixed)]
    fixed = np.nan_to_num(fixed)
    incidence = sp.hstack([by_row[entries.row], by_column[entries.col]], format="csr")
    sizes = np.log2(np.abs(entries.data)) + fixed[entries.col]
    supplies = is_head[entries.row] & (entries.data > 0)
    powers = _fit(incidence, sizes, entries.row, supplies).round()

    sizes = sizes + incidence @ powers
    rows = by_row @ powers[: by_row.shape[1]] - _largest(sizes, owners[entries.row], owners).round()
    columns = fixed + by_column @ powers[by_row.shape[1] :]
    # The scales go on before the rotation is undone, since p + q would round a tiny q away.
    undo = rotation @ sp.diags_array(2**rows / (rotation**2).sum(axis=1))
    scaled = sp.csc_array(undo @ (entries @ sp.diags_array(2**columns)))
    return -scaled[:, :-1], scaled[:, [-1]].toarray().ravel(), 2 ** columns[:-1]


def _fit(incidence: sp.csr_array, sizes: Array, rows: Array, supplies: Array) -> Array:
    powers, weights = np.zeros(incidence.shape[1]), np.ones(len(sizes))
    for _ in range(_MOST_FITS):
        weighted = sp.diags_array(weights) @ incidence
        step = lsqr(weighted, -weights * sizes, atol=1e-8, btol=1e-8)[0]
        powers, sizes = powers + step, sizes + incidence @ step
        if sizes.min() > -_ORDINARY or np.abs(step).max() < 0.5:
            break
        is_main = supplies & (sizes == _largest(sizes[supplies], rows[supplies], rows))
        weights = np.where(is_main, 1, 1 / (1 + (sizes.clip(max=0) / _ORDINARY) ** 2))
    return powers


def _largest(values: Array, groups: Array, wanted: Array) -> Array:
    """The largest value in each of the `wanted` groups, or 0 for a group that has none."""
    largest = np.full(wanted.max() + 1, -np.inf)
    np.maximum.at(largest, groups, values)
    return np.nan_to_num(largest, neginf=0)[wanted]
