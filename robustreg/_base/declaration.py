"""What norms, losses and sets have in common: they are values."""

import inspect
import warnings
from collections.abc import Hashable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, Self, SupportsIndex

import numpy as np

from robustreg._render.cards import declaration_card
from robustreg._render.formula import Formula
from robustreg._support.text import show


class Declaration:
    """An immutable object that is nothing more than the arguments it was made from.

    A subclass stores each argument of `__init__` under its own name, and derives all else in
    cached properties. Equality, hashing, `repr` and pickling then follow from the arguments.
    """

    # Makes NumPy hand `np.float64(2) * declaration` over to `__rmul__`.
    __array_ufunc__ = None

    # The public methods of a base class by which a user defines a new declaration.
    _defining_methods: tuple[str, ...] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Warn of a new definition under a built-in class, whose closed forms ignore it."""
        super().__init_subclass__(**kwargs)
        parent = _built_in(cls)
        for name in cls._defining_methods:
            base = next(kind for kind in parent.__mro__ if name in vars(kind))
            if base is not parent and getattr(cls, name) is not getattr(parent, name):
                warnings.warn(
                    f"{cls.__name__} overrides {name}, but the solvers still treat it as "
                    f"{parent.__name__}. To change its meaning, subclass {base.__name__} itself.",
                    stacklevel=2,
                )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(
                f"{type(self).__name__} is immutable, so {name} cannot change. Make a new one."
            )
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable, so {name} cannot be deleted.")

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Declaration) and self._key() == other._key())

    def __hash__(self) -> int:
        return hash(self._key())

    def __radd__(self, other: object) -> Self:
        """Lets the built-in `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        state, by_position = self.__getstate__(), True
        written: list[str] = []
        for name, parameter in inspect.signature(type(self).__init__).parameters.items():
            if name not in state:
                continue
            if _by_value(state[name]) == _by_value(parameter.default):
                by_position = False
                continue
            optional = parameter.default is not parameter.empty
            by_position &= parameter.kind is not parameter.KEYWORD_ONLY
            by_position &= not (optional and written)
            written.append(show(state[name]) if by_position else f"{name}={show(state[name])}")
        return f"{type(self).__name__}({', '.join(written)})"

    def _repr_latex_(self) -> str:
        return f"${self._statement().latex}$"

    def _repr_html_(self) -> str:
        return declaration_card(repr(self), self._statement()).html()

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A pickle names only what is public, so that it outlives changes to the private layout.

        The combinators therefore pickle as the operation that made them.
        """
        name = type(self).__name__
        if vars(import_module("robustreg")).get(name) is type(self):
            return unpickle, (name, self.__getstate__())
        return super().__reduce_ex__(protocol)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def _operand(self) -> str:
        """The `repr`, in parentheses if an operator or a method call would need them."""
        return repr(self)

    def _statement(self) -> Formula:
        """The declaration as mathematics."""
        raise NotImplementedError

    def _key(self) -> Hashable:
        kind: type = type(self)
        return kind, _by_value(self.__getstate__())

    def _with(self, **changes: Any) -> Self:
        """A copy with other arguments. It is of the built-in class, whose arguments are known."""
        kind, state = _built_in(type(self)), self.__getstate__() | changes
        if kind is not type(self):
            state = {name: state[name] for name in inspect.signature(kind).parameters}
        return kind(**state)


def unpickle(name: str, arguments: dict[str, Any]) -> Declaration:
    """Users' pickles call this, so it must keep its name and its place."""
    return getattr(import_module("robustreg"), name)(**arguments)


def _built_in(kind: type) -> type:
    """The class itself, or its nearest ancestor, that belongs to the library."""
    return next(own for own in kind.__mro__ if own.__module__.startswith("robustreg."))


def _by_value(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, value.tobytes()
    if isinstance(value, Mapping):
        return frozenset((key, _by_value(entry)) for key, entry in value.items())
    if isinstance(value, list | tuple):
        try:
            hash(value)  # Then it is its own key, which spares a visit to each of many labels.
        except TypeError:
            return tuple(map(_by_value, value))
    return value if isinstance(value, Hashable) else id(value)
