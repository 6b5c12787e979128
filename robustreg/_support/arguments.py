"""Checks that turn users' arguments into immutable numbers, or say what is wrong with them.

`label` is always the start of the message, such as "FeatureWise: radii".
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError


class FrozenMapping(Mapping[Hashable, Any]):
    """A dict that cannot change, and so can be hashed."""

    def __init__(self, items: Any) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Hashable) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        """It pickles as a dict. The declaration that holds it freezes that again."""
        return dict, (self._items,)

    def __repr__(self) -> str:
        return repr(self._items)


PerFeature: TypeAlias = Any
"""A checked per-feature argument: a float, a read-only array or a `FrozenMapping`."""


def number(
    value: Any,
    label: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    below: float | None = None,
    infinite: bool = False,
) -> float:
    """Return `value` as a float, if it is a real number in the stated range."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and (math.isfinite(result := float(value)) or (infinite and not math.isnan(result)))
        and (at_least is None or result >= at_least)
        and (above is None or result > above)
        and (below is None or result < below)
    ):
        return result
    limits = {"of at least": at_least, "above": above, "below": below}
    wanted = " and ".join(f"{word} {at:g}" for word, at in limits.items() if at is not None)
    kind = "number" if infinite else "finite number"
    raise SpecificationError(f"{label} is {brief(value)}. Give a {kind} {wanted}".strip() + ".")


def probability(value: Any, label: str) -> float:
    """Return `value` as a float strictly between 0 and 1."""
    return number(value, label, above=0, below=1)


def whole_number(value: Any, label: str, *, at_least: int = 1) -> int:
    """Return `value` as an int, if it is a whole number that is large enough."""
    if isinstance(value, Real) and not isinstance(value, bool):
        result = float(value)
        if result.is_integer() and result >= at_least:
            return int(result)
    raise SpecificationError(
        f"{label} is {brief(value)}. Give a whole number of at least {at_least}."
    )


def flag(value: Any, label: str) -> bool:
    """Return `value` if it is True or False. Anything else is more likely a slip than a choice."""
    if not isinstance(value, bool | np.bool_):
        raise SpecificationError(f"{label} is {brief(value)}. Give True or False.")
    return bool(value)


def instance(value: Any, kind: Any, label: str, example: str) -> Any:
    """Return `value` if it is a `kind`."""
    if isinstance(value, kind):
        return value
    uncalled = isinstance(value, type) and issubclass(value, kind)
    remedy = f"Call it, as in {value.__name__}(...)" if uncalled else f"Give {example}"
    raise SpecificationError(f"{label} is {brief(value)}. {remedy}.")


def numbers(
    value: Any, label: str, *, ndim: int = 1, at_least: float | None = None, infinite: bool = False
) -> Array:
    """Return a read-only copy of `value` as a non-empty array of doubles."""
    wanted = "a sequence of numbers" if ndim == 1 else "a matrix of numbers"
    try:
        given = value.toarray() if sp.issparse(value) else np.asarray(value)
        if given.dtype.kind not in "biufO" or np.ma.is_masked(value):
            raise TypeError(given.dtype)
        result = given.astype(float) + 0.0  # Adding zero turns -0.0, which hashes apart, into 0.0.
    except (TypeError, ValueError) as error:
        raise SpecificationError(f"{label} is {brief(value)}. Give {wanted}.") from error
    if result.ndim != ndim or result.size == 0:
        raise SpecificationError(
            f"{label} is {brief(value)}, of shape {result.shape}. Give {wanted}."
        )
    valid = ~np.isnan(result) if infinite else np.isfinite(result)
    if at_least is not None:
        valid &= result >= at_least
    if not valid.all():
        where = np.argwhere(~valid)[0].tolist()
        number(result[tuple(where)], f"{label}{where}", at_least=at_least, infinite=infinite)
    result.flags.writeable = False
    return result


def as_mapping(value: Any, label: str) -> FrozenMapping | None:
    """Return a dict or a pandas Series as a `FrozenMapping`, and None for anything else."""
    if not hasattr(value, "items") or getattr(value, "ndim", 1) != 1:
        return None
    pairs = list(value.items())
    mapping = FrozenMapping(pairs)
    if len(mapping) < len(pairs):
        raise SpecificationError(
            f"{label} repeats a name among {brief([key for key, _ in pairs])}. Give each name once."
        )
    return mapping


def per_feature(
    value: Any, label: str, *, at_least: float | None = 0, infinite: bool = False
) -> PerFeature:
    """Check a number, a sequence of numbers, or a mapping from names to numbers."""
    if (mapping := as_mapping(value, label)) is not None:
        return FrozenMapping(
            (key, number(entry, f"{label}[{brief(key)}]", at_least=at_least, infinite=infinite))
            for key, entry in mapping.items()
        )
    if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        return number(value, label, at_least=at_least, infinite=infinite)
    return numbers(value, label, at_least=at_least, infinite=infinite)


def labelled_matrix(value: Any, label: str) -> Any:
    """Check a matrix with a column for each feature. A frame becomes a mapping from its names."""
    if isinstance(value, Mapping):
        names, value = list(value), np.array(list(value.values()), object).T
    else:
        names = list(getattr(value, "columns", []))
    matrix = numbers(value, label, ndim=2)
    if len(set(names)) < len(names):
        raise SpecificationError(f"{label} repeats a name among {brief(names)}. Give each once.")
    return (
        FrozenMapping(zip(names, map(tuple, matrix.T.tolist()), strict=True)) if names else matrix
    )


def matrix_values(matrix: Any) -> Array:
    """The numbers of a `labelled_matrix`, with the columns as they were given."""
    return np.array(list(matrix.values())).T if isinstance(matrix, Mapping) else matrix


def times(factor: float, values: PerFeature) -> PerFeature:
    """Multiply a per-feature argument by a number."""
    if isinstance(values, Mapping):
        return {key: factor * value for key, value in values.items()}
    return factor * values


def is_zero(values: PerFeature) -> bool:
    """Whether a per-feature argument is zero for every feature."""
    return not np.any(list(values.values()) if isinstance(values, Mapping) else values)
