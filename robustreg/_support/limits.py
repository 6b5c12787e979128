"""The sizes past which a computation is refused rather than left to run for an hour."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from robustreg.errors import SpecificationError

_enforced = ContextVar("limits_enforced", default=True)


class TooLargeError(SpecificationError):
    """A refusal that is about size alone. Verification skips a check that meets one."""


@dataclass(frozen=True)
class Limit:
    """The most of some quantity that is practical. The manual gives the measurements."""

    most: float
    quantity: str
    alternative: str

    def allows(self, size: float) -> bool:
        return size <= self.most or not _enforced.get()

    def check(self, size: float, who: str) -> None:
        if not self.allows(size):
            raise TooLargeError(
                f"{who} needs {size:,.0f} {self.quantity}, past the limit of {self.most:,.0f}. "
                f"{self.alternative}, or go ahead inside `with robustreg.ignore_limits():`."
            )


@contextmanager
def ignore_limits() -> Iterator[None]:
    """Attempt, within a `with` block, computations that would be refused as too large.

    Yields
    ------
    None
        The limits apply again when the block ends.

    Examples
    --------
    >>> import robustreg as rr
    >>> with rr.ignore_limits():
    ...     solution = rr.Problem([[0], [1], [2]], [1, 3, 5]).solve("clarabel")
    """
    token = _enforced.set(False)
    try:
        yield
    finally:
        _enforced.reset(token)
