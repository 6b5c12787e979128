"""From an interior point of the linear program to a vertex: exact zeros, exactly fitted rows."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import structural_rank
from scipy.sparse.linalg import splu

from robustreg._support.matrices import dense
from robustreg._support.types import Array, Matrix
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._linear import Saddle, is_large_and_sparse
from robustreg.solvers.native._losses import Pinball
from robustreg.solvers.native._method import Budget, Iterate

_FEASIBLE = 1e-10
"""A vertex's dual vector may leave its box by this share, through rounding."""

_CLEAR = 2.0
"""A vertex is worth trying once its residuals are this many times tighter than the next one."""

_SINGULAR = 1e-9
"""Directions that the fitted rows pin down less than this, relatively, count as loose."""


def simple(block: Block, tightness: Array) -> Iterate | None:
    """The vertex at which the tightest residuals vanish, if it proves to be optimal.

    `tightness` has an entry for each row, and then one for each penalized unknown.
    """
    A, loss, weights = block.A, block.loss, block.penalty.l1_weights
    assert isinstance(loss, Pinball) and weights is not None
    (n, k), n_free = A.shape, block.penalty.n_free
    order = np.argsort(-tightness)
    if k > len(order) or (
        k < len(order) and tightness[order[k - 1]] < _CLEAR * tightness[order[k]]
    ):
        return None
    is_tight = np.zeros(len(tightness), bool)
    is_tight[order[:k]] = True
    rows, used = _rows_and_unknowns(is_tight, n, n_free)
    x, prices = np.zeros(k), np.concatenate([np.zeros(n_free), weights])
    try:
        solve = _solver(A[rows][:, used])
        x[used] = solve(block.y[rows], "N")
        r = block.y - A @ x
        u = np.where(is_tight[:n], 0, np.where(r > 0, loss.high, loss.low))
        u[rows] = solve((prices * np.sign(x) - A.T @ u)[used], "T")
    except (np.linalg.LinAlgError, FloatingPointError, RuntimeError):  # The last is SuperLU's.
        return None
    unused = np.flatnonzero(is_tight[n:])
    inside = u.clip(loss.low, loss.high)
    outside = max(
        1
        + (np.abs(u - inside) / np.where(inside == 0, loss.high - loss.low, np.abs(inside))).max(),
        (np.abs(A.T @ u)[n_free + unused] / weights[unused]).max(initial=0),
    )
    error = block.error(block.objective(x, r), abs(loss.slack(r, u)), max(outside - 1, 0))
    return Iterate(x, inside, error) if error < _FEASIBLE else None


def _solver(square: Matrix) -> Callable[[Array, str], Array]:
    """A function that solves with `square` ("N") or with its transpose ("T")."""
    if not is_large_and_sparse(square):
        matrix = dense(square)
        return lambda b, how: np.linalg.solve(matrix.T if how == "T" else matrix, b)
    if structural_rank(square) < square.shape[0]:  # SuperLU is slow to find that out.
        raise np.linalg.LinAlgError
    return splu(square.tocsc()).solve


def degenerate(block: Block, x: Array, is_tight: Array, budget: Budget) -> Array:
    """A vertex of the face on which the tight residuals vanish, when ties leave several or none.

    The objective is constant on the optimal face, so any direction within it will do. That takes
    a dense basis of the face, so a large sparse block gets the face's nearest point instead.
    """
    n, n_free = len(block.y), block.penalty.n_free
    rows, used = _rows_and_unknowns(is_tight, n, n_free)
    A, z = block.A[:, used], x[used]
    if is_large_and_sparse(A):
        damping = np.full(len(used), _SINGULAR)
        nearest = Saddle(A[rows], np.ones(len(rows)), damping, deadline=budget.deadline)
        z, loose = z + nearest.solve((block.y - A @ z)[rows])[1], np.zeros((len(used), 0))
    elif (fitted := dense(A[rows])).size:
        left, lengths, right = np.linalg.svd(fitted, full_matrices=len(rows) < len(used))
        rank = np.count_nonzero(lengths > _SINGULAR * lengths[0])
        z = z + (block.y[rows] - fitted @ z) @ left[:, :rank] / lengths[:rank] @ right[:rank]
        loose = right[rank:].T
    else:
        loose = np.eye(len(used))
    penalized = np.flatnonzero(used >= n_free)
    while loose.shape[1] and not budget.is_spent:
        r = np.concatenate([block.y - A @ z, -z[penalized]])
        rates = np.concatenate([A @ loose[:, 0], loose[penalized, 0]])
        moving = np.flatnonzero(np.abs(rates) > np.sqrt(_SINGULAR))
        if moving.size == 0:
            loose = loose[:, 1:]
            continue
        first = moving[np.argmin(np.abs(r[moving] / rates[moving]))]
        z = z + r[first] / rates[first] * loose[:, 0]
        normal = dense(A[[first]])[0] @ loose if first < n else loose[penalized[first - n]]
        loose = _orthogonal_to(normal, loose)
        if first >= n:
            z[penalized[first - n]], loose[penalized[first - n]] = 0, 0
    result = np.zeros(len(x))
    result[used] = z
    return result


def _rows_and_unknowns(is_tight: Array, n: int, n_free: int) -> tuple[Array, Array]:
    """The rows that are fitted exactly, and the unknowns that are not held at zero."""
    is_used = np.concatenate([np.ones(n_free, bool), ~is_tight[n:]])
    return np.flatnonzero(is_tight[:n]), np.flatnonzero(is_used)


def _orthogonal_to(normal: Array, basis: Array) -> Array:
    """The combinations of the columns of `basis` that `normal` annuls, by one reflection."""
    mirror = normal.copy()
    mirror[0] += np.copysign(np.linalg.norm(normal), normal[0])
    return (basis - np.outer(basis @ mirror, 2 * mirror / (mirror @ mirror)))[:, 1:]
