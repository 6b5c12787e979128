"""scikit-learn estimators, with cross-validation and the bootstrap."""

from robustreg._support.extras import needs as _needs

with _needs("sklearn", "robustreg.estimators"):
    from robustreg.estimators._bootstrap import bootstrap
    from robustreg.estimators._curve import CrossValidation, GridEdgeWarning
    from robustreg.estimators._quantile import StructuredQuantileRegressor
    from robustreg.estimators._resamples import Bootstrap
    from robustreg.estimators._robust import RobustRegressor

__all__ = [
    "Bootstrap",
    "CrossValidation",
    "GridEdgeWarning",
    "RobustRegressor",
    "StructuredQuantileRegressor",
    "bootstrap",
]
