"""What `Bootstrap` and `Inference` share: one table, as text, as LaTeX and as a data frame."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from robustreg._render.cards import MAX_ROWS, Displayed, feature_label, summary_of
from robustreg._render.formula import Formula, typeset_number
from robustreg._render.latex import latex_table
from robustreg._support.arguments import whole_number
from robustreg._support.extras import needs
from robustreg._support.types import Array
from robustreg.errors import SpecificationError

if TYPE_CHECKING:
    import pandas as pd

_MOST_DIGITS = 6
"""Tables print no more significant digits than this."""

_LEAST_PVALUE = 1e-300
"""Smaller p-values are about to underflow to zero."""


def written_pvalue(pvalue: float) -> float | Formula:
    """A p-value as it is printed: a bound if it is too small for floating point."""
    least = f"{_LEAST_PVALUE:g}"
    return Formula(f"<{least}", f"<{typeset_number(least)}") if pvalue < _LEAST_PVALUE else pvalue


class Tabulated(Displayed):
    """Estimates with a row for each term, and for each quantile or class if there are several."""

    coef: Array
    confidence: float
    feature_names: tuple[Hashable, ...] | None

    def summary(self, max_rows: int | None = MAX_ROWS) -> str:
        """The estimates as a table, with notes on how far they can be trusted.

        Parameters
        ----------
        max_rows : int or None, default 30
            A longer table is shown without its middle. None shows every row.

        Returns
        -------
        str
            Plain text, which Jupyter shows as a formatted table.
        """
        return summary_of(self._card(max_rows is None), max_rows)

    def to_frame(self) -> pd.DataFrame:
        """The whole table, with a row for each term and quantile. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by `term`, or by `quantile` (or `class`) and `term`. The columns are `coef`,
            `stderr`, the interval's ends `lower` and `upper`, and those of the method.
        """
        with needs("notebook", "to_frame"):
            import pandas as pd

        labels = self._labels()
        return pd.DataFrame(labels | self._numbers()).set_index(list(labels))

    def latex(self, digits: int = 4) -> str:
        """The whole table as a LaTeX `tabular`, with the names escaped. It needs no package.

        Parameters
        ----------
        digits : int, default 4
            How many significant digits to print, from 1 to 6.

        Returns
        -------
        str
        """
        if (digits := whole_number(digits, "latex: digits")) > _MOST_DIGITS:
            raise SpecificationError(
                f"latex: digits is {digits}. Give at most {_MOST_DIGITS}, or use to_frame()."
            )
        return latex_table(*self._written(digits))

    def _card(self, is_whole: bool = False) -> Any:
        raise NotImplementedError

    def _outputs(self) -> dict[str, Sequence[Any]]:
        """What tells the rows of a two-dimensional `coef` apart, under its heading."""
        raise NotImplementedError

    def _numbers(self) -> dict[str, Array]:
        """The table's numerical columns."""
        raise NotImplementedError

    @property
    def _shows_intercept(self) -> bool:
        raise NotImplementedError

    def _labels(self) -> dict[str, list[Any]]:
        names = self.feature_names or [feature_label(None, at) for at in range(self.coef.shape[-1])]
        terms = ["intercept"] * self._shows_intercept + list(names)
        outputs = {
            key: np.repeat(each, len(terms)).tolist() for key, each in self._outputs().items()
        }
        return outputs | {"term": terms * len(np.atleast_2d(self.coef))}

    def _stacked(self, intercept: Any, coef: Array) -> Array:
        """One column of the table, from its values for the intercepts and for the coefficients."""
        rows = np.atleast_2d(coef)
        return (np.c_[np.reshape(intercept, -1), rows] if self._shows_intercept else rows).ravel()

    def _written(self, digits: int = _MOST_DIGITS) -> tuple[list[str], list[list[Any]]]:
        """The headings and the rows, as they are printed."""
        labels = self._labels()
        table: dict[str, list[Any]] = labels | {"term": [str(term) for term in labels["term"]]}
        for name, values in self._numbers().items():
            table[name] = [float(f"{value:.{digits}g}") for value in values]
        if "pvalue" in table:
            table["pvalue"] = list(map(written_pvalue, table["pvalue"]))
        ends = [f"{50 * (1 + side * self.confidence):g}%" for side in (-1, 1)]
        headings = {"term": "", "lower": ends[0], "upper": ends[1]}
        rows = [list(row) for row in zip(*table.values(), strict=True)]
        return [headings.get(name, name) for name in table], rows
