"""One side of a model formula, as a map from data frames to columns of numbers.

formulaic parses and evaluates. This module decides what the names stand for, and refuses whatever
would be encoded differently on new rows than in training.
"""

from __future__ import annotations

import builtins
import re
import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._support.extras import needs
from robustreg._support.text import brief, listing
from robustreg.errors import SpecificationError
from robustreg.estimators._input.variables import (
    columns_of,
    kinds_of,
    names_in,
    probes,
    refuse_confusable,
    unseen_levels,
)

with needs("formula", "formula="):
    from formulaic import Formula, ModelSpec, SimpleFormula
    from formulaic.errors import DataMismatchWarning, FormulaicError
    from formulaic.parser.types import Factor, Term
    from formulaic.transforms import TRANSFORMS

_AS_FACTOR = re.compile(r"\b(C|hashed)\(")

_UNNAMEABLE = "<a column that a formula cannot name>"


def parse(formula: Any, columns: list[Any]) -> tuple[Any, Any]:
    """The terms to the left of the "~", or None, and those to its right."""
    example = "Give text such as 'y ~ np.log(x) + site'."
    if not isinstance(formula, str):
        raise SpecificationError(f"formula is {brief(formula)}. {example}")
    # formulaic would leave out a column whose name is not text, or is the intercept's.
    offered = [c if isinstance(c, str) and c != "1" else _UNNAMEABLE for c in columns]
    available = {"__formulaic_variables_available__": offered}
    try:
        parsed = Formula.from_spec(formula, context=available)
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise SpecificationError(f"formula is {brief(formula)}: {reason}. {example}") from error
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
    if not isinstance(right, SimpleFormula) or not isinstance(left, SimpleFormula | None):
        raise SpecificationError(f"formula is {brief(formula)}, which has several parts. {example}")
    if "`1`" in formula or any(_UNNAMEABLE in term.factors for term in right):
        odd = [c for c, name in zip(columns, offered, strict=True) if name == _UNNAMEABLE] or ["1"]
        raise SpecificationError(
            f"formula is {brief(formula)}, but it cannot name the columns {listing(odd)}: a name "
            "must be text, and '1' is the intercept. Rename them, as X.add_prefix('x') does."
        )
    return left, right


