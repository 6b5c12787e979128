"""Choosing the scale and alpha of a generalized ridge regression, in closed form.

One singular value decomposition of a fold's X, and Woodbury's identity for the noise's factor F,
give the coefficients of `RidgeFitter` at every scale and alpha. The diagonal of the same inverse
gives the leave-one-out errors of rows and of observed noise alike (Allen, 1974; Golub, Heath and
Wahba, 1979).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from tqdm import tqdm

from robustreg._support.matrices import dense
from robustreg._support.parallel import run_all
from robustreg._support.types import EPSILON, Array
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._fitting.noise import NoiseModel
from robustreg.estimators._fitting.recipe import Recipe
from robustreg.estimators._fitting.ridge import centers
from robustreg.estimators._input.folds import Split
from robustreg.estimators._input.sample import Sample
from robustreg.estimators._selection.search import MIN_RATIO, Choice, Search
from robustreg.losses import SquaredError

_SCALES = np.r_[np.geomspace(10**1.5, 0.1, 11), 0]
"""The multiples of the noise that are tried. They include 1."""

_MIXES = np.array([1e-3, 1e-2, 0.1, 0.3, 1, 3, 10, 100])
"""With independent noise, the ratios of further shrinkage to typical noise that are tried."""

_EMPTYING = 100.0
"""At this multiple of the largest eigenvalue of XᵀX/n, alpha leaves next to nothing of a fit."""

_SMALLEST = 1e-14
"""The share of that alpha down to which the default grid goes."""

_LEAVE_ONE_OUT = 2000
"""With more rows than this, five folds choose as well as leave-one-out, and cost less."""


def choose_ridge(recipe: Recipe, search: Search) -> Choice:
    """The scale and alpha, where they are not fixed, with the least held-out squared error."""
    families = list(_families(recipe, search))
    shown = tqdm(families, desc="scale and alpha", disable=not search.progress)
    choices = [choice for family in shown for choice in family.choices(search)]
    return min(choices, key=lambda choice: choice.loss)


@dataclass(frozen=True, eq=False)
class _Family:
    """The fits that shrink in one set of `units`.

    With a `mix`, the noise is independent and is part of those units: their squares are its
    variances plus `mix` times those of the recipe's. Their multiplier is then scale².
    """

    recipe: Recipe
    units: Array
    mix: float | None = None

    def choices(self, search: Search) -> Iterator[Choice]:
        recipe, data = self.recipe, _Reduced.of(self, search)
        scales = _SCALES if recipe.scale is None else np.array([recipe.scale])
        if recipe.alpha is not None:
            alphas = np.array([max(recipe.alpha, EPSILON * data.largest)])
            scales = scales if isinstance(search.grid, int) else np.unique(search.grid)[::-1]
        elif isinstance(search.grid, int):
            ratio = _SMALLEST if search.min_ratio == MIN_RATIO else search.min_ratio
            alphas = _EMPTYING * data.largest * np.geomspace(1, ratio, search.grid)
        else:
            alphas = np.unique(search.grid)[::-1]
        if self.mix is not None or not len(data.fitted.correlated):
            scales = scales[-1:]
        losses = data.losses(search, scales, alphas.clip(EPSILON * data.largest))

        def curve(parameter: str, values: Array, losses: Array) -> CrossValidation:
            used = np.full(len(values), float(len(self.units)))
            return CrossValidation(
                parameter, SquaredError(), values, losses, used, search.select, None
            )

        if self.mix is not None:
            found = curve("scale", np.sqrt(alphas), losses[0].copy())
            yield Choice(
                replace(recipe, scale=found.chosen, alpha=self.mix * found.chosen**2), 1.0, found
            )
        elif recipe.alpha is not None:
            found = curve("scale", scales, losses[:, 0].copy())
            yield Choice(replace(recipe, scale=found.chosen), 1.0, found)
        else:
            at = losses.mean(axis=2).min(axis=1).argmin()
            found = curve("alpha", alphas, losses[at].copy())
            chosen = replace(recipe, scale=float(scales[at]), alpha=found.chosen)
            yield Choice(chosen, 1.0, found)


def _families(recipe: Recipe, search: Search) -> Iterator[_Family]:
    noise, spread = recipe.noise, recipe.units
    assert noise is not None and spread is not None
    is_open = recipe.alpha is None and isinstance(search.grid, int)
    if is_open and recipe.scale is None and noise.variances.any() and not len(noise.correlated):
        # As a factor, independent noise would have a row for each column.
        typical = np.median((noise.variances / spread**2)[noise.variances > 0])
        for mix in typical * _MIXES:
            yield _Family(recipe, np.sqrt(noise.variances + mix * spread**2), float(mix))
        return
    yield _Family(recipe, spread)
    if recipe.may_follow_noise:
        yield _Family(recipe.by_noise(spread), noise.units(spread))


@dataclass(frozen=True, eq=False)
class _Reduced:
    """Rows and noise in a family's units, in no more coordinates than they span.

    `fitted` is the noise that a fit has to add, and `scored` what its score has to.
    """

    sample: Sample
    fitted: NoiseModel
    scored: NoiseModel
    fit_intercept: bool
    largest: float

    @classmethod
    def of(cls, family: _Family, search: Search) -> "_Reduced":
        recipe, sample = family.recipe, search.sample
        assert recipe.noise is not None
        X, noise = dense(sample.X), recipe.noise.over(family.units)
        shares = sample.counts / sample.size
        X = (X - centers(X, sample.y, shares, recipe.fit_intercept)[0]) / family.units
        factor = noise.correlated if family.mix is not None else dense(noise.factor)
        rest = np.sqrt(noise.variances) if family.mix is not None else np.zeros(0)
        if len(X) + len(factor) < X.shape[1]:
            basis, triangle = np.linalg.qr(np.vstack([X, factor]).T)
            X, factor = np.split(triangle.T, [len(X)])
            unfitted = np.linalg.qr(rest[:, None] * basis, "r") if rest.size else factor[:0]
        else:
            unfitted = np.diag(rest) if rest.size else factor[:0]
        *observed, known = np.split(
            factor, np.cumsum([len(one) for one in noise.observed], dtype=int)
        )
        fitted = NoiseModel(tuple(observed), known, np.zeros(X.shape[1]))
        scored = replace(fitted, known=np.vstack([known, unfitted]))
        weighted = np.sqrt(shares)[:, None] * X
        largest = float(np.linalg.eigvalsh(weighted.T @ weighted)[-1]) or 1.0
        return cls(replace(sample, X=X), fitted, scored, recipe.fit_intercept, largest)

    def losses(self, search: Search, scales: Array, alphas: Array) -> Array:
        """Half the held-out squared error under the noise, by scale, alpha and fold."""
        if search.is_default and len(self.sample.y) <= _LEAVE_ONE_OUT:
            return self._leaving_one_out(scales, alphas) / 2
        score = partial(self._fold, scales, alphas, len(search.splits), search.is_deployed)
        return np.dstack(run_all(score, enumerate(search.splits), n_jobs=search.n_jobs)) / 2

    def _fold(
        self, scales: Array, alphas: Array, n_folds: int, is_deployed: bool, task: tuple[int, Split]
    ) -> Array:
        fold, (train, test) = task
        seen = self.fitted if is_deployed else self.fitted.split(fold, n_folds)[0]
        path = _Spectrum(self.sample.take(train), seen.correlated, self.fit_intercept)
        held_out = self.sample.take(test)
        roots = np.sqrt(held_out.counts / held_out.size)
        rows, target = roots[:, None] * (held_out.X - path.means), roots * (held_out.y - path.level)
        if not is_deployed:
            unseen = self.scored.split(fold, n_folds)[1].correlated
            rows, target = np.vstack([rows, unseen]), np.r_[target, np.zeros(len(unseen))]
        # Only the rows' inner products matter, and a triangle has the same.
        triangle = np.asarray(np.linalg.qr(np.c_[rows @ path.basis, target], "r"))
        errors = [
            path.at(alpha, scales)[0] @ triangle[:, :-1].T - triangle[:, -1] for alpha in alphas
        ]
        return (np.array(errors) ** 2).sum(axis=2).T

    def _leaving_one_out(self, scales: Array, alphas: Array) -> Array:
        sample = self.sample.take(np.flatnonzero(self.sample.counts))
        path = _Spectrum(sample, self.fitted.correlated, self.fit_intercept)
        n_observed, known = self.fitted.n_observed, self.scored.known @ path.basis
        rows, observed = path.rows @ path.basis, path.factor[:n_observed]
        shares, losses = sample.counts / sample.size, []
        for alpha in alphas:
            coefs, roots, left, right, absorbed = path.at(alpha, scales)
            whitened = rows * roots
            leverage = (whitened**2).sum(axis=1) - absorbed @ (right @ whitened.T) ** 2
            leverage += shares * self.fit_intercept
            errors = (path.target - coefs @ rows.T) / (1 - leverage).clip(EPSILON)
            unseen = coefs @ observed.T / (1 - absorbed @ left[:n_observed].T ** 2).clip(EPSILON)
            noise = (unseen**2).sum(axis=1) + ((coefs @ known.T) ** 2).sum(axis=1)
            losses.append(len(rows) * errors**2 + noise[:, None])
        return np.stack(losses, axis=1)


class _Spectrum:
    """The fits to one sample, in the `basis` of its right singular vectors."""

    def __init__(self, sample: Sample, factor: Array, fit_intercept: bool) -> None:
        shares = sample.counts / sample.size
        self.means, self.level = centers(sample.X, sample.y, shares, fit_intercept)
        self.rows = np.sqrt(shares)[:, None] * (sample.X - self.means)
        self.target = np.sqrt(shares) * (sample.y - self.level)
        _, values, right = np.linalg.svd(np.linalg.qr(self.rows, "r"))
        self.basis, self.factor = right.T, factor @ right.T
        self._eigenvalues = np.pad(values**2, (0, len(right) - len(values)))
        self._moments = right @ (self.target @ self.rows)

    def at(self, alpha: float, scales: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The coefficients at each scale, then the parts of the inverse.

        With D = diag(roots) and F·D = left·Σ·right, it is D(I − rightᵀ·diag(absorbed)·right)D.
        """
        roots = 1 / np.sqrt(self._eigenvalues + alpha)
        left, values, right = np.linalg.svd(self.factor * roots, full_matrices=False)
        absorbed = 1 - 1 / (1 + np.outer(scales, values) ** 2)
        whitened = roots * self._moments
        coefs = roots * (whitened - (absorbed * (right @ whitened)) @ right)
        return coefs, roots, left, right, absorbed
