"""Rewriting a CVXPY expression so that the numbers in its cones are near 1.

A power's cone compares its argument with 1, which no scaling by a solver can undo. But an atom
that is homogeneous can take a scaled argument, and have its result scaled back.
"""

from typing import Any

import cvxpy as cp
import numpy as np

_X = cp.Variable()
_HUBER, _POWER = type(cp.huber(_X)), type(cp.square(_X))
_PIECEWISE_LINEAR = type(cp.abs(_X)), type(cp.maximum(_X, 0))


def balanced(expression: Any, sample: Any, leaf: cp.Expression) -> cp.Expression:
    """The same function of `leaf`. `sample` is the expression with typical numbers for `leaf`."""
    kind = type(expression)
    is_alike = type(sample) is kind and len(sample.args) == len(expression.args)
    if expression is leaf or expression.is_affine() or not is_alike:
        return expression
    args = [balanced(*pair, leaf) for pair in zip(expression.args, sample.args, strict=True)]
    size = max(np.abs(arg.value).max() for arg in sample.args)
    if not 0 < size < np.inf:
        return expression.copy(args)
    if kind is _HUBER and (threshold := expression.M.value):
        size = min(size, threshold)  # Only the part within the threshold is squared.
        return size**2 * cp.huber(args[0] / size, threshold / size)
    if kind is _POWER:
        return size ** float(expression.p.value) * expression.copy([args[0] / size])
    if kind in _PIECEWISE_LINEAR:
        return size * expression.copy([arg / size for arg in args])
    return expression.copy(args)
