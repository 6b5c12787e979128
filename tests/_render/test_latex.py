import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from robustreg._render.formula import formula
from robustreg._render.latex import latex_table, latex_text

NAMED = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^", "less": "<", "greater": ">"}
TOKEN = re.compile(r"\\text(\w+)\{\}|\\([#$%&_{}])|([{}])|([^\\#$%&_^~<>|])")


def printed(source):
    """What TeX would print, for source that has no active character."""
    assert TOKEN.sub("", source) == ""
    tokens = TOKEN.findall(source)
    return "".join((NAMED | {"bar": "|", "": ""})[name] + a + b for name, a, _, b in tokens)


@given(st.text("#$%&_{}\\~^<>|[]*-`'a ", min_size=1))
def test_any_name_prints_as_it_is(name):
    source = latex_text(name)
    assert printed(source) == name
    assert "--" not in source and source[0] not in "[*"


def test_a_table_typesets_numbers_and_formulas_and_escapes_names():
    rows = [("[a]_1", -0.25), ("b&c", 1e-7), ("d", None), ("e", np.inf)]
    assert latex_table(["term", formula("τ", r"\tau")], rows).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\hline",
        r"term & $\tau$ \\",
        r"\hline",
        r"{[}a{]}\_1 & $-0.25$ \\",
        r"b\&c & ${10^{-7}}$ \\",
        r"d &  \\",
        r"e & $\infty$ \\",
        r"\hline",
        r"\end{tabular}",
    ]
