"""The simulations of Sivakumar and Banerjee's Section 5, with what they leave open filled in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import number, numbers, probability, whole_number
from robustreg._support.parallel import run_all
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.losses import Quantile, SquaredError
from robustreg.norms import L1, GroupL2, KSupport, Norm
from robustreg.problem import Problem
from robustreg.sizing import pivotal_strength
from robustreg.solution import Solution
from robustreg.theory._error_set import seeds_for
from robustreg.theory._rates import recovery_rates
from robustreg.theory._studies import warn_of_uncertified

_NOISE_DEVIATION = 0.5
_OUTLIER_FACTOR = 10
_SPARSITY, _GROUP_SIZE, _GROUPS_USED, _K = 6, 5, 3, 3

_LASSO_STRENGTHS = 0.75 ** np.arange(1, 21)
"""As fractions of the least strength that zeroes every coefficient."""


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
    least = 1 + (_GROUP_SIZE * _GROUPS_USED if structure == "group" else _SPARSITY)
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
    trials, factor = (
        whole_number(trials, f"{who}: trials"),
        number(factor, f"{who}: factor", above=0),
    )
    run = partial(_recoveries, structure, trials, factor)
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
        whole_number(n_features, f"{who}: n_features", at_least=_SPARSITY),
    )
    trials = whole_number(trials, f"{who}: trials", at_least=2)
    run = partial(_errors, is_student, shape, trials, number(factor, f"{who}: factor", above=0))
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


def _recoveries(
    structure: str, trials: int, factor: float, task: tuple[tuple[int, float, int], list[int]]
) -> dict[str, float]:
    (m, tau, n), rng = task[0], np.random.default_rng(task[1])
    norm, owners, truth = _truth(structure, m)
    loss, is_true = Quantile(tau), np.bincount(owners, truth) > 0
    strength = _strength((n, m), loss, norm, factor, rng)
    successes, errors, interpolated, tally = 0, 0.0, 0, _Tally()
    for _ in range(trials):
        X = rng.standard_normal((n, m))
        y = X @ truth + _NOISE_DEVIATION * (rng.standard_normal(n) - stats.norm.ppf(tau))
        fit = tally.solve(Problem(X, y, loss=loss, penalty=strength * norm, fit_intercept=False))
        sizes = np.bincount(owners, fit.coef**2)
        successes += bool(sizes[is_true].min() > sizes[~is_true].max())
        errors += float(np.linalg.norm(fit.coef - truth))
        interpolated += fit.n_interpolated
    return {
        "n_features": m,
        "tau": tau,
        "n_samples": n,
        "rescaled": float(n / recovery_rates(norm, truth, n).sample_complexity),
        "strength": strength,
        "success": successes / trials,
        "error": errors / trials,
        "interpolated": interpolated / trials,
        **vars(tally),
    }


def _errors(
    is_student: bool,
    shape: tuple[int, int],
    trials: int,
    factor: float,
    task: tuple[float, list[int]],
) -> dict[str, float]:
    level, rng = task[0], np.random.default_rng(task[1])
    (norm, _, truth), loss, tally = _truth("l1", shape[1]), Quantile(0.5), _Tally()
    strength, quantile, lasso = _strength(shape, loss, norm, factor, rng), [], []
    for _ in range(trials):
        X = rng.standard_normal(shape)
        noise = rng.standard_t(level, len(X)) if is_student else _contaminated(level, len(X), rng)
        y = X @ truth + noise
        problem = Problem(X, y, loss=loss, penalty=strength * norm, fit_intercept=False)
        quantile.append(np.linalg.norm(tally.solve(problem).coef - truth))
        lasso.append(_least_lasso_error(problem, truth, tally))
    return {
        "level": level,
        "strength": strength,
        "quantile_error": float(np.mean(quantile)),
        "quantile_std": float(np.std(quantile, ddof=1)),
        "lasso_error": float(np.mean(lasso)),
        "lasso_std": float(np.std(lasso, ddof=1)),
        **vars(tally),
    }


def _contaminated(share: float, size: int, rng: np.random.Generator) -> Array:
    """The number of outliers is rounded at random, so that their share is right on average."""
    noise = rng.normal(0, _NOISE_DEVIATION, size)
    noise[rng.choice(size, int(share * size + rng.random()), replace=False)] *= _OUTLIER_FACTOR
    return noise


@dataclass
class _Tally:
    """How many problems were solved, and how many of them did not go smoothly."""

    fits: int = 0
    conic: int = 0
    uncertified: int = 0

    def solve(self, problem: Problem, warm_start: Solution | None = None) -> Solution:
        fit = problem.solve(warm_start=warm_start)
        self.fits += 1
        self.conic += fit.solver != "native"
        self.uncertified += fit.status != "optimal"
        return fit


def _least_lasso_error(problem: Problem, truth: Array, tally: _Tally) -> float:
    """Walk down the strengths, until two in a row have failed to improve on the best error."""
    critical = np.abs(problem.y @ problem.X).max() / len(problem.y)
    errors, fit = [float(np.linalg.norm(truth))], None
    for strength in critical * _LASSO_STRENGTHS:
        fit = tally.solve(problem.replace(loss=SquaredError(), penalty=strength * L1()), fit)
        errors.append(float(np.linalg.norm(fit.coef - truth)))
        if min(errors[-2:]) > min(errors):
            break
    return min(errors)


def _truth(structure: str, n_features: int) -> tuple[Norm, Array, Array]:
    """The norm, the group of each feature, and the true coefficients."""
    positions = np.arange(n_features)
    if structure == "group":
        owners = positions // _GROUP_SIZE
        return GroupL2(owners), owners, 1.0 * (owners < _GROUPS_USED)
    return L1() if structure == "l1" else KSupport(_K), positions, 1.0 * (positions < _SPARSITY)


def _strength(
    shape: tuple[int, int], loss: Quantile, norm: Norm, factor: float, rng: np.random.Generator
) -> float:
    X = rng.standard_normal(shape)
    return pivotal_strength(X, loss, norm, factor=factor, fit_intercept=False, seed=rng)
