"""The columns (or rows) of a table, and how arguments that name them become positions."""

import difflib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from robustreg._support.arguments import PerFeature
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array
from robustreg.errors import SpecificationError


class Positions(tuple[int, ...]):
    """Features that have been looked up already, so that integer names cannot capture them."""


@dataclass(frozen=True, eq=False)
class Axis:
    """How many entries a vector has, what they are called, and how messages refer to them.

    `terms` has the term of a formula that each column came from.
    """

    size: int
    names: Sequence[Hashable] | None = None
    owner: str = "X"
    noun: str = "column"
    terms: Sequence[str] | None = None

    def name(self, position: int | np.integer) -> Hashable:
        """The name at `position`, or else the position itself."""
        return int(position) if self.names is None else self.names[int(position)]

    def position(self, key: Any, label: str) -> int:
        """Where `key` is. An integer is a name if some names are integers, or else a position."""
        if key in self._lookup and not isinstance(key, bool | np.bool_):
            return self._lookup[key]
        if _is_integer(key) and not self.has_integer_names:
            return self._checked(int(key), label)
        if self.names is None:
            raise SpecificationError(
                f"{label} refers to {brief(key)}, but the {self.noun}s of {self.owner} have no "
                "names. Pass a data frame, or use positions."
            )
        spelled = {str(name).casefold(): name for name in [*self.names, *(self.terms or ())]}
        nearest = difflib.get_close_matches(str(key).casefold(), spelled, n=1)
        hint = f"Did you mean {brief(spelled[nearest[0]])}?" if nearest else "Use one of them."
        raise SpecificationError(
            f"{label} refers to {brief(key)}, which is not among the {self.noun}s of {self.owner} "
            f"({listing(self.names)}). {hint}"
        )

    def members(self, key: Any, label: str) -> list[int]:
        """Where `key` is: one entry, or all the columns of the term of that name."""
        if self.terms is not None and key not in self._lookup and key in self.terms:
            return [at for at, term in enumerate(self.terms) if term == key]
        return [self.position(key, label)]

    def positions(self, keys: Iterable[Any], label: str) -> Positions:
        """Where each of `keys` is. No entry may be referred to twice."""
        if isinstance(keys, Positions):
            found = Positions(self._checked(key, label) for key in keys)
        else:
            found = Positions(at for key in keys for at in self.members(key, label))
        if len(set(found)) < len(found):
            twice = np.bincount(found).argmax()
            raise SpecificationError(
                f"{label} refers to {self.noun} {brief(self.name(twice))} twice. Give it once."
            )
        return found

    def spread(self, mapping: Mapping[Hashable, Any], label: str) -> list[Any]:
        """The mapping's value for each entry in turn. The key `...` gives a default."""
        keys = [key for key in mapping if key is not ...]
        self.positions(keys, label)  # This refuses an entry that is named twice.
        given = {at: mapping[key] for key in keys for at in self.members(key, label)}
        if len(given) < self.size and ... not in mapping:
            missing = [self.name(at) for at in range(self.size) if at not in given]
            raise SpecificationError(
                f"{label} has no value for {listing(missing)}. Name every {self.noun}, "
                "or give a default under `...`."
            )
        return [given[at] if at in given else mapping[...] for at in range(self.size)]

    def resolve(self, values: PerFeature, label: str) -> PerFeature:
        """A per-feature argument without names: a single number, or one for each entry."""
        if isinstance(values, Mapping):
            return np.array(self.spread(values, label), float)
        if isinstance(values, np.ndarray):
            self.expect(len(values), label, ", or a single number")
        return values

    def arrange(self, matrix: Any, label: str) -> Array:
        """A `labelled_matrix` as an array with a column for each entry, in order."""
        if isinstance(matrix, Mapping):
            return np.array(self.spread(matrix, label)).T
        self.expect(matrix.shape[1], f"{label}: each row")
        return matrix

    def expect(self, length: int, label: str, alternative: str = "") -> None:
        """Refuse an argument whose `length` is not that of the axis."""
        if length != self.size:
            raise SpecificationError(
                f"{label} has {count(length, 'entry', 'entries')} but {self.owner} has "
                f"{count(self.size, self.noun)}. Give one for each {self.noun}{alternative}."
            )

    def subset(self, positions: Sequence[int] | Array, owner: str) -> "Axis":
        """The axis of the chosen entries."""
        if self.names is None or list(self.names) == list(range(self.size)):
            return Axis(len(positions), None, owner, self.noun)
        terms = None if self.terms is None else [self.terms[at] for at in positions]
        return Axis(len(positions), [self.names[at] for at in positions], owner, self.noun, terms)

    def _checked(self, position: int, label: str) -> int:
        if not 0 <= position < self.size:
            raise SpecificationError(
                f"{label} refers to position {position}, but {self.owner} has "
                f"{count(self.size, self.noun)}. Use positions from 0 to {self.size - 1}."
            )
        return position

    @cached_property
    def _lookup(self) -> dict[Hashable, int]:
        return {} if self.names is None else {name: at for at, name in enumerate(self.names)}

    @cached_property
    def has_integer_names(self) -> bool:
        return any(map(_is_integer, self._lookup))


def feature_list(value: Any, label: str) -> tuple[Hashable, ...]:
    """Check a non-empty collection of column names or positions."""
    if isinstance(value, Positions):
        return value
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping | set | frozenset):
        keys = tuple(key.item() if isinstance(key, np.generic) else key for key in value)
        if keys and all(isinstance(key, Hashable) and not isinstance(key, bool) for key in keys):
            return keys
    raise SpecificationError(
        f"{label} is {brief(value)}. Give a non-empty list of column names or positions."
    )


def _is_integer(key: Any) -> bool:
    return isinstance(key, Integral) and not isinstance(key, bool)
