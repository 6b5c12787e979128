"""scikit-learn estimators, with cross-validation, standard errors and prediction intervals."""

from robustreg._support.extras import needs as _needs

with _needs("sklearn", "robustreg.estimators"):
    from robustreg.estimators._classifier import RobustClassifier
    from robustreg.estimators._conformal import calibrate, predict_interval
    from robustreg.estimators._curve import CrossValidation, GridEdgeWarning
    from robustreg.estimators._inference.asymptotic import inference
    from robustreg.estimators._inference.bootstrap import bootstrap
    from robustreg.estimators._inference.estimates import Inference, InferenceWarning, WaldTest
    from robustreg.estimators._quantile import StructuredQuantileRegressor
    from robustreg.estimators._resamples import Bootstrap
    from robustreg.estimators._robust import RobustRegressor

__all__ = [
    "Bootstrap",
    "CrossValidation",
    "GridEdgeWarning",
    "Inference",
    "InferenceWarning",
    "RobustClassifier",
    "RobustRegressor",
    "StructuredQuantileRegressor",
    "WaldTest",
    "bootstrap",
    "calibrate",
    "inference",
    "predict_interval",
]
