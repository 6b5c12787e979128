"""Reading a response of two classes."""

from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.tables import check_aligned, index_of
from robustreg._support.text import count, listing
from robustreg._support.types import Array
from robustreg.errors import SpecificationError


def read_labels(source: Any, rows: Axis) -> tuple[Array, Array]:
    """±1 for each row, and the two classes in sorted order. The later class is +1."""
    classes, positions = distinct_labels(source, rows)
    check_two(classes)
    return 2.0 * positions - 1, classes


def distinct_labels(source: Any, rows: Axis, name: str = "y") -> tuple[Array, Array]:
    """The labels in sorted order, and the position among them of each row's."""
    # A list keeps its types only as objects: NumPy would turn [1, "a"] into text.
    values = np.asarray(source, object if isinstance(source, list | tuple) else None)
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise SpecificationError(f"{name} has shape {values.shape}. Give one label for each row.")
    rows.expect(len(values), name)
    check_aligned(index_of(source), name, rows.names, rows.owner)
    try:
        classes, positions = np.unique(values.ravel(), return_inverse=True)
        is_valid = not np.ma.is_masked(source) and (classes == classes).all()
    except TypeError:
        is_valid = False
    if not is_valid:
        raise SpecificationError(
            f"{name} has missing labels, or labels of several types. Give every row one of a kind."
        )
    return np.array(classes.tolist()) if isinstance(source, list | tuple) else classes, positions


def check_two(classes: Array) -> None:
    if len(classes) != 2:
        raise SpecificationError(
            f"y has {count(len(classes), 'class', 'classes')} ({listing(classes.tolist())}), but "
            "a margin loss needs two. For more, use estimators.RobustClassifier."
        )
