"""Where blocks come from, and how one pass over them is run."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, TypeVar
from uuid import uuid4

import numpy as np

from robustreg._data.blocks.slab import UnequalBlocksError, cut
from robustreg._data.tables import index_of, is_lazy
from robustreg._support.threads import one_blas_thread
from robustreg.errors import SpecificationError

T = TypeVar("T")
Work = Callable[[tuple[int, int], Any, Any, Any, float], T]
"""A function of a block's number and the count of blocks, its X, y and weights, and a deadline on
`time.monotonic`."""

_MAPPED_ENTRIES = 2_000_000

_FAN_IN, _GATHERED = 4, 32
"""A cluster merges answers until this many are left. The last merges, which hold all the rows that
a pass collects, are the client's: it needs those rows anyway, and a worker may lack the memory."""


class Source(Protocol):
    def run(self, work: Work[T], merge: Callable[[Sequence[T]], T], deadline: float) -> T:
        """`work` on every block, merged in the order of the rows. It may raise `TimeoutError`."""


class Mapped:
    """A memory map, which is read in this process."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self._parts = X, _sized(y, "y", len(X)), _sized(weights, "sample_weight", len(X))

    def run(self, work: Work[T], merge: Callable[[Sequence[T]], T], deadline: float) -> T:
        n_rows, n_columns = self._parts[0].shape
        step = max(_MAPPED_ENTRIES // n_columns, 4 * n_columns)
        found: list[T] = []
        starts = range(0, n_rows, step)
        for block, start in enumerate(starts):
            X, y, weights = (p if p is None else cut(p, start, start + step) for p in self._parts)
            found = [merge([*found, work((block, len(starts)), X, y, weights, deadline)])]
        return found[0]


class Distributed:
    """Dask collections. Each pass is one graph, for whichever scheduler Dask is set to use."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self._others = {"y": y, "sample_weight": weights}
        self._blocks, self._lengths = _blocks_of(X)
        self._is_recut = False
        self._matched = [self._like_X(values, name) for name, values in self._others.items()]

    def run(self, work: Work[T], merge: Callable[[Sequence[T]], T], deadline: float) -> T:
        try:
            return self._run(work, merge, deadline)
        except UnequalBlocksError:
            if self._is_recut:
                raise
        self._is_recut = True  # The blocks were as many, but are cut at other rows.
        self._matched = [self._like_X(values, name) for name, values in self._others.items()]
        return self._run(work, merge, deadline)

    def _run(self, work: Work[T], merge: Callable[[Sequence[T]], T], deadline: float) -> T:
        from dask import delayed

        client = _client()
        # A worker on another machine has another clock, so there the client keeps the time.
        task = delayed(partial(_on_one_thread, work))
        parts = enumerate(zip(self._blocks, *self._matched, strict=True))
        limit, name = deadline if client is None else np.inf, f"robustreg-block-{uuid4().hex}"
        count = len(self._blocks)
        level = [task((at, count), *part, limit, dask_key_name=(name, at)) for at, part in parts]
        merging = delayed(partial(_on_one_thread, merge))
        while len(level) > (1 if client is None else _GATHERED):
            level = [merging(level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
        return level[0].compute() if client is None else _gathered(client, level, merge, deadline)

    def _like_X(self, values: Any, name: str) -> list[Any]:
        """Blocks of `values` that hold the same rows as those of X."""
        from dask import delayed

        if values is None:
            return [None] * len(self._blocks)
        blocks, lengths = _blocks_of(values) if is_lazy(values) else ([], None)
        is_unknown = lengths is None or self._lengths is None
        if len(blocks) == len(self._blocks) and is_unknown and not self._is_recut:
            return blocks
        self._lengths = self._lengths or _counted(self._blocks)
        ends = np.cumsum([0, *self._lengths]).tolist()
        if not is_lazy(values):
            whole = _sized(values, name, ends[-1])
            return [delayed(cut(whole, *pair), traverse=False) for pair in pairwise(ends)]
        lengths = lengths or _counted(blocks)
        if lengths == self._lengths:
            return blocks
        _check_length(sum(lengths), name, ends[-1])
        own = np.cumsum([0, *lengths])
        return [delayed(_joined)(list(_overlaps(blocks, own, *pair))) for pair in pairwise(ends)]


def _gathered(
    client: Any, parts: list[Any], merge: Callable[[Sequence[T]], T], deadline: float
) -> T:
    from dask import delayed

    # `done` raises the first error of any part, and depends on one bit of each. Parts are tuples.
    done, *futures = client.compute([delayed(list)(list(map(delayed(bool), parts))), *parts])
    try:
        done.result(None if deadline == np.inf else deadline - time.monotonic())
        found: list[T] = []
        for at in range(0, len(futures), _FAN_IN):
            fetched = [future.result() for future in futures[at : at + _FAN_IN]]
            found = [_on_one_thread(merge, found + fetched)]
        return found[0]
    finally:
        done.cancel()
        for future in futures:
            future.release()  # Cancelling a task that others depend on fails in the scheduler.


def _client() -> Any:
    """The `distributed.Client` that Dask is set to use, or None."""
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "cancel") else None


def _blocks_of(collection: Any) -> tuple[list[Any], list[int] | None]:
    """A collection's blocks of whole rows, and their lengths if it knows them.

    The graph is not optimized, so that X and y which come from one file share its reading.
    """
    if not hasattr(collection, "chunks"):
        return collection.to_delayed(optimize_graph=False), None
    array = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
    blocks, lengths = array.to_delayed(optimize_graph=False).ravel().tolist(), array.chunks[0]
    return blocks, None if np.isnan(lengths).any() else list(lengths)


def _counted(blocks: list[Any]) -> list[int]:
    from dask import compute

    return list(compute(*(block.shape[0] for block in blocks)))


def _overlaps(
    blocks: list[Any], ends: Any, start: int, stop: int
) -> Iterator[tuple[Any, int, int]]:
    for at in np.flatnonzero((ends[:-1] < stop) & (ends[1:] > start)):
        yield blocks[at], int(max(start - ends[at], 0)), int(stop - ends[at])


def _joined(parts: list[tuple[Any, int, int]]) -> Any:
    pieces = [cut(*part) for part in parts]
    if pieces and index_of(pieces[0]) is not None:
        from pandas import concat

        return concat(pieces)
    return np.concatenate(pieces or [[]])


def _sized(values: Any, name: str, n_rows: int) -> Any:
    if values is None:
        return None
    if is_lazy(values):
        raise SpecificationError(
            f"{name} is a Dask collection, but X is not. Give X as one too, with "
            f"dask.array.from_array(X), or load {name}."
        )
    values = values if index_of(values) is not None else np.asanyarray(values)
    _check_length(len(values) if values.ndim else 1, name, n_rows)
    return values


def _check_length(length: int, name: str, n_rows: int) -> None:
    if length != n_rows:
        raise SpecificationError(
            f"{name} has {length:,} entries but X has {n_rows:,} rows. Give one for each row."
        )


def _on_one_thread(function: Callable[..., T], *arguments: Any) -> T:
    with one_blas_thread():
        return function(*arguments)
