"""Reading and indexing the groups that the two group norms share."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis, Positions, feature_list
from robustreg._support.arguments import PerFeature, per_feature
from robustreg._support.text import brief
from robustreg._support.types import Array, Form
from robustreg.errors import SpecificationError


@dataclass(frozen=True, eq=False)
class Membership:
    """Pairs of a feature and a group that holds it, and a weight for each group."""

    features: Array
    owners: Array
    weights: Array

    @classmethod
    def of(cls, features: Array, owners: Array, weights: PerFeature) -> "Membership":
        sizes = np.bincount(owners)
        if isinstance(weights, str):
            return cls(features, owners, np.sqrt(sizes))
        return cls(features, owners, np.full(len(sizes), 1.0 if weights is None else weights))

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[Any]], weights: PerFeature) -> "Membership":
        sizes = [len(group) for group in lists]
        features = np.array([feature for group in lists for feature in group])
        return cls.of(features, np.repeat(np.arange(len(sizes)), sizes), weights)

    @cached_property
    def finite_weights(self) -> Array:
        """The weights, with 0 in place of infinity."""
        return np.where(self.weights < np.inf, self.weights, 0.0)

    @cached_property
    def pinned_features(self) -> Array:
        """The features whose groups all have an infinite weight."""
        is_pinned = self.weights[self.owners] == np.inf
        if not is_pinned.any():
            return self.features[:0]
        return np.setdiff1d(self.features[is_pinned], self.features[~is_pinned])

    def pinned(self, size: int) -> Array:
        return np.bincount(self.pinned_features, minlength=size) > 0

    def sums(self, by_pair: Array) -> Array:
        return np.bincount(self.owners, by_pair, len(self.weights))

    def lengths(self, x: Array) -> Array:
        """‖x_g‖₂ for each group."""
        return np.sqrt(self.sums(x[self.features] ** 2))

    def best_atom(self, g: Array) -> Array:
        """The unit vector on one group, over that group's weight, that gains most from `g`."""
        lengths, atom = self.lengths(g), np.zeros(len(g))
        best = np.argmax(lengths / np.where(self.weights > 0, self.weights, np.inf))
        if lengths[best] > 0 and self.finite_weights[best] > 0:
            chosen = self.features[self.owners == best]
            atom[chosen] = g[chosen] / (lengths[best] * self.weights[best])
        return atom

    def has_round_atoms(self, p: float) -> bool:
        """Whether every unit vector on a group has an ℓp norm of 1."""
        return bool(p == 2 or (self._sizes == 1).all())

    def atom_length(self, p: float) -> float | None:
        """The ℓp norm of all the atoms, if they share one."""
        is_shared = self.has_round_atoms(p) and (self.weights == self.weights[0]).all()
        return float(1 / self.weights[0]) if is_shared and self.weights[0] else None

    def free(self, size: int) -> Array:
        """The features that are in no group, or in one of weight zero."""
        free = np.ones(size, bool)
        free[self.features] = False
        free[self.features[self.weights[self.owners] == 0]] = True
        return free

    def form(self, by_pair: cp.Expression) -> Form:
        """Σ w_g‖·‖₂, with one term for each size of group: a term for each group is slow."""
        weighted = cp.multiply(self.finite_weights[self.owners], by_pair)
        held = np.flatnonzero(self.weights[self.owners] == np.inf)
        terms: list[cp.Expression] = [cp.Constant(0.0)]
        for size in np.unique(self._sizes[self.finite_weights > 0]):
            groups = np.flatnonzero((self._sizes == size) & (self.finite_weights > 0))
            starts = self._sizes.cumsum()[groups] - size
            pairs = self._order[np.add.outer(starts, np.arange(size)).ravel()]
            rows = cp.reshape(weighted[pairs], (len(groups), int(size)), order="C")
            terms.append(cp.sum(cp.norm(rows, 2, axis=1)))
        return sum(terms[1:], terms[0]), [by_pair[held] == 0] if held.size else []

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self.owners, minlength=len(self.weights))

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.owners, kind="stable")


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def read_lists(groups: Any, who: str) -> tuple[tuple[Hashable, ...], ...]:
    if not is_list(groups) or isinstance(groups, Mapping) or not (lists := list(groups)):
        raise SpecificationError(
            f"{who}: groups is {brief(groups)}. Give a list of lists of features."
        )
    return tuple(feature_list(group, f"{who}: groups[{at}]") for at, group in enumerate(lists))


def read_weights(weights: Any, who: str) -> PerFeature:
    if isinstance(weights, str) and weights != "sqrt_size":
        raise SpecificationError(f"{who}: weights is {weights!r}. Give numbers, or 'sqrt_size'.")
    if weights is None or isinstance(weights, str):
        return weights
    return per_feature(weights, f"{who}: weights", infinite=True)


def infinite_part(weights: PerFeature) -> PerFeature:
    """The weights with every finite one set to zero. It is the number 0 if none is infinite."""
    values = list(weights.values()) if isinstance(weights, Mapping) else weights
    if weights is None or isinstance(weights, str) or not np.isinf(values).any():
        return 0.0
    kept = np.where(np.isinf(values), np.inf, 0.0)
    return dict(zip(weights, kept, strict=True)) if isinstance(weights, Mapping) else kept


def resolve_weights(weights: PerFeature, labels: Any, who: str) -> PerFeature:
    """The weights in the order of `labels`."""
    return Axis(len(labels), labels, "groups", "group").resolve(weights, f"{who}: weights")


def resolve_lists(lists: Any, axis: Axis, who: str) -> tuple[Positions, ...]:
    return tuple(axis.positions(group, f"{who}: groups[{at}]") for at, group in enumerate(lists))
