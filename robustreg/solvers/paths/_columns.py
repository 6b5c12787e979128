"""Products of a design with many vectors at once, and its free columns."""

import numpy as np
import scipy.sparse as sp

from robustreg._data.design import Design
from robustreg._data.span import MOST_FACTORED, Span
from robustreg._support.types import Array
from robustreg.compiler import Model

_MOST_FILL = 10_000_000
"""The most entries of a dense basis for the free columns of a sparse X."""


def images(design: Design, coefs: Array) -> Array:
    """X·coef for each row of `coefs`, in rows."""
    used = np.flatnonzero(coefs.any(axis=0))
    columns, coefs = design.columns(used), coefs[:, used]
    found = coefs @ columns.matrix().T
    return found - (coefs @ columns.offset)[:, None] if design.is_sparse else found


def cross(left: Design, right: Design, shares: Array) -> Array:
    """leftᵀ·diag(shares)·right, for columns that are centred under `shares` if at all."""
    if not left.is_sparse:
        weighted = left.toarray()
        weighted *= shares[:, None]
        return right.transposed_dot(weighted.T)
    products = ((sp.diags_array(shares) @ left.matrix()).T @ right.matrix()).toarray()
    return products - np.outer(left.offset, right.offset)


def free_span(model: Model, free: Array) -> Span | None:
    """The span of some free columns, or None if it is too large or its rank is unclear."""
    design = model.design
    if len(free) > MOST_FACTORED or len(free) * design.shape[0] > max(_MOST_FILL, design.n_entries):
        return None
    span = Span.of(design, free, model.layout.weights)
    return span if span.has_clear_rank else None
