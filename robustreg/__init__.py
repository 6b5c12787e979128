"""Regression on features that cannot be trusted.

Declare how the features may be wrong, and get the exactly equivalent regularized problem, a
certified solution, and the disturbance that does the most harm.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from robustreg._base.limits import ignore_limits
from robustreg.compiler._counterpart import Counterpart, CvxpyModel, compile
from robustreg.compiler._perturbation import Perturbation
from robustreg.compiler._rule import Step
from robustreg.display import Comparison, compare, explore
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
from robustreg.path import Path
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
from robustreg.verification import Check, Counterexample, Report, verify

if _TYPE_CHECKING:
    from robustreg import datasets, estimators, plots, sizing, testing, theory  # noqa: F401

__all__ = [
    "L1",
    "L2",
    "OWL",
    "Atomic",
    "Ball",
    "Cardinality",
    "Check",
    "Comparison",
    "ConvergenceWarning",
    "ConvexCoupled",
    "Counterexample",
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
    "Path",
    "Perturbation",
    "Polytope",
    "Problem",
    "Quantile",
    "Report",
    "ResponseNoise",
    "RowWise",
    "Solution",
    "SolverError",
    "SpecificationError",
    "SquaredError",
    "Step",
    "TopK",
    "UncertaintySet",
    "compare",
    "compile",
    "explore",
    "ignore_limits",
    "verify",
]

_SUBPACKAGES = ("datasets", "estimators", "plots", "sizing", "testing", "theory")


def __getattr__(name: str) -> object:
    """Import a subpackage when it is first used, since some of them need an extra."""
    if name in _SUBPACKAGES:
        return _import_module(f"robustreg.{name}")
    raise AttributeError(f"module 'robustreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
