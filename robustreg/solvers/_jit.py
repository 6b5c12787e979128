"""Whether a module of Numba kernels can be used. This module does not import Numba."""

import sys
from functools import cache
from importlib import import_module

from robustreg.solvers._settings import Settings

_COMPILING = 15.0
"""The seconds that a first call may spend in Numba. With less time left, none is started."""


def is_at_hand(module: str, settings: Settings) -> bool:
    """Whether the module's kernel `solve` is compiled, or can be within the time that is left."""
    if settings.seconds_left >= _COMPILING:
        return _can_import(module)
    solve = getattr(sys.modules.get(module), "solve", None)
    return bool(getattr(solve, "signatures", None))


@cache
def _can_import(module: str) -> bool:
    """Numba refuses to load beside a NumPy that is newer than itself."""
    try:
        import_module(module)
    except ImportError:
        return False
    return True
