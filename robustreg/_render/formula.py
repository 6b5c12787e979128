"""Mathematics written twice over, as plain text and as LaTeX.

Users' own words never enter a formula. An argument that is not a single number appears as a
letter, and the legend says what the letter stands for.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._support.text import for_stdout, show

_SLOT = re.compile(r"<(\w+)>")
_NAME_OR_DECIMAL = re.compile(
    r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[\d.]+:)|\b\d+\.\d+(?:e[-+]\d+)?"""
)


@dataclass(frozen=True)
class _Symbol:
    letter: str
    meaning: str
    digest: int

    @property
    def token(self) -> str:
        return f"\0{self.letter}{self.digest}\0"


@dataclass(frozen=True)
class Formula:
    """A piece of mathematics. Make one with `formula`; read `.text`, `.latex` and `.letters`."""

    _text: str
    _latex: str
    _symbols: tuple[_Symbol, ...] = ()
    is_sum: bool = False

    @property
    def text(self) -> str:
        return self._lettered(self._text, "′")

    @property
    def latex(self) -> str:
        return self._lettered(self._latex, "'")

    @property
    def letters(self) -> "dict[Formula, str]":
        """The legend: what each letter stands for."""
        text, latex = self._letters("′"), self._letters("'")
        return {
            Formula(text[entry], latex[entry]): entry.meaning
            for entry in self._symbols
            if entry.token in self._text
        }

    def grouped(self) -> "Formula":
        """The formula in parentheses, if it would need them as a factor."""
        return formula("(<x>)", r"\bigl(<x>\bigr)", x=self) if self.is_sum else self

    def times(self, factor: "Formula | float") -> "Formula":
        """The formula with `factor` in front, unless that is 1."""
        if factor == 1:
            return self
        if self._text == "1":
            return formula("<c>", c=factor)
        # Two numbers side by side would read as one.
        sign = r"\cdot " if self._text[:1].isdigit() else r"\,"
        return formula("<c>·<x>", f"<c>{sign}<x>", c=factor, x=self.grouped())

    def sharing_letters(self, others: Iterable["Formula"]) -> "Formula":
        """The same formula, lettered consistently with `others` that are shown beside it."""
        symbols = [entry for other in [*others, self] for entry in other._symbols]
        return Formula(self._text, self._latex, tuple(dict.fromkeys(symbols)), self.is_sum)

    def __str__(self) -> str:
        return for_stdout(self.text)

    def _letters(self, prime: str) -> dict[_Symbol, str]:
        """Symbols that ask for the same letter are told apart by primes."""
        letters = [entry.letter for entry in self._symbols]
        return {
            entry: entry.letter + prime * letters[:at].count(entry.letter)
            for at, entry in enumerate(self._symbols)
        }

    def _lettered(self, source: str, prime: str) -> str:
        for entry, letter in self._letters(prime).items():
            source = source.replace(entry.token, letter)
        return source


def formula(text: str, latex: str | None = None, /, **parts: Formula | float) -> Formula:
    """Fill each `<name>` in the two templates with a formula or a number."""
    filled = {name: p if isinstance(p, Formula) else _number(p) for name, p in parts.items()}
    return Formula(
        _SLOT.sub(lambda slot: filled[slot[1]]._text, text),
        _SLOT.sub(lambda slot: filled[slot[1]]._latex, text if latex is None else latex),
        tuple(dict.fromkeys(entry for part in filled.values() for entry in part._symbols)),
    )


def symbol(letter: str, value: Any) -> Formula:
    """A single number as itself, and anything else as `letter` with an entry in the legend."""
    if isinstance(value, int | float):
        return _number(value)
    # The legend rounds and abbreviates, so only the whole value can tell two symbols apart.
    whole = value.tobytes() if isinstance(value, np.ndarray) else value
    entry = _Symbol(letter, rounded(show(value)), hash((show(value), whole)))
    return Formula(entry.token, entry.token, (entry,))


def entry(letter: str, values: Any, index: str = "j") -> Formula:
    """One entry of a per-feature or per-row argument."""
    name = symbol(letter, values)
    subscript = {"i": "ᵢ", "j": "ⱼ"}[index]
    return name if isinstance(values, float) else formula(f"<c>{subscript}", f"<c>_{index}", c=name)


def total(terms: Iterable[Formula]) -> Formula:
    """The sum of `terms`."""
    first, *rest = list(terms) or [_number(0)]
    for term in rest:
        joined = formula("<a> + <b>", a=first, b=term)
        first = Formula(joined._text, joined._latex, joined._symbols, is_sum=True)
    return first


def rounded(source: str) -> str:
    """Python source with its numbers to as many digits as in a formula. Names stay as they are."""
    return _NAME_OR_DECIMAL.sub(lambda found: found[1] or _number(float(found[0])).text, source)


def _number(value: float) -> Formula:
    if np.isinf(value):
        return Formula("∞", r"\infty")
    text = f"{value:.4g}"
    return Formula(text, typeset_number(text))


def typeset_number(text: str) -> str:
    """A number that was written in the format "g", in LaTeX's math mode."""
    digits, _, exponent = text.partition("e")
    if not exponent:
        return text.replace("inf", r"\infty").replace("nan", r"\mathrm{NaN}")
    leading = "" if digits == "1" else rf"{digits}\times "
    return f"{{{leading}10^{{{int(exponent)}}}}}"


COEF = Formula("coef", r"\beta")
VECTOR = Formula("x", "x")
