"""The private names in format 1 pickles that the package no longer has."""

import sys
from types import ModuleType

from robustreg import losses
from robustreg._data import axis, tables
from robustreg._render import formula
from robustreg.losses.rules import Step


class Record:
    """The attributes of an object whose class is gone. They are migrated, or computed afresh."""


_MOVED = {"_base.axis": axis, "_base.formula": formula, "_base.tables": tables}

_GONE = {
    "_base.data": ["Data", "Layout"],
    "_base.design": ["Design"],
    "_base.span": ["Span"],
    "compiler._norm_rule": ["NormRule", "_Case"],
    "compiler._quantile_gain": ["Gain"],
    "compiler._quantile_rule": ["QuantileRule"],
    "compiler._rule": ["Rule"],
    "compiler._squared_rule": ["SquaredRule"],
    "sets._effects": ["Reach", "Relative", "Response"],
}


def register() -> None:
    """Let `pickle` find each name."""
    modules = dict(_MOVED)
    for name, classes in _GONE.items():
        modules[name] = ModuleType(f"robustreg.{name}")
        vars(modules[name]).update(dict.fromkeys(classes, Record))
    vars(modules["compiler._rule"])["Step"] = Step
    vars(losses)["_NormLoss"] = Record
    sys.modules.update({f"robustreg.{name}": module for name, module in modules.items()})
