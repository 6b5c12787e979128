"""`formula=` on an estimator: a data frame in, named columns and a response out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.tables import Table, index_of, read_table
from robustreg._support.arguments import flag, instance
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.estimators._input.variables import callers_names, columns_of, kinds_of, read_frame

if TYPE_CHECKING:
    from robustreg.estimators._input.encoder import Encoder

_SPARSE_SHARE = 0.05
"""A matrix stays sparse if fewer of its entries than this are not zero."""


class Encoding:
    """Both sides of a fitted formula. Estimators keep its arguments, which are plain values.

    Parameters
    ----------
    features
        The fields of the `Encoder` of the right side.
    response
        Those of the left side; or the name of a column that is taken as it is; or None.
    """

    def __init__(self, features: dict[str, Any], response: dict[str, Any] | str | None) -> None:
        from robustreg.estimators._input.encoder import Encoder

        self.features = Encoder(**features)
        self.response = Encoder(**response) if isinstance(response, dict) else response
        terms = self.features.terms
        self.has_intercept = "1" in terms
        self._kept = [at for at, term in enumerate(terms) if term != "1"]
        names = tuple(self.features.names[at] for at in self._kept)
        self.axis = Axis(len(names), names, "the formula", terms=[terms[at] for at in self._kept])

    @property
    def context(self) -> dict[str, Any]:
        """The user's objects that either side uses."""
        return self.features.context | getattr(self.response, "context", {})

    def table(self, X: Any, matrix: Any = None) -> Table:
        """The columns of the frame X, without the intercept's. `matrix` has them if it is known."""
        values = (self.features.matrix(read_frame(X)) if matrix is None else matrix)[:, self._kept]
        if not self._kept:
            raise SpecificationError("formula has no terms but the intercept. Give it some.")
        if not (is_finite := np.isfinite(values.data)).all():
            entries, at = values.tocoo(), is_finite.argmin()
            raise SpecificationError(
                f"formula: {brief(self.axis.name(entries.col[at]))} is {entries.data[at]} in row "
                f"{entries.row[at]}. Drop such rows, or change the term."
            )
        is_sparse = values.nnz < _SPARSE_SHARE * values.shape[0] * values.shape[1]
        table = read_table(values if is_sparse else values.toarray())
        return Table(table.values, self.axis, replace(table.rows, names=index_of(X)))

    def y(self, X: Any, given: Any) -> Any:
        """The response. One that is `given` as well as stated must be the same."""
        frame = read_frame(X)
        if self.response is None:
            if given is None:
                raise SpecificationError(
                    "y is None, and the formula has no response. Give y, or write 'y ~ ...'."
                )
            return given
        if not isinstance(self.response, str):
            stated = _single_column(self.response, self.response.matrix(frame))
        elif self.response in frame.columns:
            stated = np.asarray(
                columns_of(frame, kinds_of(frame, [self.response], [self.response]))
            )[:, 0]
        elif given is not None:
            return given
        else:
            raise SpecificationError(
                f"X lacks the formula's response, {brief(self.response)}. Add it, or give y."
            )
        if given is not None and not _are_same(stated, np.asarray(given).ravel()):
            raise SpecificationError(
                "y differs from the response that the formula takes from X. Leave y out, or leave "
                "out the formula's left side, as in '~ x + site'."
            )
        return stated


class FormulaMixin:
    """Reads `formula`, `context` and `fit_intercept`. Without a formula, it changes nothing."""

    formula: str | None = None
    context: Mapping[str, Any] | None = None
    fit_intercept: bool
    _encoded_by: tuple[Any, Any] | None = None

    @property
    def feature_names_(self) -> Array:
        """With a formula, the name of each entry of `coef_`: an array of str, of shape (m,)."""
        return np.array(self._formula_axis().names, object)

    @property
    def term_names_(self) -> Array:
        """With a formula, the term of each entry of `coef_`: an array of str, of shape (m,)."""
        return np.array(self._formula_axis().terms, object)

    @property
    def _encoder(self) -> Encoding | None:
        return None if self._encoded_by is None else Encoding(*self._encoded_by)

    def _formula_axis(self) -> Axis:
        if (encoding := self._encoder) is None:
            raise AttributeError(f"This {type(self).__name__} has not been fitted with a formula.")
        return encoding.axis

    def _fit_formula(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Learn the encoding, and return the X and y to fit."""
        vars(self).pop("_encoded_by", None)
        if self.formula is None:
            if self.context is not None:
                raise SpecificationError("context is given, but formula is None. Give both.")
            return X, y
        from robustreg.estimators._input.encoder import Encoder, parse

        frame = read_frame(X)
        left, right = parse(self.formula, frame.columns)
        if not flag(self.fit_intercept, "fit_intercept"):
            right = [term for term in right if term.degree]
        names = callers_names() if self.context is None else self.context
        instance(names, Mapping, "context", "a dict from names to functions and constants")
        features, matrix = Encoder.fit(right, frame, names)
        if left is None or (response := _column_name(left)) is None:
            response = None if left is None else vars(Encoder.fit(left, frame, names)[0])
        encoding = Encoding(vars(features), response)
        table, y = encoding.table(X, matrix), encoding.y(X, y)
        self._encoded_by = vars(features), response
        self.feature_names_in_ = np.array(list(features.kinds), object)
        self.n_features_in_ = len(features.kinds)
        return table, y

    def _response(self, X: Any, y: Any) -> Any:
        """The y that goes with new rows X."""
        return y if (encoding := self._encoder) is None else encoding.y(X, y)

    def _has_intercept(self) -> bool:
        encoding = self._encoder
        is_stated = encoding is None or encoding.has_intercept
        return flag(self.fit_intercept, "fit_intercept") and is_stated


def _column_name(terms: Any) -> Any:
    """The name, if `terms` are one plain column. It may then hold labels."""
    factors = [factor for term in terms for factor in term.factors]
    return factors[0].expr if [f.eval_method.value for f in factors] == ["lookup"] else None


def _single_column(encoder: Encoder, matrix: Any) -> Array:
    if matrix.shape[1] != 1:
        raise SpecificationError(
            f"formula: the left side gives the columns {brief(encoder.names)}. Give "
            "one response. Arithmetic goes inside I(), as in I(a - b)."
        )
    return matrix.toarray()[:, 0]


def _are_same(stated: Array, given: Array) -> bool:
    if stated.shape == given.shape and stated.dtype.kind == given.dtype.kind == "f":
        return np.allclose(stated, given, rtol=1e-6, atol=0)  # y may be in single precision.
    return np.array_equal(stated, given)
