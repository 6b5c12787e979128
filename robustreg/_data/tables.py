"""Reading what users bring: arrays, lists, sparse matrices and data frames."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import (
    is_pandas_like_dataframe,
    is_pandas_like_series,
    is_pyarrow_table,
)

from robustreg._data.axis import Axis
from robustreg._support.matrices import dense, mean_squares
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array, Matrix
from robustreg.errors import SpecificationError

_LARGEST = 1e150
"""Beyond this, squares overflow. Below its reciprocal they vanish."""

_NUMERIC = Real, Decimal, np.bool_, type(None)
"""What an array of objects may hold. None becomes NaN, which is then reported as missing."""

_WIDE = nw.Int128, nw.UInt128


@dataclass(frozen=True, eq=False)
class Table:
    """A private copy of a user's matrix, in doubles, with the names that came with it."""

    values: Matrix
    columns: Axis
    rows: Axis


def read_table(source: Any, name: str = "X", *, like: Axis | None = None) -> Table:
    """Copy `source`, or say why it is not a table of finite numbers.

    With `like`, the table must have those columns, and named ones are put in that order. It is then
    only some rows, so a column may be vanishingly small in it.
    """
    table = _unchecked(source, name, like)
    _check_finite(table.values, name, table.columns)
    if like is None:
        check_not_vanishing(table.values, name, table.columns)
    return table


def read_with_squares(source: Any, name: str = "X") -> tuple[Table, Array]:
    """`read_table` and each column's mean square, which saves the pass that finds bad values."""
    table = _unchecked(source, name, None)
    with np.errstate(all="ignore"):
        squares = mean_squares(table.values)
    if not squares.max() < (_LARGEST / 2) ** 2 / table.rows.size:
        _check_finite(table.values, name, table.columns)
    check_not_vanishing(table.values, name, table.columns)
    return table, squares


def _unchecked(source: Any, name: str, like: Axis | None) -> Table:
    """A table of the right shape, whose values may not be finite."""
    if is_lazy(source):
        raise SpecificationError(
            f"{name} is a Dask collection, but this function needs all the rows at once. Give a "
            "sample of the rows in memory, or load them all with .compute()."
        )
    names = _column_names(source, name)
    if names is not None and like is not None and like.names is not None:
        present = set(names)
        missing = [key for key in like.names if key not in present]
        if missing:
            raise SpecificationError(
                f"{name} lacks {listing(missing)}. Give every column that the problem has."
            )
        names = list(like.names)
    values = _numbers(source, name) if names is None else _frame_values(source, names, name)
    if values.ndim != 2:
        hint = _reshaping(source, name, like) if values.ndim == 1 else ""
        raise SpecificationError(
            f"{name} has shape {values.shape}. Give a table with a row for each sample.{hint}"
        )
    if 0 in values.shape:
        lacking = "rows" if values.shape[0] == 0 else "columns"
        raise SpecificationError(
            f"{name} has no {lacking}: its shape is {values.shape}. Give some."
        )
    if like is not None and like.size != values.shape[1]:
        raise SpecificationError(
            f"{name} has {count(values.shape[1], 'column')} but the problem has {like.size}. "
            "Give the same columns."
        )
    columns = Axis(values.shape[1], None if names is None else tuple(names), name)
    return Table(values, columns, Axis(values.shape[0], index_of(source), name, "row"))


