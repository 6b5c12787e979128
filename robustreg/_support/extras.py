"""Importing what only an optional extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing one says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {error.name}, which comes with the {extra!r} extra. "
            f'In robustreg\'s source folder, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
