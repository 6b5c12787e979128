"""Robust classification as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from robustreg._data.blocks import is_blocked
from robustreg._data.tables import Table, read_table
from robustreg._support.text import count, listing
from robustreg._support.types import Array
from robustreg.errors import NoExactCounterpartError, SpecificationError
from robustreg.estimators._blocks.predict import accuracy, blockwise
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._fitting.plan import Plan
from robustreg.estimators._fitting.recipe import Fit
from robustreg.estimators._input.classes import class_factors, foreign_labels
from robustreg.estimators._input.sample import Sample, distinct_labels
from robustreg.estimators._robust_base import RobustEstimator
from robustreg.losses import Hinge, Logistic, Loss, loss_ops
from robustreg.norms import Norm
from robustreg.sets import EntryWise, UncertaintySet

_LOGISTIC = Logistic()

_HINGE_IS_EXACT = " With whole weights, loss=Hinge() is exact for any ℓp ball."


def _is_logistic(estimator: RobustClassifier) -> bool:
    if estimator.loss != _LOGISTIC:
        raise AttributeError(
            f"loss is {estimator.loss!r}, which gives no probabilities. Use Logistic()."
        )
    return True


class RobustClassifier(ClassifierMixin, RobustEstimator):
    """A linear classifier that allows for errors in the features.

    With `goal="worst"` it minimizes the worst loss that `scale * uncertainty` allows, plus
    `alpha * penalty(coef)`: adversarial training, solved exactly. With `goal="average"` it aims at
    the least expected loss, when the set describes the typical noise at prediction time. More than
    two classes are fitted one against the rest, each with strengths of its own.

    On classes that are separable even under the set, the logistic loss has no minimizer, which is
    an error. If cross-validation of the scale runs into that, it adds an ℓ1 penalty of 1/n on the
    standardized coefficients, and `alpha_` is then that number.

    Parameters
    ----------
    uncertainty : UncertaintySet, optional
        How X may be wrong. By default each entry may be wrong by its column's spread, so that
        `scale` is the errors' share of the spread and units do not matter.
    loss : Loss, default Logistic()
        A loss of the margin: `Logistic()`, `Hinge()` or `CustomLoss(form, margin=True)`.
    class_weight : mapping or "balanced", optional
        A factor for the weights of each class's rows; 1 for a class that is left out. "balanced"
        gives every class the same total.
    cv : int, splitter, list of splits or array-like of shape (n_samples,), optional
        As for `RobustRegressor`, but a number gives stratified folds.
    grid : int or array-like, default 13
        As for `RobustRegressor`.
    scale, goal, penalty, alpha, standardize, fit_intercept, bounds, constraints, allow_bound
        As for `RobustRegressor`, except that `scale` cannot be "pivotal".
    debias, min_ratio, select, solver, tol, n_jobs, random_state, verbose, formula, context
        As for `RobustRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in sorted order.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients. With two classes they are those of the second.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    scale_, alpha_, gap_ : float or ndarray of shape (n_classes,)
        As for `RobustRegressor`. With more than two classes there is one for each.
    uncertainty_, cv_curve_
        As for `RobustRegressor`. With more than two classes they are lists.
    standardize_, notes_, n_features_in_, feature_names_in_
        As for `RobustRegressor`.

    References
    ----------
    Xu, Caramanis and Mannor (2009), Robustness and regularization of support vector machines,
    Journal of Machine Learning Research 10.

    Examples
    --------
    >>> import robustreg as rr
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> RobustClassifier(rr.EntryWise(0.2)).fit(X, y).predict([[1], [4]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self,
        uncertainty: UncertaintySet | None = None,
        *,
        loss: Loss = _LOGISTIC,
        scale: float | str = "auto",
        goal: str = "worst",
        penalty: Norm | None = None,
        alpha: float | str = "cv",
        standardize: bool | str = "auto",
        class_weight: Mapping[Any, float] | str | None = None,
        fit_intercept: bool = True,
        bounds: tuple[Any, Any] | None = None,
        constraints: Callable[..., Any] | None = None,
        allow_bound: bool = False,
        debias: bool = False,
        cv: Any = None,
        grid: Any = 13,
        min_ratio: float = 1e-4,
        select: str = "best",
        solver: str = "auto",
        tol: float = 1e-8,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
        formula: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        self.uncertainty = uncertainty
        self.loss = loss
        self.scale = scale
        self.goal = goal
        self.penalty = penalty
        self.alpha = alpha
        self.standardize = standardize
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.bounds = bounds
        self.constraints = constraints
        self.allow_bound = allow_bound
        self.debias = debias
        self.cv = cv
        self.grid = grid
        self.min_ratio = min_ratio
        self.select = select
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.formula = formula
        self.context = context

    @blockwise
    def decision_function(self, X: Any) -> Array:
        """X coef + intercept.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Each class's score. With two classes it is the second's, which is predicted above 0.
        """
        scores = self._predict(self._table(X))
        return scores[:, 0] if len(self.classes_) == 2 else scores

    @blockwise
    def predict(self, X: Any) -> Array:
        """The class with the highest score.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @available_if(_is_logistic)
    @blockwise
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, under the logistic loss.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Rows that sum to 1, in the order of `classes_`.
        """
        if (scores := self.decision_function(X)).ndim == 1:
            return expit(np.c_[-scores, scores])
        return np.exp(log_softmax(log_expit(scores), axis=1))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the rows that are classified correctly.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The labels. A formula can supply them.
        sample_weight : float or array-like of shape (n_samples,), optional
            The rows' weights.

        Returns
        -------
        float
            The accuracy.
        """
        if is_blocked(X):
            return accuracy(self, X, y, sample_weight)
        table = self._table(X)
        labels, codes = distinct_labels(self._response(X, y), "y", table.rows, column=True)
        if not set(labels.tolist()) & set(self.classes_.tolist()):
            raise foreign_labels(labels.tolist(), self.classes_)
        is_right = labels.astype(object)[codes] == self.predict(X).astype(object)
        return float(np.average(is_right, weights=Sample.read(table, codes, sample_weight).weights))

    def _fit(self, sample: Sample, groups: Any, validation: Sample | None = None) -> Plan:
        try:
            return super()._fit(sample, groups, validation)
        except NoExactCounterpartError as error:
            if self.goal == "average":
                raise
            hinge = "" if self.loss == Hinge() else _HINGE_IS_EXACT
            raise NoExactCounterpartError(
                f"{error}{hinge} If the set describes typical noise, use goal='average'."
            ) from None

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        table = X if isinstance(X, Table) else read_table(X)
        classes, codes = distinct_labels(y, "y", table.rows, column=True)
        if classes.dtype.kind == "f":
            check_classification_targets(classes)
        sample = Sample.read(table, codes, sample_weight)
        self.classes_ = classes
        if self.class_weight is not None:
            factors = class_factors(self.class_weight, classes.tolist(), sample)
            sample = replace(sample, weights=sample.counts * factors[codes])
        totals = np.bincount(codes, sample.counts)
        if np.count_nonzero(totals) < 2:
            raise SpecificationError(
                f"y has {count(int(np.count_nonzero(totals)), 'class', 'classes')} with any weight "
                f"({listing(classes[totals > 0].tolist())}). Give rows of at least two classes."
            )
        if totals.all():
            return sample
        # A row of weight zero is no row at all, so a class that has only such rows is no class.
        self.classes_ = classes[totals > 0]
        return replace(sample, y=(np.cumsum(totals > 0) - 1.0).clip(0)[codes])

    def _batch(self, table: Table, y: Any, sample: Sample) -> Sample:
        labels, codes = distinct_labels(y, "y", table.rows, column=True)
        numbers = {label: at for at, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in numbers]:
            raise SpecificationError(
                f"the labels {listing(unknown)} are not among those of y. Drop those rows."
            )
        codes = np.array([numbers[label] for label in labels.tolist()])[codes]
        batch = Sample.read(table, codes, None)
        if self.class_weight is None:
            return batch
        factors = class_factors(self.class_weight, self.classes_.tolist(), batch)
        return replace(batch, weights=factors[codes])

    def _plan(self, sample: Sample) -> Plan:
        if not loss_ops.bind(self.loss).margin:
            raise SpecificationError(
                f"loss is {self.loss!r}, which is not a loss of the margin. Use Logistic(), "
                "Hinge() or CustomLoss(form, margin=True)."
            )
        # The default set is then the same, to the last digit, for weighted and for repeated rows.
        sized = sample.merged() if self.uncertainty is None else sample
        recipe, strength = self._planned(sized, self.loss)
        if strength == "pivotal":
            raise SpecificationError("scale is 'pivotal', which is for regression. Use 'cv'.")
        positives = [1] if len(self.classes_) == 2 else range(len(self.classes_))
        return Plan([replace(recipe, positive=at) for at in positives], [strength] * len(positives))

    def _default_set(self, sample: Sample, radii: Array) -> UncertaintySet:
        return EntryWise(radii)

    def _store(self, plan: Plan, fits: list[Fit], curves: list[CrossValidation | None]) -> None:
        def gathered(values: Any) -> Any:
            if len(values) == 1 or all(value is None for value in values):
                return values[0]
            return np.array([value or 0.0 for value in values])

        scales, alphas = zip(*map(self._strengths, plan.recipes, plan.strengths), strict=True)
        self.scale_, self.alpha_ = gathered(scales), gathered(alphas)
        self.standardize_ = plan.recipes[0].standardization
        self.gap_ = gathered([fit.gap for fit in fits])
        self.cv_curve_ = curves[0] if len(curves) == 1 or not any(curves) else curves
        self.intercept_ = np.array([fit.intercept for fit in fits])
        self.coef_ = np.array([fit.coef for fit in fits])


RobustClassifier.__module__ = "robustreg.estimators"  # Pickles name it by its public place.
