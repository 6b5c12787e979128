"""The entrants. Each takes X, y and some samples read both ways, and returns a predictor."""

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import ElasticNetCV, LassoCV, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import robustreg as rr
from robustreg.estimators import RobustRegressor

FOLDS = KFold(5, shuffle=True, random_state=0)

MOST_COMPONENTS = 20


def ridge(X, y, before=None, after=None):
    return RidgeCV(X.var(0).mean() * len(y) * np.logspace(-8, 1, 37)).fit(X, y).predict


def lasso(X, y, before=None, after=None):
    return make_pipeline(StandardScaler(), LassoCV(cv=FOLDS, max_iter=10_000)).fit(X, y).predict


def elastic_net(X, y, before=None, after=None):
    model = ElasticNetCV(l1_ratio=[0.1, 0.5, 0.9], cv=FOLDS, max_iter=10_000)
    return make_pipeline(StandardScaler(), model).fit(X, y).predict


def pls(X, y, before=None, after=None):
    """Partial least squares, with the number of components that five folds prefer."""
    most, errors = min(MOST_COMPONENTS, X.shape[1]), 0
    for train, test in FOLDS.split(X):
        model = PLSRegression(most, scale=False).fit(X[train], y[train])
        steps = model.transform(X[test]) * model.y_loadings_[0]
        errors += ((y[train].mean() + steps.cumsum(axis=1) - y[test, None]) ** 2).sum(axis=0)
    return PLSRegression(1 + int(np.argmin(errors)), scale=False).fit(X, y).predict


def offset_removed(X, y, before, after):
    """Ridge, with the mean difference subtracted from new rows."""
    predict = ridge(X, y)
    return lambda new: predict(new - (after - before).mean(axis=0))


def augmented(X, y, before, after):
    """Ridge, with the differences of both signs as rows that should change no prediction."""
    errors = np.r_[after - before, before - after]
    extra = X.mean(axis=0) + np.sqrt(len(y) / len(errors)) * errors
    return ridge(np.r_[X, extra], np.r_[y, np.full(len(extra), y.mean())])


def direct_standardization(X, y, before, after):
    """PLS, with new rows mapped back by the least-squares map between the pairs."""
    predict, new_mean, old_mean = pls(X, y), after.mean(axis=0), before.mean(axis=0)
    inverse = np.linalg.pinv(after - new_mean, rcond=1e-10)
    return lambda new: predict((new - new_mean) @ inverse @ (before - old_mean) + old_mean)


def robustreg(X, y, before, after):
    return RobustRegressor(rr.sizing.from_pairs(before, after), goal="average").fit(X, y).predict


def robustreg_without_offset(X, y, before, after):
    """The same, with the mean difference subtracted from the pairs and from new rows."""
    offset = (after - before).mean(axis=0)
    predict = robustreg(X, y, before, after - offset)
    return lambda new: predict(new - offset)


INFORMED = {
    "Ridge, offset removed": offset_removed,
    "Augmented ridge": augmented,
    "DS + PLS": direct_standardization,
}
