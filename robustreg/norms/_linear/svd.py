"""The singular value decomposition of a wide matrix, by its Gram matrix where that is accurate."""

import numpy as np

from robustreg._support.types import Array

_GRAM_RESOLVES = 1e-7
"""The least eigenvalue of a Gram matrix, relative to the largest, that it knows to nine digits."""


def left_singular(A: Array, negligible: float) -> tuple[Array, Array]:
    """The left singular vectors and the singular values, of those above `negligible`."""
    squares, left = np.linalg.eigh(A @ A.T)
    kept = squares > max(_GRAM_RESOLVES * squares[-1], negligible**2)
    if kept.all():
        return left, np.sqrt(squares)
    if np.linalg.norm(left[:, ~kept].T @ A, axis=1).max() <= negligible:
        return left[:, kept], np.sqrt(squares[kept])
    left, lengths, _ = np.linalg.svd(np.transpose(np.linalg.qr(A.T, "r")), full_matrices=False)
    return left[:, lengths > negligible], lengths[lengths > negligible]


def wide_svd(A: Array, negligible: float) -> tuple[Array, Array, Array]:
    """U, s and V with A·Vᵀ = U·diag(s) up to rounding, for the singular values above `negligible`.

    The rows of V span those of A. They and the columns of U are orthonormal to about nine digits.
    """
    left, lengths = left_singular(A, negligible)
    right = (left / lengths).T @ A
    if lengths.size and lengths.min() ** 2 < _GRAM_RESOLVES * lengths.max() ** 2:
        right = np.linalg.qr(right.T)[0].T  # Rounding in a short row lies along the long ones.
    images = A @ right.T
    lengths = np.linalg.norm(images, axis=0)
    return images / lengths, lengths, right
