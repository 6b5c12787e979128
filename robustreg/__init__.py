"""Regression on features that cannot be trusted.

Declare how the features may be wrong, and get the exactly equivalent regularized problem, a
certified solution, and the disturbance that does the most harm.
"""

from importlib import import_module as _import_module

from robustreg._base.limits import ignore_limits
from robustreg.compiler._counterpart import Counterpart, CvxpyModel, compile
from robustreg.compiler._perturbation import Perturbation
from robustreg.compiler._rule import Step
from robustreg.errors import (
    ConvergenceWarning,
    InfeasibleError,
    NoExactCounterpartError,
    SolverError,
    SpecificationError,
)
from robustreg.losses import Quantile, SquaredError
from robustreg.norms import (
    L1,
    L2,
    OWL,
    Atomic,
    CustomNorm,
    GroupL2,
    KSupport,
    LatentGroupL2,
    Linf,
    Lp,
    Mahalanobis,
    Norm,
    TopK,
)
from robustreg.problem import Problem
from robustreg.sets import (
    Ball,
    Cardinality,
    ConvexCoupled,
    EntryWise,
    FeatureWise,
    NormCoupled,
    Polytope,
    ResponseNoise,
    RowWise,
    UncertaintySet,
)
from robustreg.solution import Solution

__all__ = [
    "L1",
    "L2",
    "OWL",
    "Atomic",
    "Ball",
    "Cardinality",
    "ConvergenceWarning",
    "ConvexCoupled",
    "Counterpart",
    "CustomNorm",
    "CvxpyModel",
    "EntryWise",
    "FeatureWise",
    "GroupL2",
    "InfeasibleError",
    "KSupport",
    "LatentGroupL2",
    "Linf",
    "Lp",
    "Mahalanobis",
    "NoExactCounterpartError",
    "Norm",
    "NormCoupled",
    "Perturbation",
    "Polytope",
    "Problem",
    "Quantile",
    "ResponseNoise",
    "RowWise",
    "Solution",
    "SolverError",
    "SpecificationError",
    "SquaredError",
    "Step",
    "TopK",
    "UncertaintySet",
    "compile",
    "ignore_limits",
]

_ON_FIRST_USE = {
    "verify": "verification",
    "Report": "verification",
    "Check": "verification",
    "Counterexample": "verification",
    "Path": "path",
    "compare": "display",
    "Comparison": "display",
    "explore": "display",
}


def __getattr__(name: str) -> object:
    if name in ("datasets", "estimators", "plots", "sizing", "testing", "theory"):
        return _import_module(f"robustreg.{name}")
    if name in _ON_FIRST_USE:
        return getattr(_import_module(f"robustreg.{_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module 'robustreg' has no attribute {name!r}")
