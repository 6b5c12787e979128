"""How a result shows itself: one description, written as plain text or as HTML.

Every string on a card is plain text, wherever it came from. Only a `Formula` is typeset.
"""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from itertools import starmap
from numbers import Integral, Real
from typing import Any, Self

from robustreg._render.formula import Formula, rounded
from robustreg._support.text import brief, for_stdout, listing
from robustreg.errors import SpecificationError

MAX_ROWS = 30
"""By default, a table with more rows than this is shown without its middle."""

_TAIL = 5
"""At most this many rows follow the gap in a table."""

_PAGE_WIDTH = 100

_SHORT_FACT = 40
"""Facts share a line if none has more characters than this."""

_SHORT_CELL = 24
"""A cell stays on one line if it has no more characters than this."""

# MathJax 2 and 3 each skip one of these classes, so that a "$" in a name opens no formula.
_TEXT = 'class="tex2jax_ignore mathjax_ignore"'
# Styles are inline, because notebook viewers drop style sheets. They set no colour of text or
# background, so a card follows the theme.
_LEFT = 'style="text-align:left"'
_FAINT = "opacity:.7"


@dataclass(frozen=True)
class Passage:
    """A sentence, the formula that it introduces, and the result that justifies it."""

    text: str
    formula: Formula | None = None
    source: str = ""

    def lines(self, label: str = "") -> list[str]:
        below = [] if self.formula is None else ["    " + self.formula.text]
        cited = _wrapped(f"[{self.source}]", "    ") if self.source else []
        return [*_wrapped(self.text, label), *below, *cited]

    def html(self) -> str:
        cited = f' <span style="{_FAINT}">[{_plain(self.source)}]</span>' if self.source else ""
        words = f"<div {_TEXT}>{_plain(self.text)}{cited}</div>" if self.text else ""
        if self.formula is None:
            return words
        typeset = rf"$\displaystyle {escape(self.formula.latex, quote=False)}$"
        return f'{words}<div style="padding:.5em 0 .6em 1.5em;overflow-x:auto">{typeset}</div>'


@dataclass(frozen=True)
class Gap:
    """Stands in a table for the rows that were left out."""

    size: int


@dataclass(frozen=True)
class Card:
    """What there is to say about a result. A value may be text, a number, None or a `Formula`.

    The parts show in this order: `title`, `passages`, `legend` (what the formulas' letters stand
    for), `facts`, the table of `columns` and `rows`, `notes`, and `derivation`. The table shows at
    most `max_rows` rows, or all of them if that is None.
    """

    title: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any] | Gap] = ()
    notes: Sequence[str] = ()
    passages: Sequence[Passage] = ()
    legend: Mapping[Formula, str] = field(default_factory=dict)
    derivation: Sequence[Passage] = ()
    max_rows: int | None = MAX_ROWS

    def text(self) -> str:
        opening = [_printable(self.title)] if self.title else []
        opening += [line for passage in self.passages for line in passage.lines()]
        for letter, meaning in self.legend.items():
            opening += _wrapped(meaning, f"    {letter} = ") if meaning else [f"    {letter}"]
        for name, value in self.facts.items():
            opening += _wrapped(f"{name}: {written(value)}")
        notes = [line for note in self.notes for line in _wrapped(note)]
        steps = [line for at, s in enumerate(self.derivation, 1) for line in s.lines(f"{at}. ")]
        blocks = [opening, self._text_table(), notes, ["Derivation", *steps] if steps else []]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def html(self) -> str:
        parts = [f"<div {_TEXT}><strong>{_plain(self.title)}</strong></div>"] if self.title else []
        parts += [passage.html() for passage in self.passages]
        for letter, meaning in self.legend.items():
            meant = f" = <code {_TEXT}>{_plain(meaning)}</code>" if meaning else ""
            parts.append(f'<div style="padding-left:1.5em">{html_text(letter)}{meant}</div>')
        if self.facts:
            are_short = all(len(written(value)) <= _SHORT_FACT for value in self.facts.values())
            listed = (" " if are_short else "<br>").join(starmap(_fact, self.facts.items()))
            parts.append(f'<div style="margin:.3em 0">{listed}</div>')
        parts.append(self._html_table())
        marked = "margin:.4em 0;padding-left:.6em;border-left:3px solid #e69f00"
        parts += [f'<div {_TEXT} style="{marked}">{_plain(note)}</div>' for note in self.notes]
        if self.derivation:
            steps = "".join(f"<li>{step.html()}</li>" for step in self.derivation)
            summary = '<summary style="cursor:pointer">Derivation</summary>'
            parts.append(f"<details open>{summary}<ol>{steps}</ol></details>")
        spacing = "line-height:1.5;margin-bottom:.8em"
        return f'<div class="robustreg" style="{spacing}">{"".join(parts)}</div>'

    def _table(self) -> tuple[list[Sequence[Any] | Gap], list[bool]]:
        """The rows to show, and which columns hold words and so line up on the left."""
        rows = abridged(self.rows, max_rows=self.max_rows)
        cells = zip(*(row for row in rows if not isinstance(row, Gap)), strict=True)
        return rows, [not any(map(is_number, column)) for column in cells]

    def _text_table(self) -> list[str]:
        rows, is_left = self._table()
        if not rows:
            return []
        header = [self.columns] if self.columns else []
        lines = [r if isinstance(r, Gap) else [*map(written, r)] for r in [*header, *rows]]
        full = [row for row in lines if not isinstance(row, Gap)]
        widths = [max(map(len, column)) for column in zip(*full, strict=True)]

        def line(row: list[str] | Gap) -> str:
            if isinstance(row, Gap):
                return f"… {row.size} more rows …"
            cells = zip(row, widths, is_left, strict=True)
            return "  ".join(c.ljust(w) if left else c.rjust(w) for c, w, left in cells).rstrip()

        return list(map(line, lines))

    def _html_table(self) -> str:
        rows, is_left = self._table()
        if not rows:
            return ""

        def line(row: Sequence[Any] | Gap, tag: str = "td") -> str:
            if isinstance(row, Gap):
                return (
                    f'<tr><td colspan="{len(is_left)}" {_LEFT}>… {row.size} more rows …</td></tr>'
                )
            cells = (_cell(tag, value, left) for value, left in zip(row, is_left, strict=True))
            return f"<tr>{''.join(cells)}</tr>"

        head = f"<thead>{line(self.columns, 'th')}</thead>" if self.columns else ""
        body = f"<tbody>{''.join(map(line, rows))}</tbody>"
        return f'<table style="margin:.5em 0;table-layout:auto">{head}{body}</table>'


