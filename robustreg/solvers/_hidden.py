"""The columns in which fill values leave a fit without a certificate.

A lower bound is exact for columns that differ from X's by a rounding error of their length. Beside
a fill value such as 1e20, that error covers all the other entries. The bound still holds if the
filled rows keep the column's coefficient at about zero. They do not if the fill values cancel
against other columns, or if they only raise margins.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linprog

from robustreg._data.design import ROUNDING
from robustreg._data.fill_values import LONG, Swamped, swamped
from robustreg._data.span import MOST_FACTORED, rank_of, span_of
from robustreg._render.cards import feature_listing
from robustreg._support.matrices import dense, mean_squares
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result
from robustreg.solvers._relaxation import Route

_NEGLIGIBLE = 1e-9
"""A share of a penalty, or of a fill value, that counts as zero."""

_MOST_PARTNERS = 50
"""To keep a linear program small, it has only the columns that are largest in the filled rows."""

_LARGEST = 1e150
"""The square of a larger number may overflow."""


def hidden_columns(model: Model) -> list[int]:
    """The columns whose smaller entries may give a better fit than any bound can see."""
    design, is_open = model.design, model.region.lower < model.region.upper
    if not (found := _swamped(model, is_open)):
        return []
    is_filled = np.isin(np.arange(model.n_features), list(found))
    if _is_held(model, ROUNDING / _NEGLIGIBLE * design.magnitudes * is_filled):
        return []
    # To cancel a fill value, another column needs a coefficient this much larger, for its spread.
    ratio = min(design.spread[at] / hidden.most for at, hidden in found.items())
    is_partner = _is_unheld(model) | is_filled
    if not _is_held(model, design.spread / ratio * ~is_partner):
        is_partner[:] = True
    partners = np.flatnonzero(is_partner & is_open & (design.spread > 0))
    if model.loss.margin and _can_raise_margins(model, found, partners):
        return list(found)
    dependent = partners[span_of(design, partners, model.layout.weights).dependent]
    involved = {at: hidden for at, hidden in found.items() if at in dependent}
    # A column's share of a dependence can be too small to count, and yet be needed for it.
    is_wider = len(dependent) < len(partners) <= MOST_FACTORED
    groups = [dependent, partners] if is_wider else [dependent]
    is_hiding = involved and any(_hides_rank(model, group, involved) for group in groups)
    return list(involved) if is_hiding else []


def fill_advice(model: Model) -> str | None:
    """A message that names the hidden columns, if there are any."""
    if not (hidden := hidden_columns(model)):
        return None
    names = feature_listing(model.layout.features.names, hidden)
    return (
        f"The largest values in {names} hide the other entries in rounding. If they stand for "
        "missing values, drop or fill them. If the others are meant as zeros, set them to zero."
    )


class FillCheck:
    """A route whose results lose their bounds if the model has hidden columns."""

    def __init__(self, model: Model, route: Route) -> None:
        self._model, self._route = model, route

    def solve(self, scale: float, start: Point | None) -> Result:
        found, hidden = self._route.solve(scale, start), hidden_columns(self._model.scaled(scale))
        return replace(found, bound=0.0, dual=None) if hidden else found


def _swamped(model: Model, is_open: Array) -> dict[int, Swamped]:
    """The columns whose hidden entries can move the fit, within the bounds.

    A short column with a penalty of its own is not searched, since its coefficient cannot be huge.
    """
    design, region, X = model.design, model.region, model.layout.as_given.X
    if X is None:
        return {}
    lengths = np.hypot(design.means, design.spread)
    is_loose = _is_unheld(model) | (lengths > LONG)
    chosen = np.flatnonzero(is_loose & is_open & (design.spread > 0))
    if (key := (Swamped, chosen.tobytes())) not in design.remembered:
        design.remembered[key] = swamped(X, lengths, chosen)
    return {
        at: hidden
        for at, hidden in design.remembered[key].items()
        if hidden.most * max(-region.lower[at], region.upper[at])
        > _NEGLIGIBLE * model.loss.residual_size(model.floor_loss)
    }


def _is_unheld(model: Model) -> Array:
    """A mask of the coefficients that can grow at no cost, alone or with others."""
    return model.free | norm_ops.flat_support(model.structure, model.n_features)


def _is_held(model: Model, sizes: Array) -> bool:
    """Whether columns of these root mean squares could gain less than their penalty costs."""
    if _is_unheld(model)[sizes > 0].any():
        return False
    return not sizes.any() or norm_ops.dual_of_errors(model.structure, model.null_slope * sizes) < 1


def _can_raise_margins(model: Model, found: dict[int, Swamped], partners: Array) -> bool:
    """Whether the fill values, with some `partners`, can raise their margins and lower none.

    Bounds are ignored, which can only give a false alarm.
    """
    rows, design, filled = model.layout.as_given, model.design, _entries(model, found)
    assert rows.X is not None
    filled *= np.abs(filled) > _NEGLIGIBLE * np.abs(filled).max(axis=0)
    is_filled, others = filled.any(axis=1), np.setdiff1d(partners, list(found))
    sizes = np.sqrt(mean_squares(rows.X[np.flatnonzero(is_filled)]))[others]
    order = np.argsort(-sizes / np.hypot(design.means, design.spread)[others])
    others = others[order[:_MOST_PARTNERS]]
    ones = np.ones((len(filled), int(model.fit_intercept)))
    A = np.c_[filled, dense(rows.X[:, others]) - design.means[others], ones]
    A *= rows.signs[:, None] / np.where(A.any(axis=0), np.abs(A).max(axis=0), 1)
    # The partners alone may raise a filled row. A random sum shows if a filled column can move.
    mixed = np.random.default_rng(0).normal(size=A.shape[1]) * (np.arange(A.shape[1]) < len(found))
    return _can_gain(A, is_filled @ A) and (_can_gain(A, mixed) or _can_gain(A, -mixed))


def _can_gain(A: Array, c: Array) -> bool:
    """Whether some d with A·d ≥ 0 has c·d > 0. Rows join a linear program once it breaks them."""
    d, is_in = np.sign(c), np.zeros(len(A), bool)
    while c @ d > _NEGLIGIBLE * np.abs(c).max(initial=1):
        margins = np.where(is_in, 0, A @ d)
        if not (broken := np.flatnonzero(margins < -_NEGLIGIBLE)).size:
            return True
        is_in[broken[np.argsort(margins[broken])[: 2 * len(c)]]] = True
        found = linprog(-c, -A[is_in], np.zeros(is_in.sum()), bounds=(-1, 1))
        if not found.success:
            return True
        d = found.x
    return False


def _hides_rank(model: Model, chosen: Array, involved: dict[int, Swamped]) -> bool:
    """Whether the columns have a higher rank once the filled rows are scaled down to the others."""
    rows = model.layout.as_given
    assert rows.X is not None
    if len(chosen) > MOST_FACTORED:
        return True
    least = np.array([hidden.least for hidden in involved.values()])
    sizes = np.abs(_entries(model, involved)).clip(max=_LARGEST * least)
    balanced = (sizes / least).max(axis=1).clip(min=1) ** -2
    X, centered = rows.X[:, chosen], model.fit_intercept
    return rank_of(X, balanced, centered) > rank_of(X, rows.counts, centered)


def _entries(model: Model, found: dict[int, Swamped]) -> Array:
    """Those columns as given, each from the centre of its hidden entries."""
    X = model.layout.as_given.X
    assert X is not None
    return dense(X[:, list(found)]) - [hidden.center for hidden in found.values()]
