"""Formulations side by side, and a panel to play with one."""

from robustreg.display._compare import Comparison, compare
from robustreg.display._explore import explore

__all__ = ["Comparison", "compare", "explore"]
