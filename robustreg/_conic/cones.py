"""The product of cones in a conic program, in Clarabel's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._support.types import EPSILON, Array

_INSIDE_EXP = (-1.0, 0.5, 1.25)
"""A point inside both the exponential cone and its dual."""


@dataclass(frozen=True)
class Cones:
    """The cones that CVXPY describes in the `dims` entry of its data for Clarabel."""

    dims: Any

    def for_clarabel(self) -> list[Any]:
        dims = self.dims
        return [
            clarabel.ZeroConeT(dims.zero),
            clarabel.NonnegativeConeT(dims.nonneg),
            *map(clarabel.SecondOrderConeT, dims.soc),
            *map(clarabel.PSDTriangleConeT, dims.psd),
            *(clarabel.ExponentialConeT() for _ in range(dims.exp)),
            *map(clarabel.PowerConeT, dims.p3d),
            *(clarabel.GenPowerConeT(powers, 1) for powers in dims.pnd),
        ]

    def for_scs(self) -> dict[str, Any]:
        dims = self.dims
        linear = {"z": dims.zero, "l": dims.nonneg}
        return linear | {"q": dims.soc, "s": dims.psd, "ep": dims.exp, "p": dims.p3d}

    def rotation(self, slack: sp.csr_array) -> tuple[sp.csr_array, Array]:
        """A map of the rows that uncovers rotated cones, and a mask of the second-order cones.

        CVXPY writes ‖x‖² ≤ pq as a second-order cone whose first rows are p + q and p − q. The map
        takes the sum and difference of such rows, after which p and q can be scaled apart.
        """
        dims, size = self.dims, slack.shape[0]
        lengths = np.array(dims.soc, int)
        first, is_rotated = dims.zero + dims.nonneg + lengths.cumsum() - lengths, lengths > 2
        plus, minus = slack[first[is_rotated]], slack[first[is_rotated] + 1]
        is_rotated[is_rotated] = abs(abs(plus) - abs(minus)).sum(axis=1) == 0
        first, diagonal = first[is_rotated], np.ones(size)
        diagonal[first + 1] = -1
        across = sp.csr_array((np.ones(len(first)), (first, first + 1)), shape=(size, size))
        return sp.csr_array(sp.diags_array(diagonal) + across + across.T), is_rotated

    def scalings(self, is_rotated: Array) -> tuple[sp.csr_array, Array, Array]:
        """The ways to scale the rows that leave every cone as it is.

        Returns a matrix from free parameters to the logarithms of the rows' scales, the number of
        each row's cone, and a mask of the heads: the rows in which a larger value gives more room.
        """
        dims = self.dims
        n_linear = dims.zero + dims.nonneg
        # Most cones say that a geometric mean of their heads is at least the size of the rest.
        kinds: list[tuple[int, Any]] = [
            *((n, [0.5, 0.5] if r else [1.0]) for n, r in zip(dims.soc, is_rotated, strict=True)),
            *((order * (order + 1) // 2, [1.0]) for order in dims.psd),
            *[(3, [1.0])] * dims.exp,
            *((3, [power, 1 - power]) for power in dims.p3d),
            *((len(powers) + 1, powers) for powers in dims.pnd),
        ]
        blocks = [np.vstack([np.eye(len(w)), np.tile(w, (n - len(w), 1))]) for n, w in kinds]
        lengths = [1] * n_linear + [n for n, _ in kinds]
        heads = [np.arange(n) < len(w) for n, w in kinds]
        return (
            sp.csr_array(sp.block_diag([sp.eye_array(n_linear), *blocks])),
            np.repeat(np.arange(len(lengths)), lengths),
            np.concatenate([np.arange(n_linear) >= dims.zero, *heads]),
        )

    @cached_property
    def is_equality(self) -> Array:
        return np.arange(len(self._owners)) < self.dims.zero

    @cached_property
    def is_curved(self) -> Array:
        return np.arange(len(self._owners)) >= self.dims.zero + self.dims.nonneg

    def sizes(self, vector: Array) -> Array:
        """For each row, the length of the part of `vector` in that row's cone."""
        return np.sqrt(np.bincount(self._owners, vector**2))[self._owners]

    def entered(self, vector: Array, *, dual: bool = False) -> Array:
        """A point of the cones, or of their duals, that is near `vector` if any is.

        A curved cone is entered along its axis, by steps that double.
        """
        moved = np.where(self.is_curved, vector, np.maximum(vector, 0))
        moved[self.is_equality] = vector[self.is_equality] if dual else 0
        step = EPSILON * self.sizes(vector) * self._axes
        while (is_outside := ~self._holds(moved, dual)[self._owners]).any():
            moved, step = moved + is_outside * step, 2 * step
        return moved

    @cached_property
    def _axes_by_cone(self) -> list[Any]:
        dims = self.dims
        return [
            *[[0.0]] * (dims.zero + dims.nonneg),
            *(np.eye(1, size)[0] for size in dims.soc),
            *(np.eye(order)[np.tril_indices(order)] for order in dims.psd),
            *[_INSIDE_EXP] * dims.exp,
            *[[1.0, 1.0, 0.0]] * len(dims.p3d),
            *([*[1.0] * len(powers), 0.0] for powers in dims.pnd),
        ]

    @cached_property
    def _axes(self) -> Array:
        return np.concatenate(self._axes_by_cone)

    @cached_property
    def _owners(self) -> Array:
        lengths = list(map(len, self._axes_by_cone))
        return np.repeat(np.arange(len(lengths)), lengths)

    def _holds(self, vector: Array, dual: bool) -> Array:
        """Whether each curved cone has its part of `vector`. Zero is in every cone."""
        dims, n_linear = self.dims, self.dims.zero + self.dims.nonneg
        ends = np.cumsum(list(map(len, self._axes_by_cone[n_linear:])), dtype=int)
        parts = iter(np.split(vector[n_linear:], ends))
        holds = [
            *(_in_second_order(next(parts)) for _ in dims.soc),
            *(_in_semidefinite(next(parts), order) for order in dims.psd),
            *(_in_exponential(next(parts), dual) for _ in range(dims.exp)),
            *(_in_power(next(parts), np.array([a, 1 - a]), dual) for a in dims.p3d),
            *(_in_power(next(parts), np.array(powers), dual) for powers in dims.pnd),
        ]
        is_zero = np.bincount(self._owners, vector**2) == 0
        return np.array([*[True] * n_linear, *holds]) | is_zero

    def contain(self, vector: cp.Expression, *, dual: bool = False) -> list[cp.Constraint]:
        """Constraints that put `vector` in the cones, or in their duals."""
        return list(self._constraints(vector, dual))

    def _constraints(self, vector: cp.Expression, dual: bool) -> Iterator[cp.Constraint]:
        dims, start = self.dims, 0

        def take(rows: int, cones: int = 1) -> cp.Expression:
            """The next `cones` cones of `rows` rows, one in each column."""
            nonlocal start
            start += rows * cones
            return cp.reshape(vector[start - rows * cones : start], (rows, cones), order="F")

        if dims.zero:
            block = take(dims.zero)
            if not dual:
                yield block == 0
        if dims.nonneg:
            yield take(dims.nonneg) >= 0
        for size, run in groupby(dims.soc):
            block = take(size, len(list(run)))
            yield cp.SOC(block[0], block[1:], axis=0)
        for order in dims.psd:
            entries = _unpacking(order) @ take(order * (order + 1) // 2)
            yield cp.reshape(entries, (order, order), order="F") >> 0
        if dims.exp:
            block = take(3, dims.exp)
            u, v, w = block[0], block[1], block[2]
            yield cp.ExpCone(-v, -u, np.e * w) if dual else cp.ExpCone(u, v, w)
        if dims.p3d:
            block, power = take(3, len(dims.p3d)), np.array(dims.p3d, float)
            u, v = (block[0] / power, block[1] / (1 - power)) if dual else (block[0], block[1])
            yield cp.PowCone3D(u, v, block[2], power)
        for powers in map(np.array, dims.pnd):
            block = take(len(powers) + 1)[:, 0]
            yield cp.PowConeND(block[:-1] / powers if dual else block[:-1], block[-1], powers)


def _in_second_order(part: Array) -> bool:
    return bool(part[0] >= np.linalg.norm(part[1:]))


def _in_semidefinite(part: Array, order: int) -> bool:
    return bool(np.linalg.eigvalsh((_unpacking(order) @ part).reshape(order, order))[0] >= 0)


def _in_exponential(part: Array, dual: bool) -> bool:
    x, y, z = (-part[1], -part[0], np.e * part[2]) if dual else part
    return bool(y > 0 and z > 0 and x <= y * (np.log(z) - np.log(y)))


def _in_power(part: Array, powers: Array, dual: bool) -> bool:
    heads = part[:-1] / powers if dual else part[:-1]
    return bool((heads >= 0).all() and np.prod(heads**powers) >= abs(part[-1]))


def _unpacking(order: int) -> sp.csr_array:
    """The map to a symmetric matrix from its upper triangle, stored by column with √2 off it."""
    column, row = np.tril_indices(order)
    values = np.where(row == column, 0.5, np.sqrt(0.5))
    places = np.r_[row + order * column, column + order * row]
    sources = np.tile(np.arange(len(row)), 2)
    return sp.csr_array((np.tile(values, 2), (places, sources)), shape=(order**2, len(row)))
