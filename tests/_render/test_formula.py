import numpy as np

import robustreg as rr
from robustreg._render.formula import formula, symbol, total


def test_arrays_that_look_alike_when_abbreviated_get_different_letters():
    first, second = np.ones(100), np.ones(100)
    second[50] = 2
    both = total([symbol("c", first), symbol("c", second), symbol("c", first)])
    assert (both.text, both.latex) == ("c + c′ + c", "c + c' + c")


def test_different_functions_get_different_letters():
    sets = [rr.ConvexCoupled(lambda z: [z <= 1]), rr.ConvexCoupled(lambda z: [z <= 2])]
    assert [letter.text for letter in (sets[0] + sets[1])._statement().letters] == ["Z", "Z′"]


def test_the_legend_rounds_numbers_but_not_names():
    ((letter, meaning),) = rr.L1({"0.123456789": 1 / 3, 1100.25: 2.0})._statement().letters.items()
    assert (letter.text, meaning) == ("c", "{'0.123456789': 0.3333, 1100.25: 2}")


def test_factors_read_as_they_would_on_paper():
    x = formula("x")
    assert total([x, x]).times(2).text == "2·(x + x)"
    assert x.times(3).times(2).latex == r"2\cdot 3\,x"
    assert formula("<c>", c=1.0).times(x).text == "x"
    assert x.times(1e-5).latex == r"{10^{-5}}\,x"
