"""The tables. The numbers are those of statsmodels' copies; each file has the response first."""

from __future__ import annotations

from importlib.resources import files

import numpy as np

from robustreg.datasets._dataset import Dataset, Features


def stackloss() -> Dataset:
    """Brownlee's 21 days of a plant that oxidizes ammonia.

    Returns
    -------
    Dataset
        `stack_loss` against three readings, in 21 rows.

    References
    ----------
    K. A. Brownlee (1965), Statistical Theory and Methodology in Science and Engineering, 2nd
    edition, Wiley.

    Examples
    --------
    >>> stackloss().feature_names
    ('air_flow', 'water_temp', 'acid')
    """
    return _read(
        "stackloss.csv",
        "Ammonia lost by a nitric acid plant, on 21 days",
        "K. A. Brownlee (1965), Statistical Theory and Methodology in Science and Engineering, "
        "2nd edition, Wiley.",
    )


def engel() -> Dataset:
    """Engel's food expenditure against income, for 235 Belgian households.

    Returns
    -------
    Dataset
        `food_expenditure` against `income`, in 235 rows.

    References
    ----------
    R. Koenker and G. Bassett (1982), Robust Tests for Heteroscedasticity Based on Regression
    Quantiles, Econometrica 50, 43–61.

    Examples
    --------
    >>> engel().X.shape
    (235, 1)
    """
    return _read(
        "engel.csv",
        "Yearly spending on food by 235 Belgian working-class households, in francs",
        "E. Engel (1857), as used by R. Koenker and G. Bassett (1982), Robust Tests for "
        "Heteroscedasticity Based on Regression Quantiles, Econometrica 50, 43–61.",
    )


def longley() -> Dataset:
    """Longley's US employment against six nearly collinear series, from 1947 to 1962.

    Returns
    -------
    Dataset
        `employed` against six series, in 16 rows.

    References
    ----------
    J. W. Longley (1967), An Appraisal of Least Squares Programs for the Electronic Computer from
    the Point of View of the User, Journal of the American Statistical Association 62, 819–841.

    Examples
    --------
    >>> longley().X["year"][[0, -1]]
    array([1947., 1962.])
    """
    return _read(
        "longley.csv",
        "Employment in the United States from 1947 to 1962, in thousands",
        "J. W. Longley (1967), An Appraisal of Least Squares Programs for the Electronic Computer "
        "from the Point of View of the User, Journal of the American Statistical Association 62, "
        "819–841.",
    )


def _read(file: str, description: str, source: str) -> Dataset:
    header, *lines = files("robustreg.datasets").joinpath(file).read_text("ascii").splitlines()
    response, *features = header.split(",")
    values, names = np.loadtxt(lines, delimiter=","), tuple(features)
    X = Features._of(values[:, 1:].copy(), names)
    return Dataset(X, values[:, 0].copy(), names, response, description, source)
