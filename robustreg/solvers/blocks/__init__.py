"""Solving a model whose rows are read in blocks, in a few passes and with a gap over all of them.

Each fit is a generator. It yields a question about the rows, and is sent the answer. So any number
of fits can share each pass.

The ℓ2 and squared losses are in `_euclidean`. Smooth losses are in `_newton`, which asks a
`_probe`. Piecewise-linear ones are in `_kinked`, which asks a `_sieve` and solves an `_estimate`
and a `_minorant`. Both use the line searches of `_search`, and take care of the rare `_levels` of
factors. `_huber` runs one of the two, or both. Where Newton's steps are poor, `_resampled` asks a
`_resampler`, which draws some `_favored` rows more often, and solves the `_calibration` of the
answer. `_logistic` does that too, and has `_separable` decide whether there is a minimizer.
"""

from robustreg.solvers.blocks._frame import BlockResult, Frame
from robustreg.solvers.blocks._passes import Asking, Sums, answer, share_passes, through
from robustreg.solvers.blocks._smooth import row_derivatives
from robustreg.solvers.blocks._solver import BlockSolver, why_not_in_blocks

__all__ = [
    "Asking",
    "BlockResult",
    "BlockSolver",
    "Frame",
    "Sums",
    "answer",
    "row_derivatives",
    "share_passes",
    "through",
    "why_not_in_blocks",
]
