"""The covariance of unpenalized fits under each loss and method, and its diagnostics."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from robustreg._render.cards import feature_label
from robustreg._support.matrices import typical, weighted_gram
from robustreg._support.text import count, listing
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SpecificationError
from robustreg.estimators._inference import density
from robustreg.estimators._inference.sandwich import (
    ColumnBasis,
    Sampling,
    SingularError,
    correction,
    empirical_covariance,
    modelled_covariance,
)
from robustreg.losses import Quantile
from robustreg.losses.loss_ops import Derivatives
from robustreg.problem import Problem, model_of
from robustreg.solvers import Settings, Solver

FEW_CLUSTERS = 30
"""With fewer clusters than this, intervals are noticeably too short."""

_FEW = 5
"""Large-sample theory wants this many observations behind each coefficient, in each tail."""

_ROUNDING = 1e-8
"""Fitted values are equal if they differ by less than this share of the spread of y."""

_MANY_ROWS = 0.01
"""A few rows with crossing fits are usual. A larger share than this draws a warning."""

_FAR = 0.3
"""A fit that is this many standard errors from the minimum, on average, draws a warning."""


class CovarianceEstimator:
    """What estimating the covariance of fits takes, wherever their rows are.

    Attributes
    ----------
    notes, warnings
        What the diagnostics found: the remarks, and the messages to warn with.
    df
        The degrees of freedom for intervals and tests.
    """

    def __init__(
        self,
        model: Model,
        basis: ColumnBasis,
        settings: Settings,
        names: Sequence | None,
        n_samples: float,
        n_clusters: int | None = None,
    ) -> None:
        self.model, self.basis, self.settings = model, basis, settings
        self.n_samples, self.n_clusters = n_samples, n_clusters
        features = [feature_label(names, at) for at in range(model.n_features)]
        self._names = np.array(["the intercept"] * model.fit_intercept + features, object)
        self._rounding = rounding_of(model.y)
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.df = n_samples - basis.size if n_clusters is None else n_clusters - 1.0

    def _smooth_factor(self, found: Derivatives | None, method: str) -> float:
        """The correction for small samples, once `method` is known to suit the loss."""
        loss = self.model.loss
        if found is None:
            raise self._no_formula("Use bootstrap.")
        if method == "classical" and not found.is_likelihood and loss.exponent != 2:
            raise SpecificationError(
                f"inference: method is 'classical', but {loss!r} is neither least squares nor "
                "a likelihood. Use method='sandwich'."
            )
        if found.is_likelihood and self.n_clusters is None:
            self.df = np.inf  # It has no scale whose estimate would be uncertain.
            return 1.0
        return 1.0 if method == "hc3" else self._correction

    def _no_formula(self, remedy: str) -> SpecificationError:
        return SpecificationError(
            f"inference: no formula for standard errors is known under {self.model.loss!r} at "
            f"this fit. {remedy}"
        )

    @property
    def _correction(self) -> float:
        return correction(self.n_samples, self.n_clusters, self.basis.size)

    def _smooth_inverse(self, hessian: Array) -> Array:
        reason = "has no curvature in the rows that matter to them. Use bootstrap."
        return self._inverse(hessian, f"{self.model.loss!r} {reason}")

    def _quantile_bread(self, hessian: Array, tau: float, method: str) -> Array:
        remedy = "Use bootstrap." if method == "kernel" else "Try method='kernel', or bootstrap."
        reason = (
            f"at quantile {tau:g} the density of y cannot be estimated in the rows that matter "
            f"to them, as happens with rare levels or a y of few values. {remedy}"
        )
        return self.basis.to_parameters @ self._inverse(hessian, reason)

    def _inverse(self, hessian: Array, reason: str) -> Array:
        try:
            return self.basis.inverse(hessian)
        except SingularError as error:
            names = listing(self._names[error.parameters], str)
            raise SpecificationError(
                f"inference: there are no standard errors for {names}: {reason}"
            ) from None

    def _refuse_exact_fit(self, n_inexact: int) -> None:
        if not n_inexact:
            raise SpecificationError(
                "inference: the fit passes through every row, so there is no noise to measure. "
                "Check that y varies, and that no feature is a copy of it."
            )

    def _check_stationary(self, gradient: Array, inverse: Array, meat: Array) -> None:
        """Compare the Newton decrement gᵀH⁻¹g with tr(H⁻¹J), its mean at the true parameters.

        J takes the rows to be independent, also with clusters.
        """
        inverse, meat = inverse[:, : len(gradient)], meat[: len(gradient), : len(gradient)]
        if gradient @ inverse @ gradient > _FAR**2 * np.vdot(inverse, meat):
            self.warnings.append(
                f"At tol={self.settings.tol:g}, the error of the fit is not small beside its "
                "standard errors, so the estimates and intervals may be off. Lower tol, or use "
                "bootstrap if most rows have no noise."
            )

    def _check_neighbour(self, level: float, is_accurate: bool) -> None:
        if not is_accurate:
            self.warnings.append(
                f"The auxiliary fit at quantile {level:.4g} is not certified to "
                f"tol={self.settings.tol:g}. Compare with method='kernel'."
            )

    def _check_crossings(self, tau: float, crossings: int, strict: int, n_rows: int) -> None:
        """`crossings` includes the rows in which the fits touch, and `strict` does not."""
        if crossings:
            # Both fits may pass through the same p rows, which is no sign of trouble.
            is_many = max(strict, crossings - self.basis.size) > _MANY_ROWS * n_rows
            (self.warnings if is_many else self.notes).append(
                f"At quantile {tau:g}, the fits on either side cross or touch in "
                f"{count(crossings, 'row')} of {n_rows}, whose density is taken as zero."
                + " Compare with method='kernel'."
                * bool(is_many)
            )

    def _check_sample_size(self, effective_sizes: Array) -> None:
        if self.n_samples < _FEW * self.basis.size:
            self.warnings.append(
                f"There are only {self.n_samples:g} observations for {self.basis.size} parameters, "
                "too few for large-sample standard errors."
            )
        elif self.n_clusters is not None and self.n_clusters < FEW_CLUSTERS:
            self.warnings.append(
                f"With only {self.n_clusters} clusters, the intervals tend to be too short."
            )
        if (is_thin := effective_sizes < _FEW).any():
            self.warnings.append(
                f"The estimates of {listing(self._names[is_thin], str)} rest on fewer than {_FEW} "
                f"{'rows' if self.n_clusters is None else 'clusters'} in effect, as with a rare "
                "level or an outlying value, so their standard errors may be far too small."
            )

    def _check_tails(self, levels: Array) -> None:
        n, size = self.n_samples, self.basis.size
        if (extreme := levels[n * np.minimum(levels, 1 - levels) < _FEW * size]).size:
            self.warnings.append(
                f"The data is sparse at quantile {listing(extreme)}: too few observations lie "
                f"beyond it, under {_FEW} for each of the {size} parameters. The intervals may "
                "cover much less than they say."
            )

    def _check_ties(self, tau: float, bandwidth: float, ties: int, n_rows: int) -> None:
        """A fit passes through p distinct rows. Many more show that y has an atom there."""
        if ties - self.basis.size > bandwidth * n_rows / 2:
            self.warnings.append(
                f"At quantile {tau:g} the fit passes through {ties} rows, so y has many ties and "
                "no density there, which these standard errors assume. Compare with bootstrap."
            )


class CovarianceInMemory(CovarianceEstimator):
    """For fits to one sample."""

    def __init__(
        self, problem: Problem, settings: Settings, sampling: Sampling, names: Sequence | None
    ) -> None:
        self.problem, self.sampling, model = problem, sampling, model_of(problem)
        basis = ColumnBasis(model.design, model.fit_intercept, sampling.weights)
        super().__init__(model, basis, settings, names, sampling.n_samples, sampling.n_clusters)
        self._check_sample_size(basis.effective_sizes(sampling))

    def of_quantiles(self, levels: Array, points: list[Point], method: str) -> Array:
        """Jointly for the fits `points`, at the quantile `levels`."""
        basis, sampling, breads, scores = self.basis, self.sampling, [], []
        for tau, point in zip(levels, points, strict=True):
            residuals = self._residuals(point)
            is_fitted = np.abs(residuals) <= self._rounding
            bandwidth = density.hall_sheather(tau, sampling.n_samples)
            self._check_ties(tau, bandwidth, int(is_fitted.sum()), len(is_fitted))
            if method == "kernel":
                densities = density.kernel(residuals, tau, bandwidth, sampling, self._rounding)
            else:
                densities = self._between_neighbours(tau, bandwidth, point)
            breads.append(self._quantile_bread(basis.hessian(densities), tau, method))
            if sampling.clusters is not None:
                slopes = density.pinball_slopes(residuals, tau, is_fitted, basis, sampling.weights)
                scores.append(basis.scores(slopes))
        self._check_tails(levels)
        if sampling.clusters is not None:
            return self._correction * empirical_covariance(breads, scores, sampling)
        meat = weighted_gram(basis.columns, sampling.weights**2 / sampling.copies)
        return modelled_covariance(breads, between_quantiles(levels), meat)

    def of_smooth_loss(self, point: Point, method: str) -> Array:
        """For one fit under a loss that has second derivatives."""
        basis, sampling = self.basis, self.sampling
        found = self.model.loss.derivatives(self._residuals(point))
        factor, weights = self._smooth_factor(found, method), sampling.weights
        assert found is not None
        ratios, scale_slope = found.scale or (None, None)
        inverse = self._smooth_inverse(basis.hessian(found.curvature, ratios))
        bread = basis.to_parameters @ inverse
        meat = weighted_gram(basis.columns, (weights * found.slope) ** 2 / sampling.copies)
        self._check_stationary(basis.columns.T @ (weights * found.slope), inverse, meat)
        if method == "classical":
            if found.is_likelihood:
                variances = weights**2 / sampling.copies * found.curvature
            else:  # As in weighted least squares, a row's variance is inverse to its weight.
                variances = weights * (weights @ found.slope**2) / sampling.n_samples
            return factor * bread @ weighted_gram(basis.columns, variances) @ bread.T
        stretch = np.ones(len(found.slope))
        if method == "hc3":
            leverages = basis.leverages(inverse, found.curvature)
            stretch = jackknife_factors(weights / sampling.copies * leverages)
        scores = basis.scores(
            found.slope * stretch, None if scale_slope is None else scale_slope * stretch
        )
        return factor * empirical_covariance([bread], [scores], sampling)

    def _residuals(self, point: Point) -> Array:
        residuals = self.model.residuals(point)
        self._refuse_exact_fit(int(np.sum(np.abs(residuals) > self._rounding)))
        return residuals

    def _between_neighbours(self, tau: float, bandwidth: float, start: Point) -> Array:
        fitted, coef, intercept = [], start.coef, self.model.intercept(start)
        for level in (tau - bandwidth, tau + bandwidth):
            model = model_of(self.problem.replace(loss=Quantile(level)))
            result = Solver(model, self.settings).solve(start=model.point(coef, intercept))
            self._check_neighbour(level, result.is_within(model, self.settings.tol))
            fitted.append(model.design.dot(result.point.coef) + result.point.level + model.y_center)
        widths = fitted[1] - fitted[0]
        self._check_crossings(tau, *count_crossings(widths, self._rounding), len(widths))
        return density.difference_quotient(widths, bandwidth, self._rounding)


def rounding_of(centered_y: Array) -> float:
    return _ROUNDING * typical(np.abs(centered_y))


def between_quantiles(levels: Array) -> Array:
    """The covariance of a row's slopes under the pinball losses."""
    return np.minimum.outer(levels, levels) - np.outer(levels, levels)


def count_crossings(widths: Array, rounding: float) -> tuple[int, int]:
    """The rows in which two fits cross or touch, and those in which they cross."""
    return int(np.sum(widths <= rounding)), int(np.sum(widths < -rounding))


def jackknife_factors(leverages: Array) -> Array:
    """1/(1 − leverage), which turns a residual into that of a fit without its row."""
    if 1 - leverages.max() < _ROUNDING:
        raise SpecificationError(
            "inference: method is 'hc3', but a row has leverage 1: some coefficient rests on "
            "it alone. Drop that feature, or use method='sandwich'."
        )
    return 1 / (1 - leverages)
