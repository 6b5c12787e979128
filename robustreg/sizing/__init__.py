"""From what is known about the noise to the size of a set, or the strength of a penalty."""

from robustreg.sizing._pivotal import pivotal_strength

__all__ = ["pivotal_strength"]
