"""The simulations of Sivakumar and Banerjee's Section 5, with what they leave open filled in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import number, numbers, probability, whole_number
from robustreg._support.parallel import run_all
from robustreg._support.random import seeds_for
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.theory._simulations import (
    GROUP_SIZE,
    GROUPS_USED,
    SPARSITY,
    error_record,
    recovery_record,
)
from robustreg.theory._studies import warn_of_uncertified


@dataclass(frozen=True, eq=False, repr=False)
class Study(Displayed):
    """The outcome of a simulation.

    Attributes
    ----------
    title : str
        What was simulated.
    records : list of dict
        A dict of plain numbers for each setting, ready for `pandas.DataFrame` or `json`.
    """

    title: str
    records: list[dict[str, float]]

    def __getitem__(self, column: str) -> Array:
        """One number of every record."""
        if column not in self:
            raise KeyError(f"{brief(column)} is not a column. Choose from {', '.join(self)}.")
        return np.array([record[column] for record in self.records])

    def __iter__(self) -> Iterator[str]:
        """The names of the columns."""
        return iter(self.records[0] if self.records else ())

    def _card(self) -> Card:
        rows = [list(record.values()) for record in self.records]
        return Card(self.title, {}, list(self), rows)


def phase_transition(
    structure: str = "l1",
    *,
    n_features: Sequence[int] = (500, 750, 1000),
    n_samples: Sequence[int] = range(10, 131, 10),
    taus: Sequence[float] = (0.1, 0.5, 0.9),
    trials: int = 100,
    factor: float = 0.5,
    seed: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Study:
    """How often penalized quantile regression finds the true features, as n grows.

    X is standard Gaussian. The noise is Gaussian with variance 0.25, shifted so that its τ-quantile
    is zero, and there is no intercept. A trial succeeds if every true feature (or group) has a
    larger estimate than every other.

    Parameters
    ----------
    structure : {"l1", "group", "k-support"}, default "l1"
        "l1" and "k-support" (k = 3) have six coefficients of 1. "group" has three groups of five
        ones among groups of five.
    n_features, n_samples : sequence of int
        The sizes. Every combination of these and `taus` is run.
    taus : sequence of float
        The quantiles.
    trials : int, default 100
        The number of data sets for each combination.
    factor : float, default 0.5
        λ is `pivotal_strength(risk=0.1, factor=factor)`, on one further draw of X.
    seed : int or numpy.random.Generator, default 0
        A combination gives the same record for the same seed, whichever others are run with it.
    n_jobs : int, optional
        The number of joblib workers, or -1 for all cores.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Study
        A record for each `n_features`, `tau` and `n_samples`. `rescaled` is n over the sample
        complexity, `success` is the share of successes, and `error` and `interpolated` (rows) are
        means over the trials. `strength` is λ. `fits` counts the solves, `conic` those that a
        conic solver finished, and `uncertified` those that are not optimal.

    References
    ----------
    Sivakumar and Banerjee (2017), "High-Dimensional Structured Quantile Regression", ICML,
    Section 5.1.

    Examples
    --------
    >>> study = phase_transition(n_features=[50], n_samples=[10, 80], taus=[0.5], trials=3)
    >>> study["success"]
    array([0., 1.])
    """
    who = "phase_transition"
    if structure not in ("l1", "group", "k-support"):
        raise SpecificationError(
            f'{who}: structure is {brief(structure)}. Give "l1", "group" or "k-support".'
        )
    least = 1 + (GROUP_SIZE * GROUPS_USED if structure == "group" else SPARSITY)
    settings = [
        (
            whole_number(m, f"{who}: n_features", at_least=least),
            probability(tau, f"{who}: taus"),
            whole_number(n, f"{who}: n_samples"),
        )
        for m in numbers(n_features, f"{who}: n_features")
        for tau in numbers(taus, f"{who}: taus")
        for n in numbers(n_samples, f"{who}: n_samples")
    ]
    trials = whole_number(trials, f"{who}: trials")
    factor = number(factor, f"{who}: factor", above=0)
    run = partial(recovery_record, structure, trials, factor)
    return _study(f"Phase transition: {structure}", run, settings, seed, n_jobs, progress, who)


def robustness(
    noise: str = "student",
    *,
    levels: Sequence[float] | None = None,
    n_features: int = 500,
    n_samples: int = 200,
    trials: int = 100,
    factor: float = 0.5,
    seed: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Study:
    """The error ‖estimate − truth‖₂ of ℓ1-penalized median regression, and of the Lasso.

    The median's λ is set as in `phase_transition`, with a default `factor` that suits this truth.
    In each trial the Lasso gets the strength, from a grid, that brings it nearest the truth.

    Parameters
    ----------
    noise : {"student", "contaminated"}, default "student"
        Student's t, or Gaussian noise of variance 0.25 of which a share is multiplied by 10.
    levels : sequence of float, optional
        The degrees of freedom (1 to 5 by default), or the shares (2.5% to 15% by default).
    n_features, n_samples : int, default 500 and 200
        The shape of X.
    trials, factor, seed, n_jobs, progress
        As for `phase_transition`.

    Returns
    -------
    Study
        A record for each `level`, with the mean and the standard deviation of each error:
        `quantile_error`, `quantile_std`, `lasso_error` and `lasso_std`. `strength`, `fits`, `conic`
        and `uncertified` are as for `phase_transition`.

    References
    ----------
    Sivakumar and Banerjee (2017), "High-Dimensional Structured Quantile Regression", ICML,
    Section 5.2.

    Examples
    --------
    >>> study = robustness(levels=[1], n_features=20, n_samples=100, trials=3)
    >>> study["quantile_error"] < study["lasso_error"]
    array([ True])
    """
    who = "robustness"
    if noise not in ("student", "contaminated"):
        raise SpecificationError(
            f'{who}: noise is {brief(noise)}. Give "student" or "contaminated".'
        )
    is_student = noise == "student"
    if levels is None:
        levels = (1, 2, 3, 4, 5) if is_student else (0.025, 0.05, 0.075, 0.1, 0.125, 0.15)
    limits: dict[str, Any] = {"above": 0} if is_student else {"at_least": 0, "below": 1}
    settings = [number(at, f"{who}: levels", **limits) for at in numbers(levels, f"{who}: levels")]
    shape = (
        whole_number(n_samples, f"{who}: n_samples"),
        whole_number(n_features, f"{who}: n_features", at_least=SPARSITY),
    )
    trials = whole_number(trials, f"{who}: trials", at_least=2)
    run = partial(
        error_record, is_student, shape, trials, number(factor, f"{who}: factor", above=0)
    )
    return _study(f"Robustness: {noise}", run, settings, seed, n_jobs, progress, who)


def _study(
    title: str, run: Any, settings: list[Any], seed: Any, n_jobs: Any, progress: bool, who: str
) -> Study:
    # The bits of a setting go into its seed, so that its record can be reproduced alone.
    shared = seeds_for(seed, 1, who)
    tasks = [
        (at, shared + np.array(at, float, ndmin=1).view(np.uint64).tolist()) for at in settings
    ]
    study = Study(title, run_all(run, tasks, n_jobs=n_jobs, progress=progress, label=title))
    warn_of_uncertified(int(study["uncertified"].sum()), who)
    return study
