"""Choosing the scale of a set and the strength of a penalty beside it."""

from dataclasses import replace
from functools import cache

from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._selection.ridge import choose_ridge
from robustreg.estimators._selection.search import Choice, Search
from robustreg.norms import L1

_LADDER = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.0)
"""The scales that are tried beside a penalty, as multiples of a first guess."""

_FEWEST = 8
"""Each of those scales has a third of the grid for alpha, but at least this many values."""


def choose(fitter: Fitter, search: Search) -> Choice:
    """The scale and alpha, where the recipe leaves them open, with the least held-out loss."""
    recipe = fitter.recipe
    if recipe.is_ridge:
        return choose_ridge(recipe, search)
    if recipe.penalty is None:
        found = search.run(fitter)
        if not found.is_cut_short:
            return found
        # The classes are separable before the loss has turned, so the set alone has no best scale.
        # This penalty is a Laplace prior of scale 1 on the standardized coefficients.
        sample = fitter.sample.merged()
        held = replace(recipe, penalty=L1(sample.units()), alpha=1 / sample.size)
        return search.run(Fitter(held, fitter.sample))
    if recipe.alpha is not None:
        return search.run(fitter)
    search = replace(search, parameter="alpha")
    if recipe.scale is not None:  # A set at face value asks for the least worst loss.
        return search.run(fitter, at_worst=recipe.noise is None and not search.is_deployed)
    if isinstance(search.grid, int):
        search = replace(search, grid=min(search.grid, max(search.grid // 3, _FEWEST)))
    guess = _first_guess(fitter)

    @cache
    def tried(rung: int) -> Choice:
        return search.run(Fitter(replace(recipe, scale=guess * _LADDER[rung]), fitter.sample))

    # Walk from the guess in the direction in which the loss falls.
    best = _LADDER.index(1.0)
    for step in (1, -1):
        start = best
        while 0 <= best + step < len(_LADDER) and tried(best + step).loss < tried(best).loss:
            best += step
        if best != start:
            break
    return tried(best)


def _first_guess(fitter: Fitter) -> float:
    recipe = fitter.recipe
    if recipe.noise is not None:
        # Where a set stands in for the noise, its worst case is more than the noise does.
        return 1.0 if recipe.has_quadratic_noise else 0.3
    return Fitter(replace(recipe, alpha=0.0), fitter.sample).largest_strength() / 30 or 1.0
