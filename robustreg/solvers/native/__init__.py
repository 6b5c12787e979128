"""The native solver, for problems of the form loss + penalty."""

from robustreg.compiler._model import Model
from robustreg.solvers._certificate import Result
from robustreg.solvers._settings import Settings


def missing(model: Model, settings: Settings) -> str | None:
    """What keeps the native solver from taking the model, or None if nothing does."""
    return "any problem yet"


def solve(model: Model, settings: Settings, previous: Result | None) -> Result:
    raise NotImplementedError
