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
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._support.extras import needs
from robustreg._support.text import brief, listing
from robustreg.errors import SpecificationError
from robustreg.estimators._variables import columns_of, kinds_of, names_in, unseen_levels

with needs("formula", "formula="):
    from formulaic import Formula, ModelSpec, SimpleFormula
    from formulaic.errors import DataMismatchWarning, FormulaicError
    from formulaic.transforms import TRANSFORMS

_AS_FACTOR = re.compile(r"\b(C|hashed)\(")

_PROBED_ROWS = 7
"""This many training rows are encoded again on their own, to see that they come out the same."""


def parse(formula: Any, columns: list[Any]) -> tuple[Any, Any]:
    """The terms to the left of the "~", or None, and those to its right."""
    example = "Give text such as 'y ~ np.log(x) + site'."
    if not isinstance(formula, str):
        raise SpecificationError(f"formula is {brief(formula)}. {example}")
    available = {"__formulaic_variables_available__": [c for c in columns if isinstance(c, str)]}
    try:
        parsed = Formula.from_spec(formula, context=available)
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise SpecificationError(f"formula is {brief(formula)}: {reason}. {example}") from error
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
    if not isinstance(right, SimpleFormula) or not isinstance(left, SimpleFormula | None):
        raise SpecificationError(f"formula is {brief(formula)}, which has several parts. {example}")
    return left, right


class Encoder(NamedTuple):
    """Terms, with what they learnt from the training rows: levels, knots, means and the like.

    Attributes
    ----------
    spec
        formulaic's `ModelSpec`.
    kinds
        The frame's columns that are used, and how each is read.
    objects, modules
        The user's functions and constants by name; and modules, which pickle only as their names.
    """

    spec: Any
    kinds: dict[str, Any]
    objects: dict[str, Any]
    modules: dict[str, str]

    @classmethod
    def fit(cls, terms: Any, frame: Any, names: Mapping[str, Any]) -> tuple[Encoder, Any]:
        """The encoder, and the matrix of the training `frame`."""
        used, as_factors, found = _look_up(terms, frame.columns, names)
        modules = {name: it.__name__ for name, it in found.items() if isinstance(it, ModuleType)}
        blank = cls(
            ModelSpec.from_spec(SimpleFormula(terms), output="sparse", na_action="ignore"),
            kinds_of(frame, [name for name in frame.columns if name in used], as_factors),
            {name: it for name, it in found.items() if name not in modules},
            modules,
        )
        columns = columns_of(frame, blank.kinds)
        encoded = blank._evaluate(blank.spec, columns)
        encoder, matrix = (
            cls(encoded.model_spec, *blank[1:]),
            sp.csc_array(encoded, dtype=float),
        )
        encoder._refuse_if_rows_interact(columns, matrix)
        return encoder, matrix

    @property
    def context(self) -> dict[str, Any]:
        return self.objects | {name: import_module(path) for name, path in self.modules.items()}

    @property
    def terms(self) -> list[str]:
        """The term of each column."""
        return [str(term) for term, columns in self.spec.term_indices.items() for _ in columns]

    def matrix(self, frame: Any) -> Any:
        """The sparse matrix of new rows."""
        return sp.csc_array(self._evaluate(self.spec, columns_of(frame, self.kinds)), dtype=float)

    def _evaluate(self, spec: Any, columns: Any) -> Any:
        # A logarithm of zero is refused later, by its column's name.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            try:
                return spec.get_model_matrix(columns, context=self.context)
            except DataMismatchWarning as error:
                raise self._unseen(spec, columns, error) from None
            except (FormulaicError, TypeError, ValueError) as error:
                remedy = (
                    "To extend a spline beyond its training range, give it extrapolation='extend'."
                    if "bound" in str(error)
                    else "Check each term against the types of the columns."
                )
                raise SpecificationError(f"formula: {error} {remedy}") from error

    def _unseen(self, spec: Any, columns: Any, warning: Warning) -> SpecificationError:
        """formulaic does not say which factor has the new level, so each is encoded afresh."""
        for factor, known in (spec.factor_contrasts if spec.structure else {}).items():
            term = next(iter(spec.factor_terms[factor]))
            state = deepcopy(spec.transform_state)
            fresh = ModelSpec.from_spec(SimpleFormula([term]), transform_state=state)
            levels = self._evaluate(fresh, columns).model_spec.factor_contrasts[factor].levels
            if unseen := [level for level in levels if level not in known.levels]:
                return unseen_levels(factor.expr, unseen, known.levels)
        found = re.search(r"\{.*\}", str(warning))
        return SpecificationError(
            f"formula: the data has levels {found[0] if found else ''} that are not among those "
            f"given in {listing(map(str, spec.formula))}. Add them, or drop those rows."
        )

    def _refuse_if_rows_interact(self, columns: Any, matrix: Any) -> None:
        """A term such as I(x - x.mean()) would mean something else in every batch of new rows."""
        rows = np.unique(np.linspace(0, len(columns) - 2, _PROBED_ROWS).astype(int))[::-1]
        batch, expected = columns.iloc[rows].reset_index(drop=True), matrix[rows].toarray()
        if not np.isfinite(matrix.data).all():
            return  # That is refused next, and in plainer words.
        sizes = abs(matrix).max(axis=0).toarray().ravel()
        cause: Exception | None = None
        try:
            again = sp.csc_array(self._evaluate(self.spec, batch), dtype=float).toarray()
        except SpecificationError as error:
            culprit, cause = "a term", error
        else:
            agrees = (np.abs(again - expected) <= 1e-6 * sizes).all(axis=0)
            if agrees.all():
                return
            culprit = f"the term {brief(self.terms[agrees.argmin()])}"
        raise SpecificationError(
            f"formula: {culprit} depends on other rows than its own, so new rows cannot be encoded "
            "as in training. Use center(), scale(), poly() or fixed numbers, or add it to the "
            "frame as a column."
        ) from cause


def _look_up(
    terms: Any, columns: list[Any], names: Mapping[str, Any]
) -> tuple[set[str], set[str], dict[str, Any]]:
    """The columns that `terms` use, those of them that become factors, and the other objects."""
    used: set[str] = set()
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
        if not own and (
            suspects := unknown or [n for n in outside if n not in TRANSFORMS] or outside
        ):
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
        as_factors |= own if _AS_FACTOR.search(factor.expr) else set()
    return used, as_factors, found
