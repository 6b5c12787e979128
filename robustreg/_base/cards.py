"""How a result shows itself: one description, written as plain text or as HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from numbers import Real
from typing import Any


@dataclass(frozen=True)
class Card:
    """A title, named facts, a table and some closing sentences. All of it is plain text."""

    title: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        table = [[*map(_cell, row)] for row in ([self.columns, *self.rows] if self.rows else [])]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        facts = [f"{name}: {_cell(value)}" for name, value in self.facts.items()]
        return "\n".join([self.title, *facts, *lines, *self.notes])

    def html(self) -> str:
        return f"<pre>{escape(self.text())}</pre>"


class Displayed:
    """A result that describes itself with a `Card`."""

    def _card(self) -> Card:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, Real) and not isinstance(value, int) else str(value)
