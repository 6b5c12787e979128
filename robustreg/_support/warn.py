"""Warnings that point at the user's own line."""

import inspect
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first caller outside the library, however deep the call is."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("robustreg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
