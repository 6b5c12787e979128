"""A bundled table, whose columns have names even where no data frame library is installed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.tables import Table
from robustreg._render.cards import Card, Displayed
from robustreg._support.extras import needs
from robustreg._support.text import count, listing
from robustreg._support.types import Array


class Features(Table):
    """A read-only matrix with named columns, which can be given wherever X is asked for.

    `np.asarray(X)` is the plain array. `X["name"]` is a column, `X[rows]` keeps the names, and
    `X[rows, columns]` indexes the plain array.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features)
        The numbers.

    Examples
    --------
    >>> import robustreg as rr
    >>> X = rr.datasets.stackloss().X
    >>> X[:3]["acid"]
    array([89., 88., 90.])
    """

    @classmethod
    def _of(cls, values: Array, names: Any) -> Features:
        values.flags.writeable = False
        return cls(values, Axis(len(names), names), Axis(len(values), None, "X", "row"))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.values[:, self.columns.position(key, "The index")]
        chosen = self.values[key]
        is_rows = not isinstance(key, tuple) and chosen.ndim == 2
        return self._of(chosen, self.columns.names) if is_rows else chosen

    def __repr__(self) -> str:
        return f"<{count(len(self), 'row')} of {listing(self.columns.names or ())}>"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Displayed):
    """A response and its features.

    Attributes
    ----------
    X : Features of shape (n_samples, n_features)
        The features, with their names.
    y : ndarray of shape (n_samples,)
        The response.
    feature_names : tuple of str
        What the features are called.
    response_name : str
        What the response is called.
    description, source : str
        What was measured, and who published it.
    """

    X: Features
    y: Array
    feature_names: tuple[str, ...]
    response_name: str
    description: str
    source: str

    def to_pandas(self) -> tuple[Any, Any]:
        """Copy the data into pandas, which comes with the "notebook" extra.

        Returns
        -------
        X : pandas.DataFrame of shape (n_samples, n_features)
            The features.
        y : pandas.Series of shape (n_samples,)
            The response.
        """
        with needs("notebook", "Dataset.to_pandas"):
            import pandas as pd

        X = pd.DataFrame(np.array(self.X), columns=list(self.feature_names))
        return X, pd.Series(self.y.copy(), name=self.response_name)

    def _card(self) -> Card:
        columns = {self.response_name: self.y} | {name: self.X[name] for name in self.feature_names}
        return Card(
            self.description,
            facts={"rows": len(self.y), "response": self.response_name},
            columns=("column", "least", "mean", "most"),
            rows=[(name, v.min(), v.mean(), v.max()) for name, v in columns.items()],
            notes=[f"Source: {self.source}"],
        )
