"""Linear optimization over a set, from its definition and never from its reach.

An oracle maximizes uᵀ(e − Δ·coef) over the set's disturbances Δ of X and e of y. In general that
is a conic solve. The library's own definitions have enough structure to do without one.

Rows are given by a `Layout` whose `kept` may name a row twice, if its weight is divided.
"""

from robustreg.verification._oracles import _covariance, _derived, _separable  # noqa: F401
from robustreg.verification._oracles._oracle import Oracle, Push, Pusher, Unlimited, oracle_for

__all__ = ["Oracle", "Push", "Pusher", "Unlimited", "oracle_for"]
