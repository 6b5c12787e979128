"""From declarations and data to the model that the solvers see."""

from robustreg.compiler._counterpart import Counterpart, CvxpyModel, compile, model_for
from robustreg.compiler._display import equivalence, problem_card
from robustreg.compiler._model import Model, Point
from robustreg.compiler._perturbation import (
    Perturbation,
    parts_of,
    with_weightless_rows,
    worst_case,
)
from robustreg.compiler._statement import Region, Statement

__all__ = [
    "Counterpart",
    "CvxpyModel",
    "Model",
    "Perturbation",
    "Point",
    "Region",
    "Statement",
    "compile",
    "equivalence",
    "model_for",
    "parts_of",
    "problem_card",
    "with_weightless_rows",
    "worst_case",
]
