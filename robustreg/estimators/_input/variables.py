"""What the names in a formula stand for: columns of a data frame, or the user's own objects."""

from __future__ import annotations

import ast
import inspect
import re
import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError

from robustreg._data.tables import index_of
from robustreg._support.text import brief, listing
from robustreg.errors import SpecificationError

_GO_BETWEENS = {"robustreg", "sklearn", "joblib", "mapie"}
"""Packages that call `fit` on a user's behalf. The formula's names are not theirs."""

_QUOTED = re.compile(r"`([^`]*)`")

_PROBED_ROWS = 7
"""This many training rows are encoded again together, to see that they come out the same."""


def read_frame(X: Any) -> Any:
    """X as a Narwhals frame."""
    try:
        frame = nw.from_native(X, pass_through=True)
    except DuplicateError as error:
        raise SpecificationError("X has duplicate column names. Rename or drop them.") from error
    if isinstance(frame, nw.LazyFrame):
        raise SpecificationError("X is a lazy frame. Collect it first.")
    if not isinstance(frame, nw.DataFrame):
        raise SpecificationError(
            f"X is of type {type(X).__name__}, but a formula needs named columns. Give a pandas or "
            "polars data frame."
        )
    if not len(frame):
        raise SpecificationError("X has no rows. Give some.")
    return frame


def names_in(factor: Any) -> tuple[list[str], list[str]]:
    """The names that one of formulaic's factors reads as values, and those that it calls."""
    if factor.eval_method.value == "lookup":
        return [factor.expr], []
    values = _QUOTED.findall(factor.expr)
    calls: list[str] = []
    try:
        nodes = list(ast.walk(ast.parse(_QUOTED.sub("(0)", factor.expr), mode="eval")))
    except SyntaxError as error:  # formulaic garbles a quoted name that starts with another.
        raise SpecificationError(
            f"formula: a term was misread as {brief(factor.expr)}. Write Q('name') for `name`."
        ) from error
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    for node in nodes:
        if isinstance(node, ast.Name):
            (calls if node in called else values).append(node.id)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Q":
            values += [name.value for name in node.args if isinstance(name, ast.Constant)]
    return values, calls


def refuse_confusable(in_code: set[str], used: set[str], calls: Iterable[str]) -> None:
    """formulaic files what `calls` learnt under names whose punctuation has become "_".

    So center(`cost ($)`) and center(`cost (%)`) would share one mean.
    """
    spelt = {name: re.sub(r"\W", "_", name) for name in sorted(used)}
    for name in sorted(in_code):
        alike = [other for other in spelt if spelt[other] == spelt[name]]
        if len(alike) > 1 and any(spelt[name] in call for call in calls):
            raise SpecificationError(
                f"formula: the columns {listing(alike)} differ only in punctuation, so a transform "
                "such as center() or bs() cannot tell them apart. Rename one."
            )


def probes(columns: Any) -> list[Any]:
    """Batches of rows on which a term that depends on other rows is likely to change.

    A batch may have the same minimum as the whole. So there are also single rows: the first, and
    for each column the first that differs from it.
    """
    spread = np.unique(np.linspace(0, max(len(columns) - 2, 0), _PROBED_ROWS).astype(int))
    differing = [(column != column.iloc[0]).argmax() for _, column in columns.items()]
    return [spread[::-1], *np.unique([0, *differing])[:, None]]


def callers_names() -> Mapping[str, Any]:
    """The variables of the code that called this package, and then those of the main script."""
    frame, main = inspect.currentframe(), vars(sys.modules["__main__"])
    while frame is not None:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _GO_BETWEENS:
            return ChainMap(dict(frame.f_locals), frame.f_globals, main)
        frame = frame.f_back
    return main


def kinds_of(frame: Any, names: Iterable[str], factors: Iterable[str]) -> dict[str, Any]:
    """How to read each column, now and later: "number", "flag", "other", or its levels.

    Numbers become doubles, so that a power cannot overflow. Those that the formula turns into
    `factors` stay as they are, so that their levels print as they were written.
    """
    import pandas as pd

    kinds: dict[str, Any] = {}
    for name in names:
        column = _complete(frame, name)
        if column.dtype.is_numeric():
            kinds[name] = "other" if name in factors else "number"
        elif column.dtype == nw.Boolean:
            kinds[name] = "flag"
        elif column.dtype in (nw.Categorical, nw.Enum) and index_of(frame.to_native()) is not None:
            kinds[name] = column.to_native().cat.remove_unused_categories().cat.categories.tolist()
        elif column.dtype == nw.Enum:
            present = set(column.unique().to_list())
            kinds[name] = [level for level in column.dtype.categories if level in present]
        elif column.dtype in (nw.String, nw.Categorical, nw.Object):
            values = pd.Series(column.to_list()).infer_objects()
            if values.dtype.kind == "b":
                kinds[name] = "flag"
            elif values.dtype.kind in "iuf" and name not in factors:
                kinds[name] = "number"
            else:
                kinds[name] = pd.Categorical(values).categories.tolist()
        else:
            kinds[name] = "other"
    return kinds


def columns_of(frame: Any, kinds: Mapping[str, Any]) -> Any:
    """A pandas frame of just these columns, each of the kind that it had in training."""
    import pandas as pd

    if absent := [name for name in kinds if name not in frame.columns]:
        raise SpecificationError(f"X lacks {listing(absent)}. Give every column of the formula.")
    columns = {name: _as_kind(_complete(frame, name), kind) for name, kind in kinds.items()}
    return pd.DataFrame(columns, index=range(len(frame)))


def _complete(frame: Any, name: str) -> Any:
    column = frame.get_column(name)
    is_missing = column.is_null().to_numpy()
    if column.dtype.is_float() and not is_missing.any():
        is_missing = np.isnan(column.to_numpy().astype(float))
    if is_missing.any():
        raise SpecificationError(
            f"X: column {brief(name)} has a missing value in row {is_missing.argmax()}, and "
            f"{is_missing.sum()} in all. Drop or fill the missing values."
        )
    return column


def _as_kind(column: Any, kind: Any) -> Any:
    import pandas as pd

    if kind == "other":
        native = column.to_native()
        is_pandas_date = column.dtype.is_temporal() and index_of(native) is not None
        values = native.array if is_pandas_date else column.to_numpy()
        is_narrow = column.dtype.is_integer() and column.dtype != nw.UInt64
        return values.astype(np.int64) if is_narrow else values
    values = column.to_numpy()
    if kind == "flag":
        return _as_kind(column, [False, True]).codes.astype(bool)
    if kind == "number":
        if values.dtype.kind not in "biuf":
            values = pd.Series(column.to_list()).to_numpy()
        if values.dtype.kind not in "biuf":
            raise SpecificationError(
                f"X: column {brief(column.name)} holds {column.dtype} values, but it held numbers "
                "in training. Give numbers."
            )
        return values.astype(float)
    # Values match as they do in Python: 1, 1.0 and True are one level.
    found, distinct = pd.factorize(values)
    positions = {level: at for at, level in enumerate(kind)}
    codes = np.array([positions.get(level, -1) for level in pd.Index(distinct).tolist()])[found]
    if (codes < 0).any():
        raise unseen_levels(column.name, pd.unique(values[codes < 0]).tolist(), kind)
    return pd.Categorical.from_codes(codes, kind)


def unseen_levels(name: str, unseen: list[Any], known: Iterable[Any]) -> SpecificationError:
    return SpecificationError(
        f"X: {brief(name)} has {listing(unseen)}, which the model has no coefficient for. Its "
        f"levels in training were {listing(known)}. Drop or recode those rows, or fit again."
    )
