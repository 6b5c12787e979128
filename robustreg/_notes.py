"""The sentences under a solution's summary, each about something that deserves attention."""

import time

import numpy as np

from robustreg._compiled import Compiled
from robustreg._render.cards import feature_listing
from robustreg._support.text import count
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.errors import SolverError, SpecificationError
from robustreg.norms import norm_ops
from robustreg.solvers import advice, not_unique

BOUND = (
    "The objective is only an upper bound on the worst loss, because no exact counterpart is known "
    "for this loss and set. The coefficients minimize that bound."
)

_NEARLY_ALL = 0.9
"""A fit that interpolates this share of the rows gets a note."""

_SEARCH_SECONDS = 1.0
"""Showing or pickling an empty fit waits this long for the critical scale."""


def notes(
    compiled: Compiled, coef: Array, is_optimal: bool, n_interpolated: int, *, may_search: bool
) -> tuple[str, ...]:
    """`may_search` allows the search for the critical scale."""
    model = compiled.model
    found = (
        _empty(compiled, coef, may_search) if is_optimal else _inaccurate(model, coef),
        None if compiled.counterpart.exact else BOUND,
        _forced(model),
        not_unique(model, coef),
        _interpolating(model, n_interpolated, compiled.n_rows),
    )
    return tuple(filter(None, found))


def _inaccurate(model: Model, coef: Array) -> str:
    fact = "The solver stopped short of the tolerance, so better coefficients may exist."
    return f"{fact} {advice(model, coef)}"


def _forced(model: Model) -> str | None:
    reach = model.rule.priced(model.rule.unit_prices())[0]
    if not (forced := np.flatnonzero(norm_ops.pinned(reach, model.n_features))).size:
        return None
    names = feature_listing(model.layout.features.names, forced)
    return f"The set is unbounded in {names}, so the coefficient there is forced to zero."


def _empty(compiled: Compiled, coef: Array, may_search: bool) -> str | None:
    model = compiled.model
    penalized = ~model.free & ~norm_ops.pinned(model.structure, len(coef))
    if not penalized.any() or coef[penalized].any():
        return None
    fact = "Every penalized coefficient is zero."
    if (critical := _critical_scale(compiled) if may_search else None) is None:
        return f"{fact} The scale meets or exceeds the critical scale."
    if critical == 0:
        return f"{fact} That is so at any scale: the critical scale is 0."
    given = {"set": compiled.declared.uncertainty, "penalty": compiled.declared.penalty}
    causes = [name for name, declaration in given.items() if declaration is not None]
    return (
        f"{fact} The {' and the '.join(causes)} {'exceeds' if len(causes) == 1 else 'exceed'} the "
        f"critical scale by a factor of {1 / critical:.3g}: features enter at less than "
        f"{critical:.3g} times the present size."
    )


def _critical_scale(compiled: Compiled) -> float | None:
    try:
        found = compiled.critical(time.monotonic() + _SEARCH_SECONDS)
    except (SpecificationError, SolverError):  # A summary must not fail for want of one figure.
        return None
    return found.scale if found.is_complete else None


def _interpolating(model: Model, n_interpolated: int, n_rows: int) -> str | None:
    if n_interpolated < _NEARLY_ALL * n_rows or model.loss.margin:
        return None
    fact = f"The fit interpolates {n_interpolated} of the {count(n_rows, 'sample')}"
    if model.loss.quantile is not None:
        fact += ", and as that nears all of them a quantile fit no longer depends on τ"
    return f"{fact}. Unless the data is free of noise, use a larger set or penalty."
