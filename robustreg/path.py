"""One problem, solved with its set and penalty at many scales."""

import operator
import warnings
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from robustreg._data.axis import Axis
from robustreg._data.tables import read_table
from robustreg._render.cards import Card, Displayed, feature_label
from robustreg._support.arguments import flag, numbers, probability, whole_number
from robustreg._support.text import count, listing
from robustreg._support.types import Array
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.solution import Solution
from robustreg.solvers import Result, Settings, Solver

if TYPE_CHECKING:
    from robustreg.problem import Problem

_N_SCALES, _MIN_RATIO = 50, 1e-2

_ROWS_SHOWN = 12

_PUBLIC = ("scales", "coefs", "intercepts", "objectives", "gaps", "feature_names")


class Path(Displayed):
    """The solutions of a problem whose set and penalty are multiplied by each of `scales`.

    Get one from `Problem.path`. `path[i]` is the `Solution` at `scales[i]`.

    Attributes
    ----------
    scales
        The multipliers, in the order in which they were given.
    coefs
        The coefficients, with a row for each scale.
    intercepts, objectives, gaps
        One for each scale. A gap is NaN where `Solution.gap` is None.
    feature_names
        The names of X's columns, or None.

    Examples
    --------
    >>> import robustreg as rr
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0], [4, 0]], [1.0, 3.0, 6.0, 7.0, 9.5]
    >>> path = rr.Problem(X, y, uncertainty=rr.FeatureWise(1.0)).path(n_scales=3)
    >>> path.n_nonzero, path[1].status
    (array([0, 2, 2]), 'optimal')
    """

    def __init__(
        self, problem: "Problem", scales: Array, results: list[Result], tol: float
    ) -> None:
        model = problem._model
        self.scales = scales
        self.coefs = np.array([result.point.coef for result in results])
        self.intercepts = np.array([model.intercept(result.point) for result in results])
        self.objectives = np.array([result.objective for result in results])
        self.gaps = np.array([result.gap(model) for result in results], float)
        self.feature_names: tuple[Hashable, ...] | None = problem.feature_names
        self._problem, self._results, self._tol = problem, results, tol
        self._solutions: dict[int, Solution] = {}

    @property
    def n_nonzero(self) -> Array:
        """How many coefficients are not zero at each scale."""
        return np.count_nonzero(self.coefs, axis=1)

    def predict(self, X: Any) -> Array:
        """Predictions, with a row for each row of X and a column for each scale."""
        table = read_table(X, like=Axis(self.coefs.shape[1], self.feature_names))
        return table.values @ self.coefs.T + self.intercepts

    def __len__(self) -> int:
        return len(self.scales)

    def __iter__(self) -> Iterator[Solution]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, index: int) -> Solution:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"The index is {index}, but the path has {count(len(self), 'scale')}.")
        at = index % len(self)
        if at not in self._solutions:  # Restating the problem can take longer than solving it.
            problem = self._problem._scaled(float(self.scales[at]))
            self._solutions[at] = Solution._of(problem, self._results[at], self._tol)
        return self._solutions[at]

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _PUBLIC}
        return {"format": 1, **state, "solutions": list(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _PUBLIC})
        self._solutions = dict(enumerate(state["solutions"]))

    def _card(self) -> Card:
        order = np.argsort(-self.scales, kind="stable")
        shown = order[np.unique(np.linspace(0, len(self) - 1, _ROWS_SHOWN).round().astype(int))]
        rows, before = [], np.zeros(self.coefs.shape[1], bool)
        for at in shown:
            used = self.coefs[at] != 0
            entered = np.flatnonzero(used & ~before).tolist()
            new = [feature_label(self.feature_names, j) for j in entered]
            rows.append((at, self.scales[at], self.objectives[at], used.sum(), listing(new, str)))
            before = used
        return Card(
            f"Path over {count(len(self), 'scale')}",
            {} if np.isnan(self.gaps).all() else {"largest gap": f"{np.nanmax(self.gaps):.1e}"},
            ("index", "scale", "objective", "nonzero", "new since the row above"),
            rows,
            [f"{len(shown)} of the scales are shown."] if len(shown) < len(self) else [],
        )


def _trace(
    problem: "Problem",
    scales: Any,
    n_scales: Any,
    min_ratio: Any,
    settings: Settings,
    progress: Any,
) -> Path:
    """Solve from the largest scale to the smallest, each time from the solution before."""
    model, is_hidden = problem._model, not flag(progress, "progress")
    grid = _grid(problem, scales, n_scales, min_ratio)
    solver, found = Solver(model, settings), {}
    descending = np.unique(grid)[::-1].tolist()
    for scale in descending if is_hidden else tqdm(descending, desc="path"):
        found[scale] = solver.solve(scale)
        if scales is None and scale == grid[0]:
            found[scale] = problem._critical.vanished(found[scale], scale)
    results = [found[scale] for scale in grid.tolist()]
    if missed := [at for at, one in enumerate(results) if not one.is_within(model, settings.tol)]:
        warnings.warn(
            f"The path is not certified to tol={settings.tol:g} at the indices {listing(missed)}; "
            "see its gaps. Allow more time or iterations, raise tol, or try another solver.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return Path(problem, grid, results, settings.tol)


def _grid(problem: "Problem", scales: Any, n_scales: Any, min_ratio: Any) -> Array:
    size, ratio = whole_number(n_scales, "n_scales"), probability(min_ratio, "min_ratio")
    if problem.uncertainty is None and problem.penalty is None:
        raise SpecificationError(
            "path: uncertainty and penalty are both None, so there is nothing to scale. Give one."
        )
    if scales is not None:
        if (size, ratio) != (_N_SCALES, _MIN_RATIO):
            raise SpecificationError(
                f"path: scales is given, so n_scales={size} and min_ratio={ratio:g} would have no "
                "effect. Give either the scales, or those two."
            )
        return numbers(scales, "scales", at_least=0)
    if (critical := problem.critical_scale()) == 0:
        raise SpecificationError(
            "path: the critical scale is 0, because no penalized feature improves the fit (is y "
            "constant, or mostly tied?). Every scale gives the same solution, so use solve()."
        )
    return critical * np.geomspace(1, ratio, size)
