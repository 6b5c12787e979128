"""The covariance of unpenalized fits under each loss and method, and the doubts about it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from robustreg._render.cards import feature_label
from robustreg._support.text import count, listing
from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.errors import SpecificationError
from robustreg.estimators import _densities
from robustreg.estimators._sandwich import (
    Basis,
    Sampling,
    SingularError,
    empirical_covariance,
    modelled_covariance,
)
from robustreg.losses import Quantile
from robustreg.losses.loss_ops import BoundLoss
from robustreg.problem import Problem, model_of
from robustreg.solvers import Settings, Solver, typical

FEW_CLUSTERS = 30
"""With fewer clusters than this, intervals are noticeably too short."""

_FEW = 5
"""Large-sample theory wants this many observations behind each coefficient, in each tail."""

_ROUNDING = 1e-8
"""Fitted values are equal if they differ by less than this share of the spread of y."""

_MANY_ROWS = 0.01
"""A few rows with crossing fits are usual. A larger share than this draws a warning."""


def level_of(loss: BoundLoss) -> float | None:
    """The quantile that `loss` fits, if it fits one. The ℓ1 norm fits the median."""
    return 0.5 if loss.exponent == 1 else loss.quantile


class CovarianceEstimator:
    """Estimates the covariance of fits to one sample.

    Attributes
    ----------
    notes, doubts
        What was noticed on the way. Doubts are serious enough for a warning.
    df
        The degrees of freedom for intervals and tests.
    """

    def __init__(
        self, problem: Problem, settings: Settings, sampling: Sampling, names: Sequence | None
    ) -> None:
        self.problem, self.settings, self.sampling = problem, settings, sampling
        self.model = model = model_of(problem)
        self.basis = Basis(model.design, model.fit_intercept, sampling.weights)
        features = [feature_label(names, at) for at in range(model.n_features)]
        self._names = np.array(["the intercept"] * model.fit_intercept + features, object)
        self._rounding = _ROUNDING * typical(np.abs(model.y))
        self.notes: list[str] = []
        self.doubts: list[str] = []
        clusters = sampling.n_clusters
        self.df = sampling.n_samples - self.basis.size if clusters is None else clusters - 1.0
        self._doubt_sample_size()

    def of_quantiles(self, levels: Array, points: list[Point], method: str) -> Array:
        """Jointly for the fits `points`, at the quantile `levels`."""
        basis, sampling, breads, scores = self.basis, self.sampling, [], []
        for tau, point in zip(levels, points, strict=True):
            residuals = self._residuals(point)
            is_fitted = np.abs(residuals) <= self._rounding
            bandwidth = _densities.hall_sheather(tau, sampling.n_samples)
            self._doubt_ties(tau, bandwidth, is_fitted)
            if method == "kernel":
                densities = _densities.kernel(residuals, tau, bandwidth, sampling, self._rounding)
                remedy = "Use bootstrap."
            else:
                densities = self._between_neighbours(tau, bandwidth, point)
                remedy = "Try method='kernel', or bootstrap."
            reason = (
                f"at quantile {tau:g} the density of y cannot be estimated in the rows that matter "
                f"to them, as happens with rare levels or a y of few values. {remedy}"
            )
            breads.append(basis.to_parameters @ self._inverse(densities, None, reason))
            if sampling.clusters is not None:
                slopes = _densities.pinball_slopes(
                    residuals, tau, is_fitted, basis, sampling.weights
                )
                scores.append(basis.scores(slopes))
        self._doubt_tails(levels)
        if sampling.clusters is not None:
            return sampling.correction(basis.size) * empirical_covariance(breads, scores, sampling)
        between = np.minimum.outer(levels, levels) - np.outer(levels, levels)
        return modelled_covariance(breads, between, basis, sampling.weights**2 / sampling.copies)

    def of_smooth_loss(self, point: Point, method: str) -> Array:
        """For one fit under a loss that has second derivatives."""
        basis, sampling, loss = self.basis, self.sampling, self.model.loss
        if (found := loss.derivatives(self._residuals(point))) is None:
            raise SpecificationError(
                f"inference: no formula for standard errors is known under {loss!r} at this fit. "
                "Use bootstrap."
            )
        ratios, scale_slope = found.scale or (None, None)
        reason = f"{loss!r} has no curvature in the rows that matter to them. Use bootstrap."
        inverse = self._inverse(found.curvature, ratios, reason)
        bread, factor = basis.to_parameters @ inverse, sampling.correction(basis.size)
        if found.is_likelihood and sampling.clusters is None:
            self.df, factor = np.inf, 1.0  # It has no scale whose estimate would be uncertain.
        if method == "classical":
            if not found.is_likelihood and loss.exponent != 2:
                raise SpecificationError(
                    f"inference: method is 'classical', but {loss!r} is neither least squares nor "
                    "a likelihood. Use method='sandwich'."
                )
            weights = sampling.weights
            if found.is_likelihood:
                variances = weights**2 / sampling.copies * found.curvature
            else:  # As in weighted least squares, a row's variance is inverse to its weight.
                variances = weights * (weights @ found.slope**2) / sampling.n_samples
            return modelled_covariance([bread], np.array([[factor]]), basis, variances)
        stretch = np.ones(len(found.slope))
        if method == "hc3":
            stretch, factor = self._jackknife_factors(inverse, found.curvature), 1.0
        scores = basis.scores(
            found.slope * stretch, None if scale_slope is None else scale_slope * stretch
        )
        return factor * empirical_covariance([bread], [scores], sampling)

    def _residuals(self, point: Point) -> Array:
        residuals = self.model.residuals(point)
        if np.abs(residuals).max() <= self._rounding:
            raise SpecificationError(
                "inference: the fit passes through every row, so there is no noise to measure. "
                "Check that y varies, and that no feature is a copy of it."
            )
        return residuals

    def _between_neighbours(self, tau: float, bandwidth: float, start: Point) -> Array:
        fitted, coef, intercept = [], start.coef, self.model.intercept(start)
        for level in (tau - bandwidth, tau + bandwidth):
            model = model_of(self.problem.replace(loss=Quantile(level)))
            result = Solver(model, self.settings).solve(start=model.point(coef, intercept))
            if not result.is_within(model, self.settings.tol):
                self.doubts.append(
                    f"The auxiliary fit at quantile {level:.4g} is not certified to "
                    f"tol={self.settings.tol:g}. Compare with method='kernel'."
                )
            fitted.append(model.design.dot(result.point.coef) + result.point.level + model.y_center)
        widths = fitted[1] - fitted[0]
        if crossings := int(np.count_nonzero(widths <= self._rounding)):
            # Both fits may pass through the same p rows, which is no sign of trouble.
            excess = max(int(np.sum(widths < -self._rounding)), crossings - self.basis.size)
            is_many = excess > _MANY_ROWS * len(widths)
            (self.doubts if is_many else self.notes).append(
                f"At quantile {tau:g}, the fits on either side cross or touch in "
                f"{count(crossings, 'row')} of {len(widths)}, whose density is taken as zero."
                + " Compare with method='kernel'."
                * bool(is_many)
            )
        return _densities.difference_quotient(widths, bandwidth, self._rounding)

    def _inverse(self, curvature: Array, ratios: Array | None, reason: str) -> Array:
        try:
            return self.basis.inverse_hessian(curvature, ratios)
        except SingularError as error:
            names = listing(self._names[error.parameters], str)
            raise SpecificationError(
                f"inference: there are no standard errors for {names}: {reason}"
            ) from None

    def _jackknife_factors(self, inverse: Array, curvature: Array) -> Array:
        """1/(1 − leverage), which turns a residual into that of a fit without its row."""
        shares = self.sampling.weights / self.sampling.copies
        rest = 1 - shares * self.basis.leverages(inverse, curvature)
        if rest.min() < _ROUNDING:
            raise SpecificationError(
                "inference: method is 'hc3', but a row has leverage 1: some coefficient rests on "
                "it alone. Drop that feature, or use method='sandwich'."
            )
        return 1 / rest

    def _doubt_sample_size(self) -> None:
        sampling, size = self.sampling, self.basis.size
        if sampling.n_samples < _FEW * size:
            self.doubts.append(
                f"There are only {sampling.n_samples:g} observations for {size} parameters, too "
                "few for large-sample standard errors."
            )
        elif sampling.n_clusters is not None and sampling.n_clusters < FEW_CLUSTERS:
            self.doubts.append(
                f"With only {sampling.n_clusters} clusters, the intervals tend to be too short."
            )
        if (is_thin := self.basis.effective_sizes(sampling) < _FEW).any():
            self.doubts.append(
                f"The estimates of {listing(self._names[is_thin], str)} rest on fewer than {_FEW} "
                f"{'rows' if sampling.clusters is None else 'clusters'} in effect, as with a rare "
                "level or an outlying value, so their standard errors may be far too small."
            )

    def _doubt_tails(self, levels: Array) -> None:
        n, size = self.sampling.n_samples, self.basis.size
        if (extreme := levels[n * np.minimum(levels, 1 - levels) < _FEW * size]).size:
            self.doubts.append(
                f"The data is sparse at quantile {listing(extreme)}: too few observations lie "
                f"beyond it, under {_FEW} for each of the {size} parameters. The intervals may "
                "cover much less than they say."
            )

    def _doubt_ties(self, tau: float, bandwidth: float, is_fitted: Array) -> None:
        """A fit passes through p distinct rows. Many more show that y has an atom there."""
        ties = np.count_nonzero(is_fitted)
        if ties - self.basis.size > bandwidth * len(is_fitted) / 2:
            self.doubts.append(
                f"At quantile {tau:g} the fit passes through {ties} rows, so y has many ties and "
                "no density there, which these standard errors assume. Compare with bootstrap."
            )
