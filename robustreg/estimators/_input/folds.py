"""Reading the argument `cv`."""

from collections.abc import Sized
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.metadata_routing import get_routing_for_object

from robustreg._support.arguments import whole_number
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.estimators._input.sample import Sample, by_position

Split = tuple[Array, Array]

FOLDS = 5


def takes_groups(cv: Any) -> bool:
    """Whether the argument `cv` can keep the rows of a group together."""
    if cv is None or isinstance(cv, Integral) or asks_for_groups(cv):
        return True
    # scikit-learn's splitters declare what they use. A user's own seldom does.
    return hasattr(cv, "split") and not type(cv).__module__.startswith("sklearn.")


def asks_for_groups(cv: Any) -> str | bool:
    """The request of a splitter for routed groups: True, an alias, or False."""
    if not hasattr(cv, "get_metadata_routing"):
        return False
    request = get_routing_for_object(cv).split.requests.get("groups")
    return request is True or (isinstance(request, str) and request.isidentifier() and request)


def splits_of(
    cv: Any, sample: Sample, groups: Array | None, seed: int, *, stratified: bool = False
) -> list[Split]:
    """The training and held-out rows of each fold."""
    if groups is not None and not takes_groups(cv):
        raise SpecificationError(
            f"groups is given, but cv is {brief(cv)}, which would ignore it. Give a number of "
            "folds, or a splitter such as GroupKFold."
        )
    if cv is None or isinstance(cv, Integral):
        splitter = _shuffled(cv, sample, groups, seed, stratified)
    elif isinstance(cv, Sized) and not isinstance(cv, str) and all(map(np.isscalar, cv)):  # type: ignore[call-overload]
        splitter = _numbered(cv, sample)
    else:
        splitter = check_cv(cv)
    positions, counts = np.arange(len(sample.y)), sample.counts
    splits = [
        (positions[train], positions[test])
        for train, test in splitter.split(sample.X, sample.y, groups)
        if len(train) and len(test) and counts[train].any() and counts[test].any()
    ]
    if not splits:
        raise SpecificationError(
            f"cv is {brief(cv)}, which gives no fold with weight in both its training and its "
            "held-out rows. Give other folds. (A generator is empty after its first use.)"
        )
    return splits


def _shuffled(cv: Any, sample: Sample, groups: Array | None, seed: int, stratified: bool) -> Any:
    n_folds = FOLDS if cv is None else whole_number(cv, "cv", at_least=2)
    if not stratified:
        return (KFold if groups is None else GroupKFold)(n_folds, shuffle=True, random_state=seed)
    if cv is None:
        n_folds = int(np.clip(np.bincount(sample.y.astype(int)).max(), 2, FOLDS))
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return kind(n_folds, shuffle=True, random_state=seed)


def _numbered(cv: Any, sample: Sample) -> PredefinedSplit:
    """A fold number for each row, as glmnet's foldid. Rows numbered −1 are never held out."""
    folds = np.asarray(by_position(cv, "cv", sample.rows))
    sample.rows.expect(len(folds), "cv", ", or a number of folds")
    if folds.dtype.kind not in "iuf" or not (folds == np.round(folds)).all():
        raise SpecificationError(
            f"cv is {brief(cv)}. Give a whole number for each row, or pass labels as groups."
        )
    return PredefinedSplit(folds)
