"""Fits at many scales, which continue from each other and are certified in batches.

`fit_path` is the door. `_solver` chooses a method, `_screening` runs it on working sets, and
`_kernels` has the inner loops. A point that a method cannot certify goes to the ordinary solver.
"""

from robustreg.solvers.paths._critical import critical_of
from robustreg.solvers.paths._fits import Fits
from robustreg.solvers.paths._solver import fit_one, fit_path, is_batched

__all__ = ["Fits", "critical_of", "fit_one", "fit_path", "is_batched"]
