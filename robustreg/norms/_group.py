"""R(x) = Σ w_g‖x_g‖₂ over disjoint groups g."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import FrozenMapping, as_mapping, is_zero
from robustreg._support.text import brief
from robustreg._support.types import TINY, Array, Form
from robustreg.errors import SpecificationError
from robustreg.norms import _groups
from robustreg.norms._groups import Membership
from robustreg.norms._jacobian import Factor
from robustreg.norms._norm import AbsoluteNorm, Norm

_TERMS = "terms"


class GroupL2(AbsoluteNorm):
    """The group lasso norm, Σ w_g‖x_g‖₂, which keeps or drops whole groups of features.

    Parameters
    ----------
    groups : sequence of shape (n_features,), mapping, list of lists, or "terms"
        A label for each feature (as a sequence, or a mapping from column names), or disjoint
        lists of positions or names. A feature in no list is free. With "terms", each term of an
        estimator's formula is a group.
    weights : float, array_like of shape (n_groups,), mapping or "sqrt_size", optional
        1 by default; a sequence that follows the lists or the sorted labels; a mapping from
        labels; or "sqrt_size". Zero leaves that group free, and infinity forces it to zero.

    References
    ----------
    Yuan and Lin (2006). Model selection and estimation in regression with grouped variables.
    Journal of the Royal Statistical Society B 68(1).

    Examples
    --------
    >>> GroupL2(["a", "a", "b"])([3, 4, -2])
    7.0
    >>> GroupL2([[0, 1]], weights=[2])([3, 4, -2])
    10.0
    """

    _has_jacobian = True

    def __init__(self, groups: Any, weights: Any = None) -> None:
        self.groups = _read_groups(groups)
        self.weights = _groups.read_weights(weights, "GroupL2")
        if not isinstance(self.groups, Mapping | str):
            _groups.resolve_weights(self.weights, self._labels, "GroupL2")

    @property
    def _is_lists(self) -> bool:
        return isinstance(self.groups, tuple) and isinstance(self.groups[0], tuple)

    @cached_property
    def _labels(self) -> Any:
        if self._is_lists:
            return range(len(self.groups))
        return sorted(set(self.groups), key=lambda label: (isinstance(label, str), label))

    @cached_property
    def _members(self) -> Membership:
        weights = _groups.resolve_weights(self.weights, self._labels, "GroupL2")
        if self._is_lists:
            return Membership.of_lists(self.groups, weights)
        number = {label: at for at, label in enumerate(self._labels)}
        owners = np.fromiter(map(number.__getitem__, self.groups), int)
        return Membership.of(np.arange(len(owners)), owners, weights)

    def _bind(self, axis: Axis) -> Norm:
        if self.groups == _TERMS and axis.terms is not None:
            return GroupL2(list(axis.terms), self.weights)._bind(axis)
        if self.groups == _TERMS:
            raise SpecificationError(
                "GroupL2: groups is 'terms', but there is no formula to take the terms from. Use "
                "it as the penalty of an estimator with formula=, or give each feature a label."
            )
        if isinstance(self.groups, Mapping):
            return GroupL2(axis.spread(self.groups, "GroupL2: groups"), self.weights)
        if self._is_lists:
            return GroupL2(_groups.resolve_lists(self.groups, axis, "GroupL2"), self.weights)
        axis.expect(len(self.groups), "GroupL2: groups", ", or lists of the groups' members")
        return self

    def _form(self, x: cp.Expression) -> Form:
        return self._members.form(x[self._members.features])

    def _value(self, x: Array) -> float:
        if x[self._members.pinned_features].any():
            return np.inf
        return float(self._members.finite_weights @ self._members.lengths(x))

    def _subgradient(self, x: Array) -> Array:
        members, g = self._members, np.zeros(len(x))
        lengths = members.lengths(x)
        gains = members.finite_weights / np.where(lengths > 0, lengths, np.inf)
        g[members.features] = gains[members.owners] * x[members.features]
        return g

    def _atom(self, g: Array) -> Array:
        return self._members.best_atom(g)

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        return p == 2 and (not of_atoms or isinstance(self.weights, float | None))

    def _extreme_subgradient_length(self, size: int, p: float) -> float | None:
        members = self._members
        return float(np.linalg.norm(members.weights, p)) if members.has_round_atoms(p) else None

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        return self._members.atom_length(p)

    def _free(self, size: int) -> Array:
        return self._members.free(size)

    def _pinned(self, size: int) -> Array:
        return self._members.pinned(size)

    def _vanished(self) -> Norm:
        weights = _groups.infinite_part(self.weights)
        return super()._vanished() if is_zero(weights) else GroupL2(self.groups, weights)

    def _shares_lost(self, v: Array, step: float) -> tuple[Array, Array]:
        """The share of each entry that the prox takes away, and the length of each group."""
        members, lost = self._members, np.zeros(len(v))
        lengths, thresholds = members.lengths(v), step * members.finite_weights
        by_group = thresholds / np.maximum(np.maximum(lengths, thresholds), TINY)
        lost[members.features] = by_group[members.owners]
        lost[members.pinned_features] = 1
        return lost, lengths

    def _prox(self, v: Array, step: float) -> Array:
        return (1 - self._shares_lost(v, step)[0]) * v

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        members, (lost, lengths) = self._members, self._shares_lost(v, step)
        is_live = lost < 1
        live, shrunk = is_live.nonzero()[0], (is_live & (lost > 0))[members.features]
        features, owners = members.features[shrunk], members.owners[shrunk]
        along = Factor.columns(
            features, owners, np.sqrt(lost[features]) * v[features] / lengths[owners]
        )
        return (1 - lost) * v, Factor.diagonal(live, np.sqrt(1 - lost[live])).beside(along)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        owners, weights = self._by_feature(size)
        return GroupL2(owners[chosen], weights[np.unique(owners[chosen])])

    def _units(self, spread: Array) -> Array:
        owners, _ = self._by_feature(len(spread))
        typical = np.bincount(owners, np.log(spread))[owners] / np.bincount(owners)[owners]
        return np.where(self._free(len(spread)), spread, np.exp(typical))

    def _rescale(self, units: Array) -> Norm:
        owners, weights = self._by_feature(len(units))
        present, first = np.unique(owners, return_index=True)
        return GroupL2(owners, weights[present] / units[first])

    def _by_feature(self, size: int) -> tuple[Array, Array]:
        """Each feature's group, and the weights. Features in no list share a last, free group."""
        owners = np.full(size, len(self._members.weights))
        owners[self._members.features] = self._members.owners
        return owners, np.append(self._members.weights, 0.0)

    def _formula(self, x: Formula) -> Formula:
        weights = (
            formula("") if self.weights is None else formula("<w>_g", w=symbol("w", self.weights))
        )
        if isinstance(self.weights, float):
            return GroupL2(self.groups)._formula(x).times(self.weights)
        latex = r"\sum_{g\in <G>} <w>\lVert {<x>}_g\rVert_2"
        parts = {"G": symbol("G", self.groups), "w": weights, "x": x.grouped()}
        return formula("Σ_{g∈<G>} <w>‖<x>_g‖₂", latex, **parts)


