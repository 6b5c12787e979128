"""Several formulations on the same data, with each fit scored under each set."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from robustreg._render.cards import Card, Displayed, feature_label
from robustreg._render.formula import rounded
from robustreg._support.arguments import instance
from robustreg._support.text import brief, count
from robustreg._support.types import Array
from robustreg.errors import InfeasibleError, SolverError, SpecificationError
from robustreg.problem import Problem, data_of
from robustreg.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """The result of `compare`. Rows and columns follow the order of `solutions`.

    Attributes
    ----------
    solutions : dict of Solution
        The fit of each formulation, by name.
    scores : ndarray of shape (n_problems, n_problems)
        `scores[i, j]` is the worst loss of fit i under the loss and the set of formulation j, with
        no penalty. It is an upper bound where solution j is not `exact`.
    descriptions : dict of str
        The loss, set, penalty and restrictions of each formulation, as text.
    """

    solutions: dict[Hashable, Solution]
    scores: Array
    descriptions: dict[Hashable, str]

    @property
    def excess(self) -> Array:
        """By what fraction each score exceeds the best in its column."""
        best = self.scores.min(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.scores == best, 0, self.scores / best - 1)

    def _card(self) -> Card:
        fits = list(self.solutions.values())
        rows: list[list[Any]] = []
        for at, (name, fit) in enumerate(self.solutions.items()):
            kind = "loss" if fit.exact else "upper bound on the loss"
            rows.append(
                [f"{kind} under {name}", *map(_scored, self.scores.T[at], self.excess.T[at])]
            )
        rows.append(["nonzero coefficients", *(len(fit.support) for fit in fits)])
        rows.append(["intercept", *(fit.intercept for fit in fits)])
        coefs = np.array([fit.coef for fit in fits]).T
        rows += [
            [feature_label(fits[0].feature_names, at), *coefs[at]]
            for at in np.flatnonzero(coefs.any(axis=1)).tolist()
        ]
        notes = [
            f"The fit of {name} is inaccurate."
            for name, fit in self.solutions.items()
            if fit.status != "optimal"
        ]
        return Card(
            f"{count(len(fits), 'fit')}, each scored by its worst loss under each formulation",
            {str(name): text for name, text in self.descriptions.items()},
            ["fit", *map(str, self.solutions)],
            rows,
            notes,
        )


def compare(problems: Mapping[Any, Problem], **options: Any) -> Comparison:
    """Solve several formulations of the same data, and score each fit under each one's set.

    A formulation with no set scores the plain loss, so include one to see what robustness costs
    when nothing goes wrong.

    Parameters
    ----------
    problems : mapping of Problem
        The formulations by name. They must share X, y and the weights.
    **options
        Passed to each `Problem.solve`.

    Returns
    -------
    Comparison
        The fits, and the worst loss of each under each formulation.

    Examples
    --------
    >>> import robustreg as rr
    >>> plain = rr.Problem([[0], [1], [2], [3]], [0.0, 1.0, 2.0, 3.0])
    >>> guarded = plain.replace(uncertainty=rr.FeatureWise(3.0))
    >>> rr.compare({"plain": plain, "guarded": guarded}).scores.round(2)
    array([[0.  , 3.  ],
           [2.24, 2.24]])
    """
    instance(problems, Mapping, "compare: problems", 'a dict such as {"plain": problem, ...}')
    if not problems:
        raise SpecificationError("compare: problems is empty. Give at least one Problem.")
    first = next(iter(problems))
    for name, problem in problems.items():
        instance(problem, Problem, f"compare: problems[{brief(name)}]", "a Problem")
        if (part := _difference(problems[first], problem)) is not None:
            raise SpecificationError(
                f"compare: {brief(name)} and {brief(first)} differ in {part}, so their scores "
                "would not be comparable. Make each from one problem, with replace()."
            )
    solutions = {}
    for name, problem in problems.items():
        try:
            solutions[name] = problem.solve(**options)
        except (SpecificationError, InfeasibleError, SolverError) as error:
            error.add_note(f"compare was solving problems[{brief(name)}].")
            raise
    judges = [problem.replace(penalty=None) for problem in problems.values()]
    scores = [[j.objective(fit.coef, fit.intercept) for j in judges] for fit in solutions.values()]
    descriptions = {name: _described(problem) for name, problem in problems.items()}
    return Comparison(solutions, np.array(scores), descriptions)


def _difference(one: Problem, other: Problem) -> str | None:
    """The first part of the data in which two problems differ."""
    if data_of(one) is data_of(other):
        return None
    if one.feature_names != other.feature_names:
        return "the names or the order of X's columns"
    if one.X.shape != other.X.shape or (sp.csr_array(one.X) != sp.csr_array(other.X)).nnz:
        return "X"
    if not np.array_equal(one.y, other.y) or _named_apart(one.classes, other.classes):
        return "y"
    weights = [data_of(p).layout.restore(data_of(p).layout.counts) for p in (one, other)]
    return None if np.array_equal(weights[0], weights[1]) else "sample_weight"


def _named_apart(one: Array | None, other: Array | None) -> bool:
    """Under a margin loss y is ±1, which hides a difference in the labels."""
    return one is not None and other is not None and one.tolist() != other.tolist()


def _described(problem: Problem) -> str:
    parts = {"loss": problem.loss, "uncertainty": problem.uncertainty, "penalty": problem.penalty}
    words = [f"{name}={rounded(repr(part))}" for name, part in parts.items() if part is not None]
    if not problem.fit_intercept:
        words.append("fit_intercept=False")
    if problem.bounds is not None:
        words.append(f"bounds={rounded(brief(problem.bounds))}")
    if problem.constraints is not None:
        words.append("with constraints")
    return ", ".join(words)


def _scored(score: float, excess: float) -> str:
    if not np.isfinite(excess) or excess > 100:  # The best is zero, or is zero but for rounding.
        return f"{score:.5g}"
    return f"{score:.5g} ({f'+{excess:.1%}' if excess else 'best'})"
