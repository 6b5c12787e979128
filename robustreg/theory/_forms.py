"""A problem in the forms that the theorems speak of."""

from typing import Any

from robustreg._support.arguments import instance
from robustreg._support.limits import Limit
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import L2, norm_ops
from robustreg.problem import Problem, model_of

DENSE_COPY = Limit(25_000_000, "entries in a dense copy of X", "Take a sample of the rows")


def read_problem(problem: Any, who: str) -> Problem:
    return instance(problem, Problem, f"{who}: problem", "a robustreg.Problem")


def penalized(problem: Any, who: str) -> Problem:
    """The problem with the same coefficients that has a penalty, no set and no constraints."""
    problem = read_problem(problem, who)
    if problem.constraints is not None or model_of(problem).region.is_bounded.any():
        raise SpecificationError(
            f"{who}: the problem has bounds or constraints, which the theorem does not cover. "
            "Use problem.replace(bounds=None, constraints=None)."
        )
    if problem.uncertainty is None:
        if problem.penalty is None:
            raise SpecificationError(
                f"{who}: the problem has neither a set nor a penalty. Give it one."
            )
        return problem
    if model_of(problem).rule.root is not None and problem.penalty is None:
        problem = problem.replace(loss=L2())
    if (regularizer := problem.compile().regularizer) is None:
        raise SpecificationError(
            f"{who}: under {problem.loss!r}, the set {problem.uncertainty!r} does not act as a "
            "penalty, which the theorem needs. Measure the set by the loss's own norm, or fit an "
            "intercept under Quantile."
        )
    return problem.replace(uncertainty=None, penalty=regularizer)


def lasso_radii(problem: Any, who: str) -> Array:
    """The c for which the problem is to minimize ‖r‖₂ + Σ cⱼ|coefⱼ|."""
    model = model_of(penalized(problem, who))
    weights, loss = norm_ops.l1_weights(model.penalty, model.n_features), model.loss
    if weights is None or (factor := loss.euclidean_factor) is None:
        raise SpecificationError(
            f"{who}: the problem comes to the loss {loss!r} plus {model.penalty!r}, but the "
            "theorem is about the ℓ2 loss with an ℓ1 penalty. Use loss=L2() with FeatureWise or L1."
        )
    return weights / factor
