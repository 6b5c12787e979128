"""Arithmetic in a product of half-lines and second-order cones.

References
----------
Nesterov and Todd (1998). Primal-dual interior-point methods for self-scaled cones. SIAM Journal on
Optimization 8(2).
"""

from collections.abc import Sequence

import numpy as np

from robustreg._support.types import Array


class Cones:
    """`n_linear` half-lines, then second-order cones of the given lengths, each head first."""

    def __init__(self, n_linear: int, lengths: Sequence[int]) -> None:
        self.n_linear, self.lengths = n_linear, np.array(lengths, int)
        self.heads = self.lengths.cumsum() - self.lengths
        self.size = n_linear + int(self.lengths.sum())

    def split(self, x: Array) -> tuple[Array, Array]:
        return x[: self.n_linear], x[self.n_linear : self.size]

    def each(self, values: Array) -> Array:
        """One value for each second-order cone, repeated over its entries."""
        return values.repeat(self.lengths)

    def tails(self, x: Array, y: Array) -> Array:
        """For each second-order cone, the inner product without the heads."""
        products = x * y
        products[self.heads] = 0
        return np.add.reduceat(products, self.heads)

    def radii(self, x: Array) -> Array:
        """√(head² − ‖tail‖²) for each second-order cone."""
        head, tail = x[self.heads], np.sqrt(self.tails(x, x))
        return np.sqrt((head - tail) * (head + tail))

    def pushed_inside(self, x: Array, margins: Array) -> Array:
        """x, moved along each cone's axis to at least its margin from the boundary."""
        linear, curved = self.split(x.copy())
        if len(curved):
            least = np.sqrt(self.tails(curved, curved))
            curved[self.heads] = np.maximum(curved[self.heads], least) + margins[self.n_linear :]
        return np.concatenate([np.maximum(linear, 0) + margins[: self.n_linear], curved])

    def inverse(self, x: Array, weights: Array) -> Array:
        """The point whose Jordan product with x is each cone's weight times its axis."""
        linear, curved = self.split(x)
        if len(curved):
            curved = -curved * self.each(weights[self.n_linear :] / self.radii(curved) ** 2)
            curved[self.heads] *= -1
        return np.concatenate([weights[: self.n_linear] / linear, curved])

    def longest_step(self, x: Array, change: Array) -> float:
        """The largest α for which x + α·change is in the cones."""
        (linear, curved), (falls, d) = self.split(x), self.split(change)
        rate = -(falls / linear).min(initial=0.0)
        if len(curved):
            radii = self.radii(curved)
            unit = curved / self.each(radii)
            along = unit[self.heads] * d[self.heads] - self.tails(unit, d)
            across = d - unit * self.each((along + d[self.heads]) / (unit[self.heads] + 1))
            rate = max(rate, ((np.sqrt(self.tails(across, across)) - along) / radii).max())
        return 1 / rate if rate > 0 else np.inf


class Scaling:
    """The Nesterov–Todd scaling W of slacks s and multipliers z, for which Wz = W⁻¹s.

    Attributes
    ----------
    diagonal, spikes
        W⁻² is this diagonal, plus the outer square of each second-order cone's part of `spikes`.
    """

    def __init__(self, cones: Cones, s: Array, z: Array) -> None:
        self._cones, heads = cones, cones.heads
        (self._slacks, s), (prices, z) = cones.split(s), cones.split(z)
        self.diagonal, self.spikes = prices / self._slacks, s
        if not len(s):
            return
        of_s, of_z = cones.radii(s), cones.radii(z)
        unit_s, unit_z = s / cones.each(of_s), z / cones.each(of_z)
        w = unit_s - unit_z
        w[heads] = unit_s[heads] + unit_z[heads]
        self._w = w / cones.each(np.sqrt(2 + 2 * np.add.reduceat(unit_s * unit_z, heads)))
        self._size = cones.each(np.sqrt(of_s / of_z))
        self._point, self._determinants = self._scaled(z, 1), of_s * of_z
        curved, self.spikes = self._size**-2, -np.sqrt(2) * self._w / self._size
        curved[heads] *= -1
        self.spikes[heads] *= -1
        self.diagonal = np.concatenate([self.diagonal, curved])

    def weighted(self, x: Array) -> Array:
        """W⁻²x."""
        cones, result = self._cones, self.diagonal * x
        if len(self.spikes):
            along = np.add.reduceat(self.spikes * x[cones.n_linear :], cones.heads)
            result[cones.n_linear :] += self.spikes * cones.each(along)
        return result

    def corrected(self, targets: Array, ds: Array, dz: Array) -> Array:
        """The multipliers that give each cone its target product, less the term in ds and dz."""
        cones, heads = self._cones, self._cones.heads
        (ds_linear, ds), (dz_linear, dz) = cones.split(ds), cones.split(dz)
        linear = (targets[: cones.n_linear] - ds_linear * dz_linear) / self._slacks
        if not len(ds):
            return linear
        a, b, point = self._scaled(ds, -1), self._scaled(dz, 1), self._point
        wanted = -a * cones.each(b[heads]) - b * cones.each(a[heads])
        wanted[heads] = targets[cones.n_linear :] - np.add.reduceat(a * b, heads)
        head = (point[heads] * wanted[heads] - cones.tails(point, wanted)) / self._determinants
        quotient = (wanted - point * cones.each(head)) / cones.each(point[heads])
        quotient[heads] = head
        return np.concatenate([linear, self._scaled(quotient, -1)])

    def _scaled(self, x: Array, power: int) -> Array:
        """Wx or W⁻¹x, on the second-order cones."""
        cones, heads, w = self._cones, self._cones.heads, self._w
        along = power * cones.tails(w, x)
        result = x + w * cones.each(power * (x[heads] + along / (1 + w[heads])))
        result[heads] = w[heads] * x[heads] + along
        return result * self._size if power > 0 else result / self._size
