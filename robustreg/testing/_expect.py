"""Comparisons that fail with the name of the property, both sides and the point."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._support.text import brief

TOLERANCE = 1e-6
"""The references are conic solves, which are good to about 1e-8 of the quantities' size."""


@dataclass(frozen=True)
class Expect:
    """Expectations of `subject` at `point`, for quantities of about the given size."""

    subject: Any
    point: dict[str, Any]
    size: float

    def equal(self, left: float, right: float, claim: str) -> None:
        self.at_most(left, right, claim)
        if not self._is_at_most(right, left):
            self._fail(claim, left, right)

    def at_most(self, left: float, right: float, claim: str) -> None:
        if not self._is_at_most(left, right):
            self._fail(claim, left, right)

    def that(self, holds: bool, claim: str) -> None:
        if not holds:
            raise AssertionError(f"{self.subject!r} breaks {claim}, at {self._where()}.")

    def _is_at_most(self, left: float, right: float) -> bool:
        return left <= right + TOLERANCE * max(self.size, abs(right))

    def _fail(self, claim: str, left: float, right: float) -> None:
        self.that(False, f"{claim}: the two sides come to {left:.9g} and {right:.9g}")

    def _where(self) -> str:
        rounded = np.vectorize(lambda value: float(f"{value:.4g}"))
        return ", ".join(f"{name} = {brief(rounded(at))}" for name, at in self.point.items())


def patterns(size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """A dense vector, a sparse one and one of ties, where sorting and signs go wrong."""
    signs = rng.choice([-1.0, 1.0], size)
    sparse = rng.standard_normal(size) * (rng.permutation(size) < (size + 1) // 2)
    return [rng.standard_normal(size), sparse, signs]
