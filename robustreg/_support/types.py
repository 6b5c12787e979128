"""Names for the types that recur in signatures."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array of doubles, unless its name says that it holds positions or a mask."""

Matrix: TypeAlias = Any
"""A two-dimensional NumPy array or a SciPy sparse array."""

PerFeatureLike: TypeAlias = ArrayLike | Mapping[Hashable, float]
"""One number for all features, one for each, or a mapping from column names."""

Form: TypeAlias = tuple[cp.Expression, list[cp.Constraint]]
"""A convex function in CVXPY: the least value of the expression under the constraints."""

EPSILON = float(np.finfo(float).eps)
TINY = float(np.finfo(float).tiny)
