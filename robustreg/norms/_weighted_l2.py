"""The prox of the weighted ℓ2 norm ‖d∘x‖₂, alone or beside a group norm."""

import numpy as np
from scipy.optimize import brentq

from robustreg._support.types import EPSILON, TINY, Array
from robustreg.norms._euclidean import secular_root
from robustreg.norms._jacobian import Factor


def shrink_weighted(
    v: Array, d: Array, owners: Array | None = None, weights: Array | None = None
) -> tuple[Array, Factor]:
    """The prox of ‖d∘x‖₂ + Σ w_g‖x_g‖₂ at step 1, and a factor of its Jacobian.

    It is xⱼ = vⱼ/(1 + dⱼ²/s + w_g/ρ_g), where s = ‖d∘x‖₂ and ρ_g = ‖x_g‖₂. The inverse of the
    Jacobian is diagonal, less a term of rank one for s and for each ρ_g, so the Sherman-Morrison
    formula gives the factor. `owners` has each feature's group, and `weights` the w_g.
    """
    if owners is None or weights is None:
        owners, weights = np.zeros(len(v), int), np.zeros(1)
    lengths = np.sqrt(np.bincount(owners, v * v, len(weights)))
    live = np.flatnonzero(((lengths > weights) | (weights == 0))[owners])
    groups, owners = np.unique(owners[live], return_inverse=True)
    x, factor = _on_live_groups(v[live], d[live], owners, weights[groups])
    whole = np.zeros(len(v))
    whole[live] = x
    return whole, factor.moved_to(live)


def _on_live_groups(v: Array, d: Array, owners: Array, weights: Array) -> tuple[Array, Factor]:
    def at(size: float) -> tuple[Array, Array, Array]:
        """For s = `size`: x, and the two parts 1 + d²/s and w/ρ of what divides v."""
        own, pull = 1 + d * d / size, np.zeros(len(v))
        if weights.any():
            lengths = secular_root(v / own, weights[owners] / own, owners)
            pull = (weights / np.maximum(lengths, EPSILON * weights / own.max() + TINY))[owners]
        return v / (own + pull), own, pull

    def shortfall(size: float) -> float:
        return float(size / (np.linalg.norm(d * at(size)[0]) or TINY**0.5) - 1)

    most = float(np.linalg.norm(d * v))
    least = EPSILON**2 * most or EPSILON**2 * np.square(d[d > 0]).min(initial=1.0)
    if not weights.any():
        size = secular_root(d * v, d * d)[0]
    elif most and shortfall(least) < 0:
        size = brentq(shortfall, least, 2 * most, xtol=least, rtol=4 * EPSILON)
    else:
        size = 0.0
    x, own, pull = at(size or least)
    x, inverse = (x, 1 / (own + pull)) if size else (x * (d == 0), (d == 0) / (own + pull))
    shares = np.bincount(owners, x * x * own * inverse, len(weights))[owners]
    along = x * inverse * np.sqrt(pull / np.where(shares > 0, shares, np.inf))

    def times_jacobian(p: Array) -> Array:
        return inverse * p + along * np.bincount(owners, along * p, len(weights))[owners]

    moving, bent = np.flatnonzero(inverse), np.flatnonzero(along)
    factor = Factor.diagonal(moving, np.sqrt(inverse[moving]))
    factor = factor.beside(Factor.columns(bent, owners[bent], along[bent]))
    if not size:
        return x, factor
    column = times_jacobian(d * d * x)
    return x, factor.beside(Factor.column(column / np.sqrt(size * (column @ x))))
