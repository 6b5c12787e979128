"""Reading one block, a few thousand rows at a time."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from xxhash import xxh3_64

from robustreg._data.axis import Axis
from robustreg._data.blocks.pool import Pool, is_by_column
from robustreg._data.labels import distinct_labels
from robustreg._data.tables import index_of, read_column, read_table
from robustreg._support.matrices import dense
from robustreg._support.types import Array
from robustreg.errors import SpecificationError

T = TypeVar("T")

MOST_CLASSES = 100

_SLAB_ENTRIES = 800_000
"""This many doubles stay in the processor's cache, and make NumPy ask for huge pages."""

_UNEVEN, _LEAST_SHARE = 4, 1 / 8
"""A block offers the sample this many times an even share, and at least this share. If it has more
of the rows than that, the sample has too few of them, and weighs those more."""

_ORDINARY = 1e100
"""Doubles whose sum of squares is below this are all finite, and none is too large."""


class UnequalBlocksError(SpecificationError):
    """A block of y or of the weights has another length than its block of X."""


@dataclass(frozen=True, eq=False)
class Slab:
    """Consecutive rows of a block, checked and in doubles. They may be the block's own memory.

    Attributes
    ----------
    position
        The number of the block, and of the first row within it.
    labels
        If y held labels, the one that each of its values stands for.
    share
        The most of the sample that these rows need to supply.
    """

    X: Array
    y: Array
    weights: Array
    position: tuple[int, int]
    labels: dict[float, Any]
    share: float = 1.0
    pool: Pool = field(default_factory=Pool, repr=False)
    _latest: list[Any] = field(default_factory=list, init=False, repr=False)

    def seen_by(self, function: Callable[["Slab"], T]) -> T:
        """`function(self)`. The latest result is kept, for the fits that share a pass."""
        if not self._latest or self._latest[0] != function:
            self._latest[:] = function, function(self)
        return self._latest[1]

    def checksum(self) -> int:
        found = xxh3_64(repr(self.position).encode())
        for values in (*(self.X.T if is_by_column(self.X) else [self.X]), self.y, self.weights):
            found.update(values.ravel("K").data)
        return found.intdigest()

    def uniforms(self, seed: int = 0) -> Array:
        """A random number for each row, which is the same in every pass."""
        return np.random.default_rng([seed, *self.position]).random(len(self.y))

    def rows(self, chosen: Array) -> "Slab":
        return replace(self, X=self.X[chosen], y=self.y[chosen], weights=self.weights[chosen])

    def counted(self) -> "Slab":
        """The rows that have a weight."""
        return self if self.weights.all() else self.rows(self.weights > 0)


def slabs(
    place: tuple[int, int], X: Any, y: Any, weights: Any, features: Axis, margin: bool
) -> Iterator[Slab]:
    """`place` is the number of the block, and how many blocks there are."""
    (block, n_blocks), n_rows = place, X.shape[0]
    for name, values in (("y", y), ("sample_weight", weights)):
        if values is not None and len(values) != n_rows:
            raise UnequalBlocksError(
                f"Block {block} has {n_rows} rows of X but {len(values)} of {name}. Give one "
                "value for each row."
            )
    step = max(_SLAB_ENTRIES // features.size, 4 * features.size)
    doubles, pool = _doubles(X, features), Pool()
    share = min(max(_UNEVEN / n_blocks, _LEAST_SHARE), 1)
    for start in range(0, n_rows, step):
        parts = (v if v is None else cut(v, start, start + step) for v in (X, doubles, y, weights))
        try:
            slab = _read((block, start), features, margin, *parts)
        except SpecificationError as error:
            where = f"Rows are counted from row {start} of block {block}."
            raise SpecificationError(f"{error} {where}") from None
        yield replace(slab, share=share * len(slab.y) / n_rows, pool=pool)


def cut(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def code_of(label: Any) -> float:
    """A number for a label. One block may have 1 where another has 1.0 or True."""
    is_whole = isinstance(label, Real | np.bool_) and float(label).is_integer()
    return float(zlib.crc32(str(int(label) if is_whole else label).encode()))


def _doubles(X: Any, features: Axis) -> Array | None:
    """The block as an array, if it is just these columns in doubles. That seldom takes a copy."""
    if type(X) in (np.ndarray, np.memmap):
        return np.asarray(X) if X.dtype == float and X.shape[1:] == (features.size,) else None
    if index_of(X) is None or tuple(X.columns) != features.names or not X.columns.is_unique:
        return None
    return X.to_numpy() if set(X.dtypes) == {np.dtype(float)} else None


def _checked(X: Any, doubles: Array | None, features: Axis) -> tuple[Array, Axis]:
    """The values and the rows. Ordinary doubles are not copied. `read_table` judges all else."""
    if doubles is not None and np.einsum("ij,ij->", doubles, doubles) < _ORDINARY:
        return doubles, Axis(len(doubles), index_of(X), "X", "row")
    table = read_table(X, like=features)
    return dense(table.values), table.rows


def _read(position: tuple[int, int], features: Axis, margin: bool, *parts: Any) -> Slab:
    given, doubles, y, weights = parts
    (X, rows), labels = _checked(given, doubles, features), {}
    if margin:
        # The classes are known only after a pass, so a label is coded by its own text.
        distinct, positions = distinct_labels(y, rows)
        if len(distinct) > MOST_CLASSES:
            raise SpecificationError(
                f"y has over {MOST_CLASSES} different values. Give the labels of a few classes."
            )
        labels = {code_of(label): label for label in distinct}
        values = np.array(list(map(code_of, distinct)))[positions]
    else:
        values = read_column(y, "y", rows, is_part=True)
    if weights is None:
        return Slab(X, values, np.ones(len(values)), position, labels)
    counts = read_column(weights, "sample_weight", rows, is_part=True)
    if counts.min() < 0:
        raise SpecificationError(
            f"sample_weight is {counts.min():g} in row {counts.argmin()}. Give none below 0."
        )
    return Slab(X, values, counts, position, labels)
