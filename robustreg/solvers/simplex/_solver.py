"""Which models the simplex method takes, and running it over a sequence of fits."""

from collections.abc import Iterator

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._hidden import hidden_columns
from robustreg.solvers._jit import is_at_hand
from robustreg.solvers._settings import Settings
from robustreg.solvers.simplex._certificate import Batch, Tasks, certify
from robustreg.solvers.simplex._program import LinearProgram, pinball_of
from robustreg.solvers.simplex._vertex import Vertex

_KERNEL = f"{__package__}._kernels.sequence"

_MOST_COLUMNS = 1000

_MOST_ENTRIES = 2e7
"""The method keeps two dense copies of X."""

_SMALL, _MOST_FILL = 1e6, 10
"""A sparse X is made dense only if it is small, or grows by no more than this factor."""

_BATCH_ENTRIES = 250_000
"""The residuals of a batch of fits stay in the processor's cache."""


def accepts(model: Model, settings: Settings) -> bool:
    """Whether the model is a pinball loss plus a weighted ℓ1 norm, and not too large."""
    n_rows, n_columns = model.design.shape
    most = min(_MOST_ENTRIES, max(_SMALL, _MOST_FILL * model.design.n_entries))
    return (
        settings.solver in ("auto", "native")
        and not (settings.options or settings.verbose or model.rule.effects)
        and model.region.constraints is None
        and not model.region.is_bounded.any()
        and n_columns <= _MOST_COLUMNS
        and n_rows * n_columns <= most
        and pinball_of(model) is not None
        and norm_ops.l1_weights(model.penalty, n_columns) is not None
        and 0 < model.null_loss < np.inf
        and not hidden_columns(model)
        and is_at_hand(_KERNEL, settings)
    )


class Simplex:
    """Fits that differ from a program's own in strength, level or weights. Each starts at the last.

    Attributes
    ----------
    batch_size
        How many fits are best asked for at a time.
    """

    def __init__(
        self, program: LinearProgram, settings: Settings, start: Point | None = None
    ) -> None:
        self._program, self._settings, self._start = program, settings, program.unknowns(start)
        self._vertex = Vertex.at(program.rows, self._start, program.n_free)
        self.batch_size = max(_BATCH_ENTRIES // len(program.X), 4)

    def fit(self, scales: Array, taus: Array | None = None, weights: Array | None = None) -> Batch:
        """Fit and certify. Past the deadline, the batch ends early.

        Parameters
        ----------
        scales : ndarray of shape (k, 1) or (k, m)
            Positive multipliers of the penalty, or of each feature's weight in it.
        taus : ndarray of shape (k,), optional
        weights : ndarray of shape (k, n), optional
            The loss of fit k is Σ weights[k, i]·ρ(rᵢ). They may be zero.
        """
        program = self._program
        scales = np.broadcast_to(scales, (len(scales), program.model.n_features))
        tasks = Tasks(
            np.full(len(scales), program.tau) if taus is None else np.array(taus, float),
            program.weights if weights is None else weights,
            scales[:, program.penalized] * program.prices,
        )
        with np.errstate(all="ignore"):  # What overflows gets no bound.
            xs, slopes = self._pivot(tasks)
            done = slice(len(xs))
            kept = program.weights if weights is None else weights[done]
            tasks = Tasks(tasks.taus[done], kept, tasks.prices[done])
            return certify(program, tasks, *program.points(xs), slopes)

    def _pivot(self, tasks: Tasks) -> tuple[Array, Array]:
        from robustreg.solvers.simplex._kernels.sequence import solve

        program, rows, count, done = self._program, self._program.rows, len(tasks.taus), 0
        unit, spread = tasks.weights.mean(), program.model.design.spread[program.penalized]
        weights = np.ascontiguousarray(tasks.weights / unit)
        xs, prices = np.zeros((2, count, len(rows.A)))
        prices[:, program.n_free :] = tasks.prices / spread / unit
        slopes = np.zeros((count, len(rows.y)))
        while done < count and self._settings.seconds_left > 0:
            done, is_stuck = solve(
                rows, self._vertex, weights, tasks.taus, prices, done, xs, slopes
            )
            if is_stuck:
                xs[done], done = self._vertex.x, done + 1
            if is_stuck or not np.isfinite(self._vertex.x).all():
                self._vertex = Vertex.at(rows, self._start, program.n_free)
        return np.where(np.isfinite(xs), xs, 0)[:done], slopes[:done]


def along_path(
    model: Model, scales: Array, settings: Settings, start: Point | None, taus: Array | None = None
) -> Iterator[Batch]:
    """Batches of fits at positive `scales`, and at other `taus` if those are given.

    The model must be one that `accepts` allows. The batches may end before the scales do.
    """
    if (program := LinearProgram.of(model)) is None:
        return
    simplex = Simplex(program, settings, start)
    for first in range(0, len(scales), simplex.batch_size):
        part = slice(first, first + simplex.batch_size)
        batch = simplex.fit(scales[part, None], None if taus is None else taus[part])
        if len(batch.levels):
            yield batch
        if settings.seconds_left <= 0:
            return
