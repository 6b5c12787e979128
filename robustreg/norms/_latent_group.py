"""R(x) = the least Σ w_g‖v_g‖₂ over ways to write x as a sum of vectors v_g, one on each group."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import is_zero
from robustreg._support.text import listing
from robustreg._support.types import Array, Form
from robustreg.errors import SolverError, SpecificationError
from robustreg.norms import _groups
from robustreg.norms._group import GroupL2
from robustreg.norms._groups import Membership
from robustreg.norms._norm import AbsoluteNorm, Norm

_SETTLED = 1e-13
"""The relative error at which the multipliers' iteration stops."""

_MOST_STEPS = 200


class LatentGroupL2(AbsoluteNorm):
    """The atomic norm of overlapping groups. The features that it keeps are a union of groups.

    Parameters
    ----------
    groups : list of lists
        Lists of positions or names, which together must cover every feature.
    weights : float, array_like of shape (n_groups,) or "sqrt_size", optional
        1 by default; one for each list; or "sqrt_size". Zero leaves that group's features free.
        Infinity rules the group out, so a feature in no other group is forced to zero.

    References
    ----------
    Jacob, Obozinski and Vert (2009). Group lasso with overlap and graph lasso. ICML 26.

    Examples
    --------
    >>> round(LatentGroupL2([[0, 1], [1, 2]])([3, 4, 0]), 9)
    5.0
    """

    def __init__(self, groups: Any, weights: Any = None) -> None:
        self.groups = _groups.read_lists(groups, "LatentGroupL2")
        self.weights = _groups.read_weights(weights, "LatentGroupL2")
        self._resolved_weights()

    def _resolved_weights(self) -> Any:
        return _groups.resolve_weights(self.weights, range(len(self.groups)), "LatentGroupL2")

    @cached_property
    def _members(self) -> Membership:
        return Membership.of_lists(self.groups, self._resolved_weights())

    def _bind(self, axis: Axis) -> Norm:
        groups = _groups.resolve_lists(self.groups, axis, "LatentGroupL2")
        bound = LatentGroupL2(groups, self.weights)
        if (left_out := np.setdiff1d(np.arange(axis.size), bound._members.features)).size:
            raise SpecificationError(
                f"LatentGroupL2: groups leaves out {listing(map(axis.name, left_out))}. "
                "Put every feature in a group, with weight 0 if it is to be free."
            )
        return bound

    def _form(self, x: cp.Expression) -> Form:
        features = self._members.features
        parts, pairs = cp.Variable(len(features)), np.arange(len(features))
        gather = sp.csr_array((np.ones(len(features)), (features, pairs)))
        largest = self._members.finite_weights.max() or 1.0  # Keeps the parts on the value's scale.
        expression, zeros = self._members.form(parts / largest)
        return expression, [gather @ parts == largest * x, *zeros]

    def _value(self, x: Array) -> float:
        return np.inf if x[self._members.pinned_features].any() else float(self._subgradient(x) @ x)

    def _subgradient(self, x: Array) -> Array:
        cover = self._cover(x, 0.0)
        return x / np.where(cover > 0, cover, np.inf)

    def _atom(self, g: Array) -> Array:
        return self._members.best_atom(g)

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        return p == 2 and of_atoms and isinstance(self.weights, float | None)

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        return self._members.atom_length(p)

    def _free(self, size: int) -> Array:
        return self._members.free(size)

    def _pinned(self, size: int) -> Array:
        return self._members.pinned(size)

    def _vanished(self) -> Norm:
        weights = _groups.infinite_part(self.weights)
        return super()._vanished() if is_zero(weights) else LatentGroupL2(self.groups, weights)

    def _prox(self, v: Array, step: float) -> Array:
        cover = self._cover(v, step)
        return np.where(self._free(len(v)), v, v * cover / (cover + step))

    def _lift(self, size: int) -> tuple[Array, Norm]:
        return self._members.features, GroupL2(self._members.owners, self._members.weights)

    def _cover(self, x: Array, step: float) -> Array:
        """For each feature, the sum of the best multipliers λ ≥ 0 of the groups that hold it.

        They minimize Σ xⱼ²/(step + coverⱼ) + Σ w_g²λ_g. With step = 0 that is twice the norm.
        """
        members, x = self._members, np.where(self._free(len(x)) | self._pinned(len(x)), 0, x)
        used = np.flatnonzero(x)
        is_live = members.lengths(x) > step * members.finite_weights
        groups = np.flatnonzero(is_live & (members.weights < np.inf))
        if len(groups) == 0:
            return np.zeros(len(x))
        shape, pairs = (len(x), len(members.weights)), (members.features, members.owners)
        incidence = sp.csr_array((np.ones(len(members.owners)), pairs), shape)
        holds = incidence[used][:, groups].toarray()
        weights, length = members.weights[groups], np.abs(x).max()
        shares = _multipliers(holds / weights**2, (x[used] / length) ** 2, step / length)
        cover = np.zeros(len(x))
        cover[used] = length * (holds @ (shares / weights**2))
        return cover

    def _formula(self, x: Formula) -> Formula:
        latex = r"\lVert <x>\rVert^{\mathrm{latent}}_{<G>}"
        described = self.groups if self.weights is None else self
        return formula("‖<x>‖_latent(<G>)", latex, x=x, G=symbol("G", described))


def _multipliers(A: Array, squares: Array, shift: float) -> Array:
    """Minimize Σ squares/(shift + Aλ) + Σλ over λ ≥ 0, by a primal-dual interior-point method."""
    lam = np.sqrt(squares @ A)
    slack = np.ones(len(lam))
    for _ in range(_MOST_STEPS):
        cover = shift + A @ lam
        gradient = 1 - (squares / cover**2) @ A
        error = max(np.abs(gradient - slack).max(), lam @ slack / lam.sum())
        if error < _SETTLED:
            # With a shift, a multiplier of zero makes exact zeros in the prox.
            return np.where((shift > 0) & (lam < slack * lam.max()), 0, lam)
        target = 0.1 * (lam @ slack) / len(lam)
        hessian = (A.T * (2 * squares / cover**3)) @ A
        hessian[np.diag_indices_from(hessian)] *= 1 + _SETTLED  # Equal groups make it singular.
        change = np.linalg.solve(hessian + np.diag(slack / lam), target / lam - gradient)
        slack_change = target / lam - slack - slack / lam * change
        # The objective is steep near cover = 0, so no step may more than halve a cover.
        falls = np.r_[-change / lam / 0.99, -slack_change / slack / 0.99, -2 * (A @ change) / cover]
        length = 1 / max(1, falls.max())
        lam, slack = lam + length * change, slack + length * slack_change
    raise SolverError("LatentGroupL2: the split of x over the groups did not converge.")
