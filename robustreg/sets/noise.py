"""A set read as typical noise, and not as a limit."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from robustreg._support.types import Array, Matrix
from robustreg.norms import Norm, norm_ops


@dataclass(frozen=True, eq=False)
class Noise:
    """One source of error, whose second moment in one row of X is factorᵀ·factor.

    Attributes
    ----------
    factor
        A dense or sparse matrix of shape (k, n_features).
    observed
        Whether the rows are independent observations of the error, each divided by √k. Any j of
        them, times √(k/j), then estimate the same second moment.
    """

    factor: Matrix
    observed: bool = False

    @classmethod
    def independent(cls, sizes: Array | float, n_features: int) -> "Noise":
        """Uncorrelated errors with the given root-mean-square sizes."""
        return cls(sp.diags_array(np.full(n_features, sizes, float), format="csr"))

    def times(self, scale: float) -> "Noise":
        return replace(self, factor=scale * self.factor)


def spread_evenly(radius: float, norm: Norm, n_features: int) -> list[Noise] | None:
    """Uncorrelated errors that make a row of size `radius`, and to which all features add alike.

    There are none if `norm` leaves some feature's error unlimited.
    """
    if norm_ops.exponent(norm_ops.split(norm)[1]) is not None:
        sizes = np.ones(n_features)
    else:
        costs = np.array(
            [norm_ops.value(norm, np.eye(1, n_features, j)[0]) for j in range(n_features)]
        )
        if not costs.all():
            return None
        sizes = 1 / costs
    return [Noise.independent(radius * sizes / (norm_ops.value(norm, sizes) or 1), n_features)]
