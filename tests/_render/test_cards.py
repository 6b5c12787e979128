import io
import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustreg._render.cards import Card, CardText, Passage, abridged, summary_of
from robustreg._render.formula import formula
from robustreg.errors import SpecificationError
from tests.display.reading import Reading


def test_a_table_lines_up_words_on_the_left_and_numbers_on_the_right():
    rows = [("a", 1 / 3), ("longer", -0.0), ("c", np.int64(1234567)), ("d", None)]
    assert Card("Title", {"n": 3}, ("name", "value"), rows, ["Note."]).text().splitlines() == [
        "Title",
        "n: 3",
        "",
        "name       value",
        "a       0.333333",
        "longer         0",
        "c        1234567",
        "d",
        "",
        "Note.",
    ]


def test_a_long_table_says_how_many_rows_it_leaves_out():
    card = Card("", columns=["i"], rows=[(f"row{at}",) for at in range(1000)])
    for shown in (card.text(), Reading(card.html()).text):
        assert shown.count("row") == 25 + 1
        assert "975 more rows" in shown and "row999" in shown


def test_rows_that_are_left_out_are_never_made():
    made = []
    abridged(range(10**9), made.append)
    assert len(made) == 25


@given(st.text("<>&$\\()b/_\"' ", min_size=1))
def test_any_text_shows_as_it_is_in_every_part_of_a_card(text):
    passage = Passage(text, source=text)
    card = Card(text, {text: text}, [text], [[text]], [text], [passage], {}, [passage])
    reading = Reading(card.html())
    assert reading.typeset == [] and "b" not in reading.tags
    assert reading.text.count(text) >= 10


def test_control_characters_do_not_reach_the_terminal():
    assert Card("", rows=[["a\nb\x1b[0m"]]).text() == r"a\nb\x1b[0m"


def test_only_formulas_are_typeset():
    card = Card("$1", rows=[[formula("a < b", "a<b"), "$2"]])
    assert Reading(card.html()).typeset == ["$a<b$"]


def test_a_card_sets_no_colour_of_its_own_for_text():
    html = Card("t", {"a": 1}, ["c"], [[1]], ["n"], [Passage("p", formula("x"), "s")]).html()
    assert "color" not in html and "background" not in html


def test_card_text_is_a_string_that_pickles_as_a_plain_one():
    text = CardText(Card("Title", {"a": 1}))
    assert text == repr(text) == "Title\na: 1"
    assert "Title" in Reading(text._repr_html_()).text
    assert type(pickle.loads(pickle.dumps(text))) is str


@pytest.mark.parametrize("max_rows", [1, 5, 6, 30, 99, 100, None])
def test_a_summary_shows_at_most_max_rows_and_counts_the_rest(max_rows):
    text = summary_of(Card("", rows=[(f"item{at}",) for at in range(100)]), max_rows)
    for shown in (text, Reading(text._repr_html_()).text):
        hidden = sum(map(int, re.findall(r"… (\d+) more", shown)))
        assert shown.count("item") == 100 - hidden <= (max_rows or 100)
        assert "item0" in shown and bool(hidden) == (max_rows not in (100, None))


@pytest.mark.parametrize("max_rows", [0, -1, 2.5, True, "all"])
def test_a_bad_max_rows_is_refused(max_rows):
    with pytest.raises(SpecificationError, match="max_rows"):
        summary_of(Card(""), max_rows)


def test_a_summary_keeps_its_characters_but_prints_where_they_cannot_be_encoded(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    text = summary_of(Card("τ·é ‖Δᵢ‖₂ ≤ xᵀ 年"))
    assert text == pickle.loads(pickle.dumps(text)) == "τ·é ‖Δᵢ‖₂ ≤ xᵀ 年"
    assert str(text) == repr(text) == f"{text}" == r"tau·é ||Delta_i||_2 <= x^T \u5e74"