def read_column(source: Any, name: str, rows: Axis, *, is_part: bool = False) -> Array:
    """Copy one number for each row of a table, such as y. A column vector will do."""
    if (names := _column_names(source, name)) is not None:
        values = dense(_frame_values(source, names, name))
    elif (series := _series(source)) is not None:
        values = _series_values(series, name)
    else:
        values = _numbers(source.toarray() if sp.issparse(source) else source, name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise SpecificationError(
            f"{name} has shape {values.shape}. Give one number for each row of {rows.owner}."
        )
    rows.expect(len(values), name)
    check_aligned(index_of(source), name, rows.names, rows.owner)
    _check_finite(values[:, None], name, None)
    if not is_part:
        check_not_vanishing(values[:, None], name, None)
    return values


def check_aligned(index: Any, name: str, other_index: Any, other: str) -> None:
    """Refuse two arguments whose rows are paired by position, if their labels say otherwise."""
    if index is not None and other_index is not None and not index.equals(other_index):
        raise SpecificationError(
            f"{name} and {other} have different pandas indexes ({listing(index[:4])}, … "
            f"against {listing(other_index[:4])}, …), so it is unclear which rows belong together. "
            f"Use {name}.to_numpy() to pair them by position, or {name}.loc[{other}.index] if no "
            f"two rows of {other} have the same label."
        )


def _reshaping(source: Any, name: str, like: Axis | None) -> str:
    """How to make a table of a vector. If several columns are expected, it must be a row."""
    is_series = _series(source) is not None
    if like is not None and like.size > 1:
        method = "to_frame().T" if is_pandas_like_series(source) else "reshape(1, -1)"
        return f" For a single sample, use {name}.{method}."
    return f" For a single feature, use {name}.{'to_frame()' if is_series else 'reshape(-1, 1)'}."


def is_lazy(source: Any) -> bool:
    """Whether `source` is a Dask collection."""
    return hasattr(type(source), "__dask_graph__")


def index_of(source: Any) -> Any:
    """The row labels of a pandas object, and None for anything else."""
    if not hasattr(source, "index"):  # Narwhals is slow to say no.
        return None
    is_pandas = is_pandas_like_dataframe(source) or is_pandas_like_series(source)
    return source.index if is_pandas else None


def _series(source: Any) -> Any:
    if isinstance(source, np.ndarray):  # Narwhals is slow to say no.
        return None
    series = nw.from_native(source, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def _column_names(source: Any, name: str) -> list[Any] | None:
    """The names of a data frame's columns, or None if `source` is not one."""
    if isinstance(source, np.ndarray):
        return None
    if isinstance(source, Table):
        return None if source.columns.names is None else list(source.columns.names)
    if is_pandas_like_dataframe(source) or is_pyarrow_table(source):
        given = source.column_names if is_pyarrow_table(source) else source.columns
        repeated = [key for key, times in Counter(given).items() if times > 1]
        if repeated:
            raise SpecificationError(
                f"{name} has duplicate column names: {listing(repeated)}. Rename or drop them."
            )
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise SpecificationError(f"{name} is a lazy frame. Collect it first.")
    return list(frame.columns) if isinstance(frame, nw.DataFrame) else None


def _frame_values(source: Any, names: list[Any], name: str) -> Matrix:
    if isinstance(source, Table):
        return source.values[:, source.columns.positions(names, name)].copy()
    frame = nw.from_native(source, eager_only=True)

    def column(key: Any) -> Array:
        return _series_values(frame.get_column(key), f"{name}: column {brief(key)}")

    if is_pandas_like_dataframe(source):
        dtypes = dict(zip(source.columns, source.dtypes, strict=True))
        if list(dtypes) == names and all(map(_is_plain, dtypes.values())):
            # Wide frames are slow to read by column, and plain numbers need no checks there.
            return source.to_numpy(float, copy=True)
        if 2 * sum(_omits_zeros(dtypes[key]) for key in names) > len(names):
            stored = [
                _stored(source[key].array) if _omits_zeros(dtypes[key]) else _nonzero(column(key))
                for key in names
            ]
            entries, rows = zip(*stored, strict=True)
            parts = np.concatenate(entries), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
            return sp.csc_array(sp.csc_matrix(parts, (len(frame), len(names)), dtype=float))
    values = np.empty((len(frame), len(names)), order="F")
    for at, key in enumerate(names):
        values[:, at] = column(key)
    return values


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _omits_zeros(dtype: Any) -> bool:
    """Whether this is a sparse pandas column of numbers, in which what is left out is 0."""
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, Real | np.bool_) and fill == 0 and _is_plain(dtype.subtype)


def _stored(array: Any) -> tuple[Array, Array]:
    """The entries that a sparse pandas array stores, and their rows."""
    return array.sp_values, array.sp_index.indices


def _nonzero(values: Array) -> tuple[Array, Array]:
    rows = np.flatnonzero(values)
    return values[rows], rows


def _series_values(series: Any, label: str) -> Array:
    if (missing := np.flatnonzero(series.is_null().to_numpy())).size:
        raise SpecificationError(
            f"{label} has a missing value in row {missing[0]}. Drop or fill the missing values."
        )
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum) or dtype.is_temporal() or dtype.is_nested():
        raise _not_numbers(label, dtype)
    # NumPy has no integers of 128 bits.
    return _numbers((series.cast(nw.Float64) if dtype in _WIDE else series).to_numpy(), label)


