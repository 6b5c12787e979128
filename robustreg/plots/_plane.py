"""Two features of a norm or a set, which may have many more."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robustreg._data.axis import Axis, feature_list
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array
from robustreg.errors import SpecificationError

_OWNER = "the plot (see its argument `features`)"


@dataclass(frozen=True, eq=False)
class Plane:
    """All the `features`, and the positions of the two that are drawn."""

    features: Axis
    pair: list[int]

    def embed(self, point: Array) -> Array:
        """The vector that is `point` in the plane, and zero in all other features."""
        vector = np.zeros(self.features.size)
        vector[self.pair] = point
        return vector


def plane_of(bind: Callable[[Axis], Any], features: Any, columns: Axis | None) -> Plane:
    """The plane of `features` among `columns`, or else among those that `bind` asks for."""
    keys = None if features is None else feature_list(features, "features")
    if keys is not None and (len(keys) != 2 or keys[0] == keys[1]):
        raise SpecificationError(f"features is {brief(features)}. Give two different names.")
    if columns is None:
        columns = Axis(2, None, _OWNER, "feature") if keys is None else _asked_for(bind, keys)
    elif keys is None and columns.size != 2:
        raise SpecificationError(
            f"features is None, but X has {count(columns.size, 'column')}. Name two."
        )
    return Plane(columns, [0, 1] if keys is None else list(columns.positions(keys, "features")))


class _Larger(Exception):
    """A declaration needs more features than it was offered. The argument has them."""


class _Offer(Axis):
    """Features that grow to take in any name, or any length, that a declaration has."""

    def position(self, key: Any, label: str) -> int:
        if self.names is not None and key not in self.names:
            raise _Larger(replace(self, size=self.size + 1, names=[*self.names, key]))
        return super().position(key, label)

    def expect(self, length: int, label: str, alternative: str = "") -> None:
        if self.names is None and length > self.size:
            raise _Larger(replace(self, size=length))
        if self.names is not None and not length == self.size == 2:
            raise SpecificationError(
                f"{label} has {count(length, 'entry', 'entries')} by position, so it is unclear "
                f"which belong to {listing(self.names[:2])}. Give as features two positions "
                f"below {length}, or give a Problem."
            )
        super().expect(length, label, alternative)


def _asked_for(bind: Callable[[Axis], Any], keys: Sequence[Any]) -> Axis:
    """Integers are positions if the declaration has room for them. Otherwise they are names."""
    if all(isinstance(key, int) and key >= 0 for key in keys):
        with suppress(SpecificationError):
            return _accepted(bind, _Offer(max(keys) + 1, None, _OWNER, "feature"))
    return _accepted(bind, _Offer(2, keys, _OWNER, "feature"))


def _accepted(bind: Callable[[Axis], Any], offer: _Offer) -> Axis:
    while True:
        try:
            bind(offer)
        except _Larger as larger:
            (offer,) = larger.args
        else:
            return offer
