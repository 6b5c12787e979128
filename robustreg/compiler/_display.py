"""How a stated problem shows itself."""

from dataclasses import replace
from textwrap import shorten
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.cards import Card, Passage, abridged, feature_label
from robustreg._support.text import count, listing
from robustreg._support.types import Array
from robustreg.compiler._counterpart import Counterpart, legend
from robustreg.compiler._statement import Statement
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.sets import set_ops
from robustreg.sets.effects import Effect, sample_factor


def problem_card(statement: Statement) -> Card:
    """The problem's `equivalence`, with the set's sizes, the bounds and the constraints."""
    assert statement.data is not None
    n_rows, n_columns = statement.data.table.values.shape
    title = f"Problem on {count(n_rows, 'row')} and {count(n_columns, 'column')}"
    columns, rows = _feature_table(statement)
    facts = _facts(statement)
    return replace(equivalence(statement), title=title, facts=facts, columns=columns, rows=rows)


def equivalence(statement: Statement) -> Card:
    """The min-max form above its counterpart, or above the reason why it has none."""
    passages, derivation, notes = [Passage("", statement.min_max_formula())], [], []
    if statement.uncertainty is not None:
        try:
            counterpart = Counterpart(statement)
            derivation = counterpart._derivation
        except SpecificationError as refusal:
            notes.append(str(refusal))
        else:
            exact, bound = "is exactly equivalent to", "has the upper bound (not exact)"
            passages.append(Passage(exact if counterpart.exact else bound, counterpart._formula))
    formulas = [p.formula for p in [*passages, *derivation] if p.formula is not None]
    letters = legend(statement, formulas)
    return Card("", notes=notes, passages=passages, legend=letters, derivation=derivation)


def _facts(statement: Statement) -> dict[str, str]:
    assert statement.data is not None and statement.region is not None
    layout, region, facts = statement.data.layout, statement.region, {}
    if layout.is_weighted:
        facts["weights"] = "each row counts as many times as its weight, and n is their sum"
    for label, effect in _balls(statement, of_response=True).items():
        total, per_sample = _sizes(effect, np.zeros(layout.features.size), layout)
        each = "" if per_sample is None else f", {per_sample:.6g} per sample"
        facts[f"error in y{label}"] = f"{total:.6g} in total{each}"
    if region.constraints is not None:
        try:
            constraints = region.stated_constraints(cp.Variable(layout.features.size, name="coef"))
            facts["subject to"] = listing(
                constraints, lambda c: shorten(str(c), 80, placeholder=" …")
            )
        except SpecificationError as refusal:
            facts["subject to"] = str(refusal)
    return facts


def _feature_table(statement: Statement) -> tuple[list[str], list[Any]]:
    """For each feature, the largest error that it alone may have, and its bounds."""
    assert statement.data is not None and statement.region is not None
    layout, region = statement.data.layout, statement.region
    balls = _balls(statement, of_response=False)
    bounds = {"lower bound": region.lower, "upper bound": region.upper}
    bounds = {name: side for name, side in bounds.items() if np.isfinite(side).any()}
    if not (balls or bounds):
        return [], []
    columns = ["feature"]
    for label, effect in balls.items():
        columns.append(f"largest error{label} {'per sample' if effect.is_box else 'in total'}")
        columns += ["per sample"] if _has_two_sizes(effect) else []

    def row(at: int) -> list[Any]:
        cells: list[Any] = [feature_label(layout.features.names, at)]
        for effect in balls.values():
            sizes = _sizes(effect, np.eye(1, layout.features.size, at)[0], layout)
            cells += sizes if _has_two_sizes(effect) else sizes[:1]
        return [*cells, *(side[at] for side in bounds.values())]

    return [*columns, *bounds], abridged(range(layout.features.size), row)


def _balls(statement: Statement, *, of_response: bool) -> dict[str, Effect]:
    """The set's balls, by a label that tells them apart. They need no rule for the loss."""
    assert statement.data is not None
    balls = {}
    for at, term in enumerate(statement.terms, 1):
        try:
            effects = set_ops.effects(term, statement.data.layout)
        except SpecificationError:  # The card's note gives the reason.
            continue
        if set_ops.moves_response(term) != of_response:
            continue
        for part, effect in enumerate(effects, 1):
            where = [f"set {at}"] * (len(statement.terms) > 1) + [f"part {part}"] * (
                len(effects) > 1
            )
            balls[f" ({', '.join(where)})" if where else ""] = effect.plain()
    return balls


def _has_two_sizes(effect: Effect) -> bool:
    """Only an ℓq size has a figure per sample, and for a box that is the size itself."""
    return norm_ops.exponent(effect.norm) not in (None, np.inf)


def _sizes(effect: Effect, coef: Array, layout: Layout) -> tuple[float, float | None]:
    total = float(np.max(effect.size(coef)))
    if norm_ops.exponent(effect.norm) is None:
        return total, None
    return total, total / sample_factor(effect.norm, layout.n_samples)