def _not_numbers(label: str, dtype: Any) -> SpecificationError:
    return SpecificationError(
        f"{label} holds {dtype} values, not numbers. Encode it as numbers, or drop it."
    )


def _numbers(source: Any, label: str) -> Matrix:
    if np.ma.is_masked(source):
        raise SpecificationError(f"{label} has masked (missing) values. Drop or fill them.")
    if hasattr(source, "categories") or hasattr(source, "dictionary"):  # In pandas, and in Arrow.
        raise _not_numbers(label, nw.Categorical())
    try:
        given = source if sp.issparse(source) else np.asarray(source)
        if given.dtype.kind == "O":
            _check_objects(given)
        elif given.dtype.kind not in "biuf":
            raise TypeError(f"its values have type {given.dtype}")
        if not sp.issparse(given) or given.ndim != 2:
            return given.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise SpecificationError(
            f"{label} cannot be read as real numbers: {error}. Encode it as numbers, or drop it."
        ) from error
    values = sp.csc_array(given, dtype=float, copy=True)
    values.sum_duplicates()
    return values


def _check_objects(values: Array) -> None:
    """NumPy would read "3", b"3" or a date as a number, though none is a measurement."""
    for kind, value in {type(value): value for value in values.flat[::-1]}.items():
        if not issubclass(kind, _NUMERIC) or kind is np.timedelta64:  # NumPy calls that an integer.
            noun = "text" if issubclass(kind, str) else kind.__name__
            raise TypeError(f"it holds the {noun} {value!r:.60}")


def _check_finite(values: Matrix, name: str, columns: Axis | None) -> None:
    stored = values.data if sp.issparse(values) else values.ravel("K")
    with np.errstate(all="ignore"):
        if stored @ stored < _LARGEST**2 or (np.abs(stored) < _LARGEST).all():
            return
    if sp.issparse(values):
        entries = values.tocoo()
        at = np.argmin(np.abs(entries.data) < _LARGEST)
        row, column = entries.row[at], entries.col[at]
    else:
        row, column = np.argwhere(~(np.abs(values) < _LARGEST))[0]
    value = values[row, column]
    label = _label(name, columns, column)
    if np.isnan(value):
        raise SpecificationError(
            f"{label} has a missing value (NaN) in row {row}. Drop or fill the missing values."
        )
    kind = "an infinite value" if np.isinf(value) else "a value too large to square"
    raise SpecificationError(f"{label} has {kind}, {value}, in row {row}. Drop or rescale it.")


def check_not_vanishing(values: Matrix, name: str, columns: Axis | None) -> None:
    """Refuse a column that would be mistaken for zeros."""
    if (np.abs(values.data if sp.issparse(values) else values[0]) > 1 / _LARGEST).all():
        return
    largest = np.maximum(dense(values.max(axis=0)), -dense(values.min(axis=0))).ravel()
    if (tiny := np.flatnonzero((largest > 0) & (largest < 1 / _LARGEST))).size:
        raise SpecificationError(
            f"{_label(name, columns, tiny[0])} has values too small to square: the largest is "
            f"{largest[tiny[0]]:g}. Rescale it."
        )


def _label(name: str, columns: Axis | None, at: int) -> str:
    return name if columns is None else f"{name}: column {brief(columns.name(at))}"