@dataclass(frozen=True)
class Encoder:
    """Terms, with what they learnt from the training rows: levels, knots, means and the like.

    Fitted estimators store these fields, so they are plain values. formulaic's `ModelSpec` is made
    anew from them, since its pickle names classes that any release of formulaic may move.

    Attributes
    ----------
    factors
        For each term, the text of its factors, each with "literal", "lookup" or "python".
    kinds
        The frame's columns that are used, and how each is read.
    objects, modules
        The user's functions and constants by name; and modules, which pickle only as their names.
    state
        What each transform learnt, by the text of its call.
    levels
        Those of each categorical factor.
    names, terms
        The name and the term of each column. They are empty until it is fitted.
    """

    factors: list[list[tuple[str, str]]]
    kinds: dict[str, Any]
    objects: dict[str, Any]
    modules: dict[str, str]
    state: dict[str, Any] = field(default_factory=dict)
    levels: dict[str, list[Any]] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()

    @classmethod
    def fit(cls, terms: Any, frame: Any, names: Mapping[str, Any]) -> tuple[Encoder, Any]:
        """The encoder, and the matrix of the training `frame`."""
        used, in_code, as_factors, found = _look_up(terms, frame.columns, names)
        modules = {name: it.__name__ for name, it in found.items() if isinstance(it, ModuleType)}
        blank = cls(
            [[(f.expr, f.eval_method.value) for f in term.factors] for term in terms],
            kinds_of(frame, [name for name in frame.columns if name in used], as_factors),
            {name: it for name, it in found.items() if name not in modules},
            modules,
        )
        columns = columns_of(frame, blank.kinds)
        matrix, spec = blank._evaluate(columns)
        encoder = replace(
            blank,
            state=spec.transform_state,
            levels=_levels(spec),
            names=tuple(spec.column_names),
            terms=tuple(str(term) for term, own in spec.term_indices.items() for _ in own),
        )
        refuse_confusable(in_code, used, encoder.state)
        if in_code and np.isfinite(matrix.data).all():  # The rest is refused next, by its name.
            encoder._refuse_if_rows_interact(columns, matrix, probes(columns[sorted(in_code)]))
        return encoder, matrix

    @property
    def context(self) -> dict[str, Any]:
        return self.objects | {name: import_module(path) for name, path in self.modules.items()}

    def matrix(self, frame: Any) -> Any:
        """The sparse matrix of new rows."""
        return self._as_in_training(columns_of(frame, self.kinds))

    def _as_in_training(self, columns: Any) -> Any:
        matrix, spec = self._evaluate(columns)
        if tuple(spec.column_names) != self.names or set(spec.transform_state) != set(self.state):
            raise SpecificationError(
                f"formula: these rows are not encoded as {listing(self.names)} were in training. "
                "Give columns of the same types; or, if formulaic's version has changed, fit again."
            )
        return matrix

    def _evaluate(self, columns: Any) -> tuple[Any, Any]:
        """The matrix, and formulaic's account of how it was made."""
        terms = [Term([Factor(text, eval_method=how) for text, how in t]) for t in self.factors]
        spec = ModelSpec(
            SimpleFormula(terms),
            output="sparse",
            na_action="ignore",
            transform_state=deepcopy(self.state),
            encoder_state={
                text: (Factor.Kind.CATEGORICAL, {"categories": levels})
                for text, levels in self.levels.items()
            },
        )
        # A logarithm of zero is refused later, by its column's name.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            try:
                encoded = spec.get_model_matrix(columns, context=self.context)
            except DataMismatchWarning as error:
                raise self._unseen(columns, error) from None
            except (FormulaicError, TypeError, ValueError) as error:
                remedy = (
                    "To extend a spline beyond its training range, give it extrapolation='extend'."
                    if "bound" in str(error)
                    else "Check each term against the types of the columns. Text goes inside C()."
                )
                raise SpecificationError(f"formula: {error} {remedy}") from error
        return sp.csc_array(encoded, dtype=float), encoded.model_spec

    def _unseen(self, columns: Any, warning: Warning) -> SpecificationError:
        """formulaic does not say which factor has the new level, so each is encoded afresh."""
        methods = dict(factor for term in self.factors for factor in term)
        for text, known in self.levels.items():
            alone = replace(self, factors=[[(text, methods[text])]], levels={})
            found = _levels(alone._evaluate(columns)[1])[text]
            if unseen := [level for level in found if level not in known]:
                return unseen_levels(text, unseen, known)
        named = re.search(r"\{.*\}", str(warning))
        return SpecificationError(
            f"formula: the data has levels {named[0] if named else ''} that are not among those "
            f"given in {listing(text for text in methods if text != '1')}. Add them, or drop "
            "those rows."
        )

    def _refuse_if_rows_interact(self, columns: Any, matrix: Any, batches: list[Any]) -> None:
        """A term such as I(x - x.mean()) would mean something else in every batch of new rows."""
        sizes = abs(matrix).max(axis=0).toarray().ravel()
        for rows in batches:
            try:
                again = self._as_in_training(columns.iloc[rows].reset_index(drop=True))
            except SpecificationError as error:
                raise _interacting("a term") from error
            agrees = (np.abs((again - matrix[rows]).toarray()) <= 1e-6 * sizes).all(axis=0)
            if not agrees.all():
                raise _interacting(f"the term {brief(self.terms[agrees.argmin()])}")


def _levels(spec: Any) -> dict[str, list[Any]]:
    return {factor.expr: list(each.levels) for factor, each in spec.factor_contrasts.items()}


def _interacting(culprit: str) -> SpecificationError:
    return SpecificationError(
        f"formula: {culprit} depends on other rows than its own, so new rows cannot be encoded "
        "as in training. Use center(), scale(), poly() or fixed numbers, or add it to the "
        "frame as a column."
    )


def _look_up(
    terms: Any, columns: list[Any], names: Mapping[str, Any]
) -> tuple[set[str], set[str], set[str], dict[str, Any]]:
    """The columns that `terms` use, those in Python code, those in C(), and the other objects."""
    used: set[str] = set()
    in_code: set[str] = set()
    as_factors: set[str] = set()
    found: dict[str, Any] = {}
    for factor in (f for term in terms for f in term.factors if f.eval_method.value != "literal"):
        values, calls = names_in(factor)
        own = {name for name in values if name in columns}
        outside = [name for name in values if name not in own]
        unknown = [
            name
            for name in outside
            if name not in TRANSFORMS and not hasattr(builtins, name) and name not in names
        ]
        # A variable that happens to have a missing column's name must not stand in for it.
        suspects = unknown or [n for n in outside if n not in TRANSFORMS] or outside
        if not own and suspects:
            Axis(len(columns), columns).position(suspects[0], "formula")
        found |= {name: names[name] for name in outside if name in names}
        found |= {name: names[name] for name in calls if callable(names.get(name))}
        for name in calls:
            if name not in found and name not in TRANSFORMS and not hasattr(builtins, name):
                raise SpecificationError(
                    f"formula calls {name}, which is not defined where fit was called. Define it, "
                    f"or give the estimator context={{{name!r}: {name}}}."
                )
        used |= own
        in_code |= own if factor.eval_method.value == "python" else set()
        as_factors |= own if _AS_FACTOR.search(factor.expr) else set()
    return used, in_code, as_factors, found
