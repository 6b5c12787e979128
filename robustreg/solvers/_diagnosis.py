"""What the columns' geometry says about a fit: why it is not unique, or not certified."""

import numpy as np

from robustreg._data.span import MOST_FACTORED, Span, span_of
from robustreg._render.cards import feature_listing
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.solvers._hidden import fill_advice, hidden_columns

_NEARLY_COLLINEAR = 1e-6
"""Unit columns that cancel to less than this lose enough digits to keep a gap from closing."""

_FAR = 1e6
"""An intercept this many times the spread of y is rounded coarsely enough to do the same."""

_MAIN = 1e-3
"""A column is named if it has this share of the largest part in such a combination."""


def not_unique(model: Model, coef: Array | None = None) -> str | None:
    """A note that names the unpenalized features whose columns are dependent, if there are any.

    A feature that `coef` has on a bound is left out, since the bound may determine it.
    """
    design, region = model.design, model.region
    is_loose = model.free & (region.lower < region.upper)
    if coef is not None:
        is_loose &= (region.lower < coef) & (coef < region.upper)
    is_loose[hidden_columns(model)] = False  # They only seem dependent.
    is_dependent = is_loose & (design.spread == 0)
    if (chosen := np.flatnonzero(is_loose & ~is_dependent)).size:
        is_dependent[chosen] = span_of(design, chosen, model.layout.weights).dependent
    if not is_dependent.any():
        return None
    others = ", or on the intercept" if model.fit_intercept else ""
    unless = "" if region.constraints is None else ", unless the constraints determine them"
    names = _names(model, np.flatnonzero(is_dependent))
    return (
        f"The coefficients of {names} are not unique{unless}: their columns depend linearly on "
        f"each other{others}. Other values give the same fit. Drop a column, or penalize them."
    )


def advice(model: Model, coef: Array, *, is_late: bool = False) -> str:
    """What may help a fit that was not certified. Past a time limit, no cause is looked for."""
    design = model.design
    if not is_late and (cause := fill_advice(model)):
        return cause
    chosen = np.flatnonzero((model.free | (coef != 0)) & (design.spread > 0))
    if not is_late and 0 < len(chosen) <= min(MOST_FACTORED, model.layout.n_rows):
        span = Span(design, chosen, model.layout.weights)
        parts = np.abs(span.whitening * design.spread[chosen, None]).max(axis=1, initial=0)
        if parts.max() > 1 / _NEARLY_COLLINEAR or not span.has_clear_rank:
            return (
                f"The columns {_names(model, chosen[parts > _MAIN * parts.max()])} are so nearly "
                "collinear that rounding limits the fit. Centre a variable before taking its "
                "powers or products, use an orthogonal basis, or drop a column."
            )
        if model.layout.is_summary and span.dependent.any():
            return (
                f"In blocks, the columns {_names(model, chosen[span.dependent])} seem dependent. "
                "If they are only nearly so, no fit can be certified until one is dropped. "
                "Otherwise allow more time, or raise tol."
            )
    is_far = np.abs(design.means * coef) > _FAR * model.y.std()
    if not is_late and is_far.any():
        return (
            f"The columns {_names(model, np.flatnonzero(is_far))} lie so far from zero that the "
            "rounding of the intercept limits the fit. Centre them."
        )
    return "Allow more time or iterations, raise tol, or try another solver."


def _names(model: Model, positions: Array) -> str:
    return feature_listing(model.layout.features.names, positions)
