"""Tables for a LaTeX document, in which users' names stay text."""

from collections.abc import Iterable, Sequence
from typing import Any

from robustreg._render.cards import is_number, written
from robustreg._render.formula import Formula, typeset_number

_ESCAPES = str.maketrans(
    {
        **{char: "\\" + char for char in "#$%&_{}"},
        # Braces keep these from being read as an argument of the `\\` that ends the row above,
        # or from joining a neighbour in a ligature.
        **{char: "{" + char + "}" for char in "[]*`'\""},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex_text(value: Any) -> str:
    r"""A value in LaTeX's text mode: a formula or a number typeset, and anything else escaped.

    Examples
    --------
    >>> print(latex_text("cost_$ (%)"), latex_text(-2.5e-7))
    cost\_\$ (\%) ${-2.5\times 10^{-7}}$
    """
    if isinstance(value, Formula):
        return f"${value.latex}$"
    if is_number(value):
        return f"${typeset_number(written(value))}$"
    return written(value).translate(_ESCAPES).replace("--", "-{}-{}")


def latex_table(columns: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """A `tabular` that needs no package. Columns that hold numbers line up on the right."""
    body = list(rows)
    sides = ("r" if any(is_number(row[at]) for row in body) else "l" for at in range(len(columns)))
    head, *lines = (" & ".join(map(latex_text, row)) + r" \\" for row in [columns, *body])
    opening, rule = rf"\begin{{tabular}}{{{''.join(sides)}}}", r"\hline"
    return "\n".join([opening, rule, head, rule, *lines, rule, r"\end{tabular}"])
