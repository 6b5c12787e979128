"""Many nearby quantile regressions, by a simplex method that goes on from the last vertex.

The fits may differ in the strength of a weighted ℓ1 penalty, in τ and in the rows' weights. Each
gets a duality gap of its own, and the caller gives any that is too wide to the ordinary solver.
"""

from robustreg.solvers.simplex._certificate import Batch
from robustreg.solvers.simplex._program import LinearProgram
from robustreg.solvers.simplex._solver import Simplex, accepts, along_path

__all__ = ["Batch", "LinearProgram", "Simplex", "accepts", "along_path"]
