"""Values as short text, for reprs and error messages."""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

_LONGEST_IN_FULL = 12
_SHOWN_AT_EACH_END = 3

_IN_ASCII = {
    **{"‖": "||", "·": "*", "×": "x", "÷": "/", "−": "-", "–": "-", "±": "+/-", "∓": "-/+"},
    **{"≤": "<=", "≥": ">=", "⪯": "<=", "⪰": ">=", "→": "->", "↦": "->", "←": "<-", "∈": "in"},
    **{"Σ": "sum", "Π": "prod", "∫": "integral", "√": "sqrt", "∇": "grad", "∞": "inf", "∘": "o"},
    **{"′": "'", "″": "''", "⟨": "<", "⟩": ">", "∩": "&", "…": "...", "ℓ": "l", "½": "1/2"},
    **{"λ": "lambda"},
}


def show(value: Any) -> str:
    """Write `value` as Python source, with the middle of long collections left out."""
    if value is Ellipsis:
        return "..."
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return show(value.item())
    if isinstance(value, float) and np.isinf(value):
        return f"float('{value}')"
    if isinstance(value, Mapping):
        return "{" + listing(value.items(), lambda item: f"{show(item[0])}: {show(item[1])}") + "}"
    if isinstance(value, np.ndarray | list | tuple):
        return f"[{listing(value)}]"
    return getattr(value, "__name__", None) or repr(value)


def listing(items: Iterable[Any], write: Callable[[Any], str] = show) -> str:
    """Join `items` with commas, leaving out the middle of a long list."""
    entries = items if isinstance(items, np.ndarray) else list(items)
    if len(entries) <= _LONGEST_IN_FULL:
        return ", ".join(map(write, entries))
    head, tail = entries[:_SHOWN_AT_EACH_END], entries[-_SHOWN_AT_EACH_END:]
    return ", ".join([*map(write, head), f"… {len(entries)} in all …", *map(write, tail)])


def brief(value: Any) -> str:
    """`show`, on one line of bounded length, for a value that could be anything."""
    text = " ".join(show(value).split())
    return text if len(text) <= 120 else text[:117] + "…"


def for_stdout(text: str) -> str:
    """`text`, with each character that `print` could not encode spelled out in ASCII."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return "".join(c if c.encode(encoding, "ignore") else _spelled(c) for c in text)


def _spelled(character: str) -> str:
    """Mathematics as it is typed, such as x_i^2 or tau. Any other character, as an escape."""
    if character in _IN_ASCII:
        return _IN_ASCII[character]
    kind = unicodedata.decomposition(character).partition(" ")[0]
    if mark := {"<sub>": "_", "<super>": "^"}.get(kind):
        return mark + "".join(map(_spelled, unicodedata.normalize("NFKC", character)))
    match unicodedata.name(character, "").split():
        case ["GREEK", size, "LETTER", name]:
            return name.lower() if size == "SMALL" else name.title()
    return character.encode("ascii", "backslashreplace").decode()


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Write "1 column" or "3 columns"."""
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
