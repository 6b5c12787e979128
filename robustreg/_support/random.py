"""What the simulations share: their source of randomness, and the size of their batches."""

from typing import Any

import numpy as np

from robustreg._support.text import brief
from robustreg.errors import SpecificationError

_BATCH_ENTRIES = 2_000_000
"""Draws are made this many numbers at a time, so that memory does not grow with their count."""


def generator(seed: Any, who: str) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise SpecificationError(
            f"{who}: seed is {brief(seed)}. Give a whole number of at least 0, a NumPy Generator, "
            "or None."
        ) from error


def seeds_for(seed: Any, n_tasks: int, who: str) -> list[int]:
    """A seed for each task, so that no result depends on which worker runs it."""
    return generator(seed, who).integers(2**63, size=n_tasks).tolist()


def batches(draws: int, length: int) -> list[int]:
    """How many draws of `length` numbers to make in each batch."""
    most = max(_BATCH_ENTRIES // length, 1)
    return [min(most, draws - done) for done in range(0, draws, most)]
