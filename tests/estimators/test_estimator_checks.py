"""scikit-learn's checks: all at a fixed strength, and again those that a search could fail."""

import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

import robustreg as rr
from robustreg.estimators import RobustClassifier, RobustRegressor, StructuredQuantileRegressor

pytestmark = pytest.mark.filterwarnings(
    "ignore::robustreg.estimators.GridEdgeWarning",
    "ignore::robustreg.EmptyFitWarning",
    "ignore:.*no use for (cv|alpha)",  # Some checks set these on any estimator.
)

# The other checks vary the container, the dtype or the calls after `fit`. The input is read before
# a search starts, and predictions do not depend on how the strength was found.
OF_A_SEARCH = {
    "check_class_weight_classifiers",
    "check_classifiers_one_label",
    "check_classifiers_one_label_sample_weights",
    "check_classifiers_train",
    "check_dont_overwrite_parameters",
    "check_estimators_overwrite_params",
    "check_estimators_pickle",
    "check_fit2d_1feature",
    "check_fit2d_1sample",
    "check_fit_idempotent",
    "check_readonly_memmap_input",
    "check_regressors_train",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
    "check_sample_weights_not_overwritten",
}


def checks_of_a_search(*estimators):
    """The first variant of each of those checks."""
    for estimator in estimators:
        found = {}
        for instance, check in estimator_checks_generator(estimator):
            if (name := getattr(check, "func", check).__name__) in OF_A_SEARCH:
                label = f"{type(estimator).__name__}-{name}"
                found.setdefault(name, pytest.param(instance, check, id=label))
        assert len(found) > len(OF_A_SEARCH) / 2, "scikit-learn has renamed its checks."
        yield from found.values()


@parametrize_with_checks(
    [
        RobustRegressor(scale=0.05),
        RobustRegressor(
            goal="average", uncertainty=rr.FeatureWise(0.1, per_sample=True), alpha=0.01, scale=1
        ),
        StructuredQuantileRegressor(0.7, alpha=0.05),
        RobustClassifier(scale=0.05, penalty=rr.L1(), alpha=0.01),
        # Without balance the checks' random labels give empty fits, whose warning is dear to word.
        RobustClassifier(loss=rr.Hinge(), scale=0.001, class_weight="balanced"),
    ]
)
def test_every_check_passes_at_a_fixed_strength(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "check"),
    list(
        checks_of_a_search(
            RobustRegressor(),
            RobustRegressor(rr.EntryWise(0.1), goal="average"),
            StructuredQuantileRegressor(),
            RobustClassifier(cv=2, grid=2, min_ratio=0.05),
        )
    ),
)
@pytest.mark.slow
def test_the_checks_pass_with_a_search(estimator, check):
    check(estimator)
