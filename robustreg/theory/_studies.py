"""What the studies that solve many problems have in common."""

import warnings

from robustreg._support.text import count
from robustreg.errors import ConvergenceWarning


def warn_of_uncertified(n_uncertified: int, who: str) -> None:
    """Warnings do not come back from other processes, so the count of failures does instead."""
    if n_uncertified:
        message = f"{who}: {count(n_uncertified, 'fit')} could not be certified as optimal."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
