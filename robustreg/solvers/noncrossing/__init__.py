"""Several quantiles, fitted under the constraint that they are in order on every training row.

    minimize  Σₖ lossₖ(y − zₖ) + penaltyₖ(coefₖ)   subject to  z₁ ≤ z₂ ≤ … on every row,

where zₖ is the prediction of level k (Bondell, Reich and Wang, Biometrika, 2010).

- `_solver` starts from the separate fits, and grows the working sets until the gap is closed.
- `_working_set` chooses the rows, features and order constraints that a relaxation keeps.
- `_relaxation` writes it down in units of order one, and reads its solution back.
- `_interior` and `_conic` solve it: the first if it is a linear program, the second in general.
- `_certificate` bounds the optimum from below, from the data alone.
"""

from robustreg.solvers.noncrossing._solver import solve

__all__ = ["solve"]
