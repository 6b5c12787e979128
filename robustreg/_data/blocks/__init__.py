"""Data that is read in blocks of rows, and never held whole."""

from robustreg._data.blocks.data import BlockData, is_blocked
from robustreg._data.blocks.slab import Slab, is_lazy
from robustreg._data.blocks.survey import SUMMED

__all__ = ["SUMMED", "BlockData", "Slab", "is_blocked", "is_lazy"]
