"""Joining matrices that may be dense or sparse. The result is sparse if any of them is."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from robustreg._support.types import Matrix


def stacked(matrices: Sequence[Matrix]) -> Matrix:
    """The matrices one above the other."""
    if any(map(sp.issparse, matrices)):
        return sp.vstack(list(map(sp.csr_array, matrices)), format="csr")
    return np.vstack(matrices)


def beside(matrices: Sequence[Matrix]) -> Matrix:
    """The matrices side by side."""
    if any(map(sp.issparse, matrices)):
        return sp.hstack(list(map(sp.csr_array, matrices)), format="csr")
    return np.hstack(matrices)
