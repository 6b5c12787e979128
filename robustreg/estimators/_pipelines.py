"""Reaching the estimator at the end of a scikit-learn Pipeline."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from robustreg._support.arguments import instance
from robustreg.errors import SpecificationError
from robustreg.estimators._estimator import Estimator

_KINDS = "an estimator of robustreg.estimators, or a Pipeline that ends in one"

HELD_FIXED = (
    "The Pipeline's earlier steps were fitted once, and these are coefficients of their output. "
    "If a step uses y, as selecting features does, these intervals are too narrow."
)


class Unwrapped(NamedTuple):
    """A copy of the last step, the X that reaches it, and the steps that made that X."""

    estimator: Any
    X: Any
    steps: Pipeline | None

    def names(self, own: Any) -> tuple[Hashable, ...] | None:
        """The estimator's `own` names for its columns, or else those that the steps give."""
        if own is not None or self.steps is None:
            return None if own is None else tuple(own)
        try:
            names = tuple(self.steps.get_feature_names_out())
        except (AttributeError, ValueError):  # Not every transformer names its output.
            return None
        return names if len(set(names)) == len(names) else None


def last_step(model: Any) -> Any:
    """The estimator itself, or the one that ends a Pipeline."""
    return _steps(model)[-1]


def transformed(model: Any, X: Any) -> Any:
    """X as it reaches the last step of a fitted `model`."""
    for step in _steps(model)[:-1]:
        X = step.transform(X)
    return X


def fit_earlier_steps(model: Any, X: Any, y: Any, who: str) -> Unwrapped:
    """Fit copies of all steps but the last. `model` is not changed."""
    *earlier, last = _steps(model)
    instance(last, Estimator, f"{who}: estimator", _KINDS)
    if isinstance(last.cv, Iterator):
        raise SpecificationError(
            f"{who}: the estimator's cv is a generator, which cannot be copied. "
            "Give the splitter itself, or a list of splits."
        )
    copy = clone(last)
    encoding = last._encoder
    if encoding is not None and last.formula is not None and last.context is None:
        copy.context = encoding.context or None  # Its functions may be out of scope by now.
    if not earlier:
        return Unwrapped(copy, X, None)
    steps = Pipeline([(str(at), clone(step)) for at, step in enumerate(earlier)])
    return Unwrapped(copy, steps.fit_transform(X, y), steps)


def _steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [model]
    *earlier, last = [step for _, step in model.steps]
    return [step for step in earlier if step not in (None, "passthrough")] + _steps(last)
