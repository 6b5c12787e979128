"""An interior-point method for what the proximal solver cannot take, in time linear in the rows.

That is boxes, constraints, and norms that have only a conic form. `_rows` writes the loss as lines
in each row, `_limits` collects the other cones, `_posed` joins them in a program, `_system`
eliminates the rows from its Newton system, and `_method` iterates.
"""

from robustreg.solvers.interior._limits import UnsuitedError
from robustreg.solvers.interior._solver import missing, solve

__all__ = ["UnsuitedError", "missing", "solve"]