class Displayed:
    """A result that describes itself with a `Card`."""

    def _card(self) -> Card:
        raise NotImplementedError

    def __repr__(self) -> str:
        return for_stdout(self._card().text())

    def _repr_html_(self) -> str:
        return self._card().html()


class CardText(str):
    """A card's text, which shows without quotes at a prompt and as the card in Jupyter."""

    _html: str

    def __new__(cls, card: Card) -> Self:
        text = super().__new__(cls, card.text())
        text._html = card.html()
        return text

    def __str__(self) -> str:
        return for_stdout(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._html

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (super().__str__(),)


def summary_of(card: Card, max_rows: Any = MAX_ROWS) -> CardText:
    """What a public `summary(max_rows=...)` returns. The card must hold all its rows."""
    is_count = (
        isinstance(max_rows, Integral) and not isinstance(max_rows, bool) and int(max_rows) > 0
    )
    if max_rows is not None and not is_count:
        raise SpecificationError(
            f"summary: max_rows is {brief(max_rows)}. Give a whole number of 1 or more, "
            "or None for every row."
        )
    return CardText(replace(card, max_rows=max_rows))


def abridged(
    items: Sequence[Any],
    row: Callable[[Any], Any] = lambda item: item,
    max_rows: int | None = MAX_ROWS,
) -> list[Any]:
    """The `row` of each item, with a `Gap` for the middle of a long table, which is never made."""
    if max_rows is None or len(items) <= max_rows:
        return list(map(row, items))
    tail = min(_TAIL, max_rows // 6)
    head, resumed = max_rows - 2 * tail, len(items) - tail
    return [*map(row, items[:head]), Gap(resumed - head), *map(row, items[resumed:])]


def feature_label(names: Sequence[Any] | None, position: int) -> str:
    """What a display calls a feature."""
    return f"x{position}" if names is None else str(names[position])


def feature_listing(names: Sequence[Any] | None, positions: Iterable[int]) -> str:
    """Some features, for a message."""
    return listing(positions, lambda at: feature_label(names, at))


def declaration_card(source: str, statement: Formula) -> Card:
    """A norm, loss or set: the call that makes it, above its mathematics."""
    return Card("", passages=[Passage(rounded(source), statement)], legend=statement.letters)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def written(value: Any) -> str:
    """A value as one line of plain text."""
    if isinstance(value, Formula):
        return value.text
    if is_number(value) and not isinstance(value, Integral):
        return f"{value + 0.0:.6g}"
    return "" if value is None else _printable(str(value))


def _printable(text: str) -> str:
    """A line break or a terminal's escape code in a name is spelled out, not obeyed."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _wrapped(text: str, label: str = "") -> list[str]:
    return textwrap.wrap(
        _printable(text),
        _PAGE_WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _plain(value: Any) -> str:
    return escape(written(value), quote=False)


def html_text(value: Any) -> str:
    """A value in HTML: a formula typeset, and anything else kept from markup and from MathJax."""
    if isinstance(value, Formula):
        return f"${escape(value.latex, quote=False)}$"
    text = _plain(value)
    return f"<span {_TEXT}>{text}</span>" if "$" in text or "\\" in text else text


def _cell(tag: str, value: Any, is_left: bool) -> str:
    """Long text wraps, even within a word, so that it leaves the other cells a line each."""
    is_long = not isinstance(value, Formula) and len(written(value)) > _SHORT_CELL
    wrapping = "max-width:20em;overflow-wrap:anywhere" if is_long else "white-space:nowrap"
    return f'<{tag} style="{"text-align:left;" * is_left}{wrapping}">{html_text(value)}</{tag}>'


def _fact(name: str, value: Any) -> str:
    label = f'<span style="{_FAINT}">{html_text(name)}:</span>'
    return (
        f'<span style="display:inline-block;margin-right:1.5em">{label} {html_text(value)}</span>'
    )
