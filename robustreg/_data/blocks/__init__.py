"""Data that is read in blocks of rows, and never held whole."""

from robustreg._data.blocks.data import BlockData, is_blocked
from robustreg._data.blocks.slab import Slab, code_of
from robustreg._data.blocks.survey import SUMMED, Folds, Moments
from robustreg._data.blocks.view import View, Viewed
from robustreg._data.tables import is_lazy

__all__ = [
    "SUMMED",
    "BlockData",
    "Folds",
    "Moments",
    "Slab",
    "View",
    "Viewed",
    "code_of",
    "is_blocked",
    "is_lazy",
]
