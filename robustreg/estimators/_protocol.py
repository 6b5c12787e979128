"""What scikit-learn's tools ask of an estimator, beyond fitting and predicting."""

from __future__ import annotations

import inspect
from typing import Any, Self

from sklearn.base import BaseEstimator

from robustreg._base.declaration import Declaration
from robustreg._support.text import listing
from robustreg.errors import SpecificationError
from robustreg.estimators._input.folds import asks_for_groups


class Interoperable(BaseEstimator):
    """Parameters that reach into declarations, routed groups, and pickles of older releases."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's arguments.

        Parameters
        ----------
        deep : bool, default True
            Whether to add the arguments of its sets, norms and losses, as in `penalty__k`.

        Returns
        -------
        dict
            The value of each argument, by name.
        """
        given = super().get_params(deep)
        return {**given, **_nested(given)} if deep else given

    def set_params(self, **params: Any) -> Self:
        """Change arguments. One such as `penalty__k` puts a new declaration in place of the old.

        Parameters
        ----------
        **params : dict
            Names from `get_params`, and their new values.

        Returns
        -------
        self
            This estimator.
        """
        current = {**self.get_params(deep=False), **params}
        inner = {
            key: value
            for key, value in params.items()
            if "__" in key and isinstance(current.get(key.partition("__")[0]), Declaration)
        }
        for key in params.keys() - inner.keys():
            if "__" in key and current.get(name := key.partition("__")[0], ...) is None:
                raise SpecificationError(f"{key} cannot be set, as {name} is None. Give {name}.")
        outer = {key: value for key, value in params.items() if key not in inner}
        return super().set_params(**{**outer, **_rebuilt(current, inner)})

    def get_metadata_routing(self) -> Any:
        """What `fit` and `score` ask for when metadata routing is enabled.

        Unless `set_fit_request` says otherwise, `fit` asks for groups just if `cv` does.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            The requests.
        """
        routing = super().get_metadata_routing()
        if routing.fit.requests.get("groups") is None:
            routing.fit.add_request(param="groups", alias=asks_for_groups(self.cv))
        return routing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An argument that is newer than the pickle gets its default, and so do `notes_`."""
        arguments = inspect.signature(type(self)).parameters.values()
        defaults = {one.name: one.default for one in arguments if one.default is not one.empty}
        if "coef_" in state:
            defaults["notes_"] = ()
        super().__setstate__({**defaults, **state})


def _arguments(declaration: Declaration) -> dict[str, Any]:
    """The arguments that can be given again by name."""
    state, accepted = declaration.__getstate__(), inspect.signature(type(declaration)).parameters
    named = [name for name, one in accepted.items() if one.kind is not one.VAR_POSITIONAL]
    return state if state.keys() <= set(named) else {}


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Declaration):
            own = _arguments(value)
            found |= {f"{name}__{key}": inner for key, inner in (own | _nested(own)).items()}
    return found


def _rebuilt(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Those of `values` that `changes` touch, as they are afterwards."""
    new = {key: value for key, value in changes.items() if "__" not in key}
    for name in {key.partition("__")[0] for key in changes.keys() - new.keys()}:
        old, prefix = new.get(name, values[name]), f"{name}__"
        own = _arguments(old) if isinstance(old, Declaration) else {}
        inner = {k.removeprefix(prefix): v for k, v in changes.items() if k.startswith(prefix)}
        if unknown := [key for key in inner if key.partition("__")[0] not in own]:
            known = [*own, *_nested(own)]
            raise SpecificationError(
                f"{name} is {old!r}, which has no parameter {unknown[0]!r}. "
                + (f"Use one of {listing(known)}." if known else f"Give a whole new {name}.")
            )
        new[name] = type(old)(**own | _rebuilt(own, inner))
    return new
