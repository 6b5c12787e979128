"""The trials of one setting of an experiment: drawing the data, fitting it, and the record."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import stats

from robustreg._support.types import Array
from robustreg.losses import Quantile, SquaredError
from robustreg.norms import L1, GroupL2, KSupport, Norm
from robustreg.problem import Problem
from robustreg.sizing import pivotal_strength
from robustreg.solution import Solution
from robustreg.theory._rates import recovery_rates

_NOISE_DEVIATION = 0.5
_OUTLIER_FACTOR = 10
SPARSITY, GROUP_SIZE, GROUPS_USED, _K = 6, 5, 3, 3

_LASSO_STRENGTHS = 0.75 ** np.arange(1, 21)
"""As fractions of the least strength that zeroes every coefficient."""


def recovery_record(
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


def error_record(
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
        owners = positions // GROUP_SIZE
        return GroupL2(owners), owners, 1.0 * (owners < GROUPS_USED)
    return L1() if structure == "l1" else KSupport(_K), positions, 1.0 * (positions < SPARSITY)


def _strength(
    shape: tuple[int, int], loss: Quantile, norm: Norm, factor: float, rng: np.random.Generator
) -> float:
    X = rng.standard_normal(shape)
    return pivotal_strength(X, loss, norm, factor=factor, fit_intercept=False, seed=rng)
