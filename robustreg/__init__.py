"""Regression on features that cannot be trusted.

Declare how the features may be wrong, and get the exactly equivalent regularized problem, a
certified solution, and the disturbance that does the most harm.

Start with `robustreg.estimators.RobustRegressor`, which needs scikit-learn, or with `Problem`. Give
either a set of errors, such as `FeatureWise` or `robustreg.sizing.from_pairs`.
"""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

from robustreg import _retired, errors, losses, norms, sets
from robustreg._support.limits import ignore_limits
from robustreg.compiler import Counterpart, CvxpyModel, Perturbation, compile
from robustreg.display import Comparison, compare, explore
from robustreg.errors import *
from robustreg.losses import *
from robustreg.losses.rules import Step
from robustreg.norms import *
from robustreg.path import Path
from robustreg.problem import Problem
from robustreg.sets import *
from robustreg.solution import Solution
from robustreg.verification import Check, Counterexample, Report, verify

_retired.register()

if _TYPE_CHECKING:
    from robustreg import datasets, estimators, plots, sizing, testing, theory  # noqa: F401

__all__ = [
    "Check",
    "Comparison",
    "Counterexample",
    "Counterpart",
    "CvxpyModel",
    "Path",
    "Perturbation",
    "Problem",
    "Report",
    "Solution",
    "Step",
    "compare",
    "compile",
    "explore",
    "ignore_limits",
    "verify",
]
__all__ += errors.__all__
__all__ += losses.__all__
__all__ += norms.__all__
__all__ += sets.__all__

_SUBPACKAGES = ("datasets", "estimators", "plots", "sizing", "testing", "theory")
_NEEDS = {"estimators": "sklearn", "plots": "matplotlib"}


def __getattr__(name: str) -> object:
    """Import a subpackage when it is first used, since some of them need an extra."""
    if name in _SUBPACKAGES:
        return _import_module(f"robustreg.{name}")
    raise AttributeError(f"module 'robustreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    """Leave out a subpackage whose extra is missing, since `help` would import it."""
    return [*__all__, *(n for n in _SUBPACKAGES if n not in _NEEDS or _find_spec(_NEEDS[n]))]
