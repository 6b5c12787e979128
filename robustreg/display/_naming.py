"""What the user calls a problem, so that the explorer's code can call it the same."""

from collections.abc import Mapping, Sequence
from typing import Any

from robustreg.problem import Problem

UNNAMED = "explored_problem"
"""Stands for a problem that is in no variable. It fails to run, where a guess might mislead."""


def name_of(problem: Problem, scopes: Sequence[Mapping[str, Any]]) -> str:
    """A variable that holds `problem`. `scopes` go from the innermost outwards."""
    visible = {name: value for scope in reversed(scopes) for name, value in scope.items()}
    # IPython keeps past outputs under names such as `_` and `_3`, and moves the first of these on.
    names = [
        name
        for name, value in visible.items()
        if value is problem and name.isidentifier() and name.strip("_0123456789")
    ]
    return "problem" if "problem" in names else next(iter(names), UNNAMED)
