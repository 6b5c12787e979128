"""Reading the arguments that refer to a classifier's classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robustreg._support.arguments import number
from robustreg._support.text import brief, listing
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.estimators._input.sample import Sample


def class_factors(given: Any, classes: list[Any], sample: Sample) -> Array:
    """What the argument `class_weight` multiplies the weights of each class's rows by."""
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(sample.y.astype(int), sample.counts, len(classes))
        return sample.size / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(given, Mapping):
        raise SpecificationError(
            f"class_weight is {brief(given)}. Give 'balanced', or a weight for each label."
        )
    # A fold may lack a class. A label is a mistake only if some class is left without one.
    if (unknown := [key for key in given if key not in classes]) and set(classes) - set(given):
        raise SpecificationError(
            f"class_weight has {listing(unknown)}, but the classes are {listing(classes)}. "
            "Use those labels."
        )
    return np.array([number(given.get(c, 1), f"class_weight[{c!r}]", at_least=0) for c in classes])


def foreign_labels(labels: list[Any], classes: Array) -> SpecificationError:
    """For a y that has no label among the classes."""
    return SpecificationError(
        f"y has the labels {listing(labels)}, but the classes are {listing(classes.tolist())}. "
        "Give labels of the same kind."
    )