def _read_groups(groups: Any) -> Any:
    """Labels as a tuple or a mapping, or lists as a tuple of tuples."""
    if isinstance(groups, str) and groups == _TERMS:
        return _TERMS
    is_vector = isinstance(groups, np.ndarray) and groups.ndim == 1
    if is_vector and groups.dtype.kind in "iu" and groups.size:
        return tuple(groups.tolist())
    if (mapping := as_mapping(groups, "GroupL2: groups")) is not None:
        return FrozenMapping((key, _label(label)) for key, label in mapping.items())
    entries = list(groups) if _groups.is_list(groups) else []
    if entries and not any(map(_groups.is_list, entries)):
        return tuple(map(_label, entries))
    lists = _groups.read_lists(entries or groups, "GroupL2")
    shared = [key for key, n in Counter(key for group in lists for key in group).items() if n > 1]
    if shared:
        raise SpecificationError(
            f"GroupL2: groups lists {brief(shared)} more than once. Make the groups disjoint, "
            "or use LatentGroupL2 for groups that overlap."
        )
    return lists


def _label(label: Any) -> Hashable:
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float) or label != label:
        raise SpecificationError(
            f"GroupL2: groups has the label {brief(label)}. Label each feature with a string or a "
            "number, or give a list of lists of features."
        )
    return label
