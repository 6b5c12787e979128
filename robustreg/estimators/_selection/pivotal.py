"""The strength that `sizing.pivotal_strength` gives for a fitter's problem."""

from robustreg._support.warn import warn
from robustreg.errors import SpecificationError
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.norms import L2
from robustreg.problem import data_of
from robustreg.sizing import pivotal_strength

_LIGHT = 0.9
"""Weights whose mean is below this have probably been normalized, and are not counts."""


def pivotal(fitter: Fitter, seed: int) -> float:
    problem, reduced = fitter.problem, fitter.model.reduction.model
    if reduced.rule.effects:
        raise SpecificationError(
            f"scale is 'pivotal', but {problem.loss!r} with {problem.uncertainty!r} is not a loss "
            "plus a penalty, which that choice needs. Use scale='cv'."
        )
    if (layout := fitter.model.layout).n_samples < _LIGHT * layout.n_rows:
        warn(
            f"sample_weight sums to {layout.n_samples:g} over {layout.n_rows} rows. 'pivotal' "
            "takes that for the number of samples, and so chooses a stronger penalty. Unless the "
            "weights are counts, divide them by their mean.",
        )
    # The squared error under a set has the same coefficients as the ℓ2 loss.
    is_rooted = reduced.loss.degree != fitter.model.loss.degree
    return pivotal_strength(
        data_of(problem).table,
        L2() if is_rooted else problem.loss,  # type: ignore[arg-type]
        reduced.penalty if problem.penalty is None else problem.penalty,
        fit_intercept=problem.fit_intercept,
        sample_weight=problem.sample_weight,
        seed=seed,
    )
