"""The covariance of unpenalized fits to data in blocks. H and J are sums over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array
from robustreg.estimators._blocks.fitter import BlockFitter
from robustreg.estimators._fitting.recipe import Fit
from robustreg.estimators._inference import density
from robustreg.estimators._inference.covariance import (
    CovarianceEstimator,
    between_quantiles,
    count_crossings,
    jackknife_factors,
    rounding_of,
)
from robustreg.estimators._inference.sandwich import ColumnBasis, modelled_covariance
from robustreg.losses import Quantile
from robustreg.losses.loss_ops import Derivatives
from robustreg.solvers.blocks import (
    Asking,
    BlockResult,
    Frame,
    Sums,
    answer,
    row_derivatives,
    share_passes,
    through,
)


@dataclass(frozen=True, eq=False)
class _SlabTerms:
    """What a worker needs to see a slab as `ColumnBasis` and `Sampling` see a sample.

    `mean_weight` is None if the weights are counts.
    """

    frame: Frame
    to_parameters: Array
    mean_weight: float | None
    rounding: float

    def columns(self, slab: Slab) -> Array:
        T = self.to_parameters
        return slab.X @ T if len(T) == slab.X.shape[1] else slab.X @ T[1:] + T[0]

    def weights(self, slab: Slab) -> tuple[Array, Array]:
        """How many observations each row is, and the weight of each of them."""
        ones = np.ones(len(slab.y))
        if self.mean_weight is None:
            return slab.weights, ones
        return ones, slab.weights / self.mean_weight

    def derivatives(self, fit: BlockResult, slab: Slab) -> Derivatives | None:
        rows = self.frame.centered(slab)
        return row_derivatives(rows.loss, rows.residuals(fit.point), fit.scale)

    def influences(self, influence: Array, slab: Slab) -> list[Array]:
        """The two sums of `ColumnBasis.effective_sizes`."""
        copies, each = self.weights(slab)
        parts = (self.columns(slab) @ influence * each[:, None]) ** 2
        return [copies @ parts, copies @ parts**2]

    def smooth(self, fit: BlockResult, method: str, inverse: Array | None, slab: Slab) -> list[Any]:
        """H, J, the gradient, Σ w·slope², and the count of inexact rows. `inverse` is for HC3."""
        Z, (copies, each) = self.columns(slab), self.weights(slab)
        found, r = self.derivatives(fit, slab), self.frame.centered(slab).residuals(fit.point)
        assert found is not None
        extended, scores, variances = Z, found.slope[:, None] * Z, copies * each**2
        if found.scale is not None:
            extended, scores = np.c_[Z, found.scale[0]], np.c_[scores, -found.scale[1]]
        if method == "classical":
            scores, variances = Z, variances * found.curvature
        elif inverse is not None:
            leverages = each * found.curvature * (Z @ inverse[:, : Z.shape[1]] * Z).sum(axis=1)
            variances = variances * jackknife_factors(leverages) ** 2
        return [
            weighted_gram(extended, copies * each * found.curvature),
            weighted_gram(scores, variances),
            copies * each * found.slope @ Z,
            copies * each @ found.slope**2,
            np.count_nonzero(np.abs(r) > self.rounding),
        ]

    def seen(self, fit: Fit, slab: Slab) -> Array:
        """The residuals as the kernel sees them."""
        return self.weights(slab)[1] * (slab.y - slab.X @ fit.coef - fit.intercept)

    def spread(self, fit: Fit, edges: Array, slab: Slab) -> list[Any]:
        """Σ of `seen` and of its square, and how many observations lie between the `edges`."""
        seen, copies = self.seen(fit, slab), self.weights(slab)[0]
        counts = np.bincount(np.searchsorted(edges, seen), copies, len(edges) + 1)
        return [copies @ seen, copies @ seen**2, counts]

    def by_kernel(self, fit: Fit, width: float, slab: Slab) -> list[Any]:
        densities = self.weights(slab)[1] * density.gaussian(self.seen(fit, slab), width)
        return [*self._pinball(fit, densities, slab), 0, 0]

    def by_neighbours(self, fit: Fit, low: Fit, high: Fit, bandwidth: float, slab: Slab) -> list:
        widths = slab.X @ (high.coef - low.coef) + (high.intercept - low.intercept)
        densities = density.difference_quotient(widths, bandwidth, self.rounding)
        return [*self._pinball(fit, densities, slab), *count_crossings(widths, self.rounding)]

    def meat(self, slab: Slab) -> list[Array]:
        copies, each = self.weights(slab)
        return [weighted_gram(self.columns(slab), copies * each**2)]

    def _pinball(self, fit: Fit, densities: Array, slab: Slab) -> list[Any]:
        """H, and how many rows are fitted exactly."""
        (copies, each), r = self.weights(slab), slab.y - slab.X @ fit.coef - fit.intercept
        hessian = weighted_gram(self.columns(slab), copies * each * densities)
        return [hessian, np.count_nonzero(np.abs(r) <= self.rounding)]


class CovarianceInBlocks(CovarianceEstimator):
    """Makes the fits too, since they share their passes with the sums.

    Attributes
    ----------
    fits
        One for each of the fitters, once the covariance has been found.
    """

    def __init__(self, fitters: list[BlockFitter], are_counts: bool, names: Sequence | None):
        self._fitters, first, survey = fitters, fitters[0], fitters[0].data.survey
        model, self._n_rows = first.model, survey.n_rows
        mean_weight = None if are_counts else survey.moments.weight / survey.n_rows
        # The model's own design may be centred on medians, which its rows do not show.
        design = first.data.centered_summary()[0] if model.fit_intercept else model.design
        basis = ColumnBasis(design, model.fit_intercept, model.layout.counts / (mean_weight or 1))
        n_samples = survey.moments.weight if are_counts else survey.n_rows
        super().__init__(model, basis, first.recipe.settings, names, n_samples)
        self._rounding = rounding_of(survey.sample.y - model.y_center)
        self._terms = _SlabTerms(Frame.of(model), basis.to_parameters, mean_weight, self._rounding)
        self.fits: list[Fit] = []

    def of_quantiles(self, levels: Array, method: str) -> Array:
        """Jointly for the fitters, at the quantile `levels`."""
        bandwidths = [density.hall_sheather(tau, self.n_samples) for tau in levels]
        pairs = list(zip(levels.tolist(), bandwidths, strict=True))
        beside = [tau + side * h for tau, h in pairs for side in (-1, 1) if method != "kernel"]
        recipe, sample = self._fitters[0].recipe, self._fitters[0].sample
        others = [BlockFitter(replace(recipe, loss=Quantile(tau)), sample) for tau in beside]
        fits = share_passes(sample.blocks, [one.fitted(0.0) for one in self._fitters + others])
        self.fits, neighbours = fits[: len(levels)], fits[len(levels) :]
        if method == "kernel":
            askings = [self._kernel(fit, *pair) for fit, pair in zip(self.fits, pairs, strict=True)]
        else:
            parts = zip(self.fits, neighbours[::2], neighbours[1::2], bandwidths, strict=True)
            askings = [self._sum(self._terms.by_neighbours, *part) for part in parts]
        (meat,), *found = self._with_sizes([self._sum(self._terms.meat), *askings])
        for level, fit in zip(beside, neighbours, strict=True):
            self._check_neighbour(level, fit.is_accurate)
        breads = []
        for (tau, h), (hessian, ties, crossings, strict) in zip(pairs, found, strict=True):
            self._refuse_exact_fit(self._n_rows - ties)
            self._check_ties(tau, h, ties, self._n_rows)
            self._check_crossings(tau, crossings, strict, self._n_rows)
            breads.append(self._quantile_bread(hessian, tau, method))
        self._check_tails(levels)
        return modelled_covariance(breads, between_quantiles(levels), meat)

    def of_smooth_loss(self, method: str) -> Array:
        """For the one fitter, whose loss has second derivatives."""
        (fitter,), terms, inverse = self._fitters, self._terms, None
        solver, drawn = fitter.solver_at(0.0)[0], fitter.data.sample
        guess = BlockResult(self.model.point(np.zeros(drawn.X.shape[1]), 0.0), np.inf, "native")
        factor = self._smooth_factor(derivatives := terms.derivatives(guess, drawn), method)
        assert derivatives is not None
        if self.model.loss.exponent == 2:  # The summary has the fit and H, so one pass does it all.
            ((near, _),) = self._shared([solver.approach()])
            if method == "hc3":
                inverse = self._smooth_inverse(self.basis.hessian(np.ones(len(self.model.y))))
            sums = self._sum(terms.smooth, near, "sandwich", inverse)
            fit, totals = self._with_sizes([solver.fit(), sums])
            hessian, meat, gradient, squares, n_inexact = totals
            if method == "classical":  # A row's variance is inverse to its weight.
                meat = hessian * squares / self.n_samples
        else:
            (fit,) = self._shared([solver.fit()])
            sums = self._sum(terms.smooth, fit, method, None)
            ((hessian, meat, gradient, squares, n_inexact),) = self._with_sizes([sums])
            # Huber's scale brings the slopes' mean square to 1, unless it has stopped at zero.
            mismatch = abs(1 - squares / self.n_samples)
            if derivatives.scale and mismatch > 10 * self.settings.tol**0.5:
                raise self._no_formula("Lower tol, or use bootstrap if most rows have no noise.")
            if method == "hc3":
                sums = self._sum(terms.smooth, fit, method, self._smooth_inverse(hessian))
                meat = self._shared([sums])[0][1]
        self._refuse_exact_fit(n_inexact)
        self.fits = [fitter.fit_of(fit, solver)]
        self._check_stationary(gradient, inverse := self._smooth_inverse(hessian), meat)
        bread = self.basis.to_parameters @ inverse
        return factor * bread @ meat @ bread.T

    def _kernel(self, fit: Fit, tau: float, bandwidth: float) -> Asking[list[Any]]:
        """The quartiles come from counts between the residuals of the sample."""
        edges, n = np.unique(self._terms.seen(fit, self._fitters[0].data.sample)), self.n_samples
        total, squares, counts = yield from self._sum(self._terms.spread, fit, edges)
        low, high = np.interp([n / 4, 3 * n / 4], counts.cumsum()[:-1], edges)
        variance = max(squares - total**2 / n, 0) / (n - 1)
        width = density.kernel_width(tau, bandwidth, variance, high - low, self._rounding)
        return (yield from self._sum(self._terms.by_kernel, fit, width))

    def _sum(self, terms: Any, *arguments: Any) -> Asking[list[Any]]:
        return answer(Sums(partial(terms, *arguments), 2 * self.basis.size**2))

    def _with_sizes(self, askings: list[Asking[Any]]) -> list[Any]:
        """Their results. Their first pass also finds how many rows each parameter rests on."""
        sizes = self._sum(self._terms.influences, self.basis.influence)
        (first, second), *results = self._shared([sizes, *askings])
        self._check_sample_size(first**2 / second)
        return results

    def _shared(self, askings: list[Asking[Any]]) -> list[Any]:
        data = self._fitters[0].data
        return share_passes(data.whole, [through(data.view, asking) for asking in askings])
