"""ΔᵀΔ/n ⪯ M."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._data.tables import index_of
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import flag, labelled_matrix, matrix_values, numbers
from robustreg._support.matrices import dense
from robustreg._support.text import brief, listing
from robustreg._support.types import Array, Matrix
from robustreg.errors import SpecificationError
from robustreg.norms import L1, L2, Norm, norm_ops
from robustreg.sets._ellipsoid import Ellipsoid, square_root
from robustreg.sets._set import KnownSet, UncertaintySet
from robustreg.sets.effects import Effect, Reach
from robustreg.sets.noise import Noise


class Covariance(KnownSet):
    """The errors' second moment is at most M: ΔᵀΔ/n ⪯ M. The reach is √n·√(coefᵀ M coef).

    M may be singular. Coefficients that it maps to zero are not disturbed at all.

    Parameters
    ----------
    matrix : array-like or data frame of shape (n_features, n_features), optional
        M, which is symmetric and positive semidefinite. A frame is matched to X by name.
    factor : array-like, sparse matrix or data frame of shape (k, n_features), optional
        In place of `matrix`, any F with M = FᵀF. M is then never formed. A sparse F stays sparse.
    observed : bool, default False
        Whether the rows of `factor` are k independent observations of the error, each divided by
        √k. Cross-validation may then hold some of them out. `sizing.from_pairs` and
        `sizing.from_replicates` set it.

    References
    ----------
    El Ghaoui and Lebret (1997), Robust solutions to least-squares problems with uncertain data,
    SIAM Journal on Matrix Analysis and Applications 18(4). With y exact, theirs is M = cI.

    Examples
    --------
    >>> Covariance(factor=[[3, 4]]).reach(n_samples=100)([1, 1])
    70.0
    """

    _source = "‖Δ coef‖₂² ≤ n·coefᵀM coef, and a Δ of rank one attains it in any direction"

    def __init__(
        self,
        matrix: ArrayLike | None = None,
        *,
        factor: ArrayLike | None = None,
        observed: bool = False,
    ) -> None:
        if (matrix is None) == (factor is None):
            given = "neither matrix nor" if matrix is None else "both matrix and"
            raise SpecificationError(f"Covariance was given {given} factor. Give exactly one.")
        self.matrix = None if matrix is None else _read_square(matrix)
        self.factor = None if factor is None else _read_factor(factor)
        self.observed = flag(observed, "Covariance: observed")
        if self.observed and factor is None:
            raise SpecificationError(
                "Covariance: observed is True, but a matrix has no observations. Give factor."
            )
        _ = self._root  # A matrix that is not semidefinite is refused here.

    def __repr__(self) -> str:
        return " ".join(super().__repr__().split())  # SciPy describes a matrix on two lines.

    def _key(self) -> Hashable:
        return (Covariance, self._spread, self.observed) if self._is_sparse else super()._key()

    @property
    def _is_sparse(self) -> bool:
        return sp.issparse(self.factor)

    @cached_property
    def _root(self) -> Matrix:
        """F, with its columns in the order in which they were given."""
        if self.matrix is None:
            return matrix_values(self.factor)
        return square_root(matrix_values(self.matrix), "Covariance: matrix")

    @cached_property
    def _ellipsoid(self) -> Ellipsoid:
        return Ellipsoid.of(dense(self._root))

    def _labelled(self, rows: Matrix) -> Any:
        """A matrix with a column for each feature, under the features' names if there are any."""
        given = self.factor if self.matrix is None else self.matrix
        return dict(zip(given, rows.T, strict=True)) if isinstance(given, Mapping) else rows

    def _bind(self, layout: Layout) -> UncertaintySet:
        given, name = (self.factor, "factor") if self.matrix is None else (self.matrix, "matrix")
        order = _column_order(given, layout.features, f"Covariance: {name}")
        if order is None:
            return self
        return Covariance(factor=self._root[:, order], observed=self.observed)

    def _times(self, factor: float) -> UncertaintySet:
        if self.matrix is None:
            return self._with(factor=self._labelled(factor * self._root))
        return Covariance(self._labelled(factor**2 * matrix_values(self.matrix)))

    def _effects(self, layout: Layout | None) -> list[Effect]:
        if layout is None:
            return [Reach(norm=L2(), reach=self._spread, per_sample=True)]
        spread = norm_ops.bind(self._spread, Axis(layout.features.size))
        return [Reach(norm=L2(), reach=norm_ops.times(spread, layout.n_samples**0.5))]

    @cached_property
    def _spread(self) -> Norm:
        """√(coefᵀM coef), through a factor that has no more rows than columns, or is sparse."""
        root = self._root
        if not abs(root).max():
            return L1(0)
        if not self._is_sparse and len(root) > len(root.T):
            root = np.asarray(np.linalg.qr(root, "r"))
        return L2().of(self._labelled(root))

    def _noise(self, layout: Layout) -> list[Noise]:
        return [Noise(self._root, self.observed)]

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        rows = cp.multiply(np.sqrt(layout.shares)[:, None], delta)
        return [*self._ellipsoid.form(rows), response == 0]

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        rows = np.sqrt(layout.shares)[:, None] * delta
        return np.inf if response.any() else self._ellipsoid.gauge(rows) - 1

    def _statement(self) -> Formula:
        if self._is_sparse:
            bound = symbol("M", self)
        elif self.matrix is None:
            bound = formula("<F>ᵀ<F>", r"{<F>}^\top <F>", F=symbol("F", self.factor))
        else:
            bound = symbol("M", self.matrix)
        return formula("ΔᵀΔ/n ⪯ <M>", r"\Delta^\top\Delta/n\preceq <M>", M=bound)


def _read_factor(factor: Any) -> Any:
    label = "Covariance: factor"
    if not (sp.issparse(factor) and factor.ndim == 2 and factor.nnz):
        return labelled_matrix(factor, label)
    copy = sp.csr_array(factor, copy=True)
    copy.sum_duplicates()
    copy.data = numbers(copy.data, f"{label}.data")
    return copy


def _read_square(matrix: Any) -> Any:
    """Check a square matrix. The rows of a pandas frame are put in the order of its columns."""
    label, index = "Covariance: matrix", index_of(matrix)
    if getattr(matrix, "ndim", 2) == 1:
        raise SpecificationError(
            f"{label} is {brief(matrix)}, a vector. For independent errors, give np.diag(std**2)."
        )
    checked = labelled_matrix(matrix, label)
    if (shape := matrix_values(checked).shape)[0] != shape[1]:
        raise SpecificationError(
            f"{label} has shape {shape}. Give a square matrix, or pass this one as factor=."
        )
    if index is None or list(index) == list(checked):
        return checked
    if set(index) == set(checked):
        return labelled_matrix(matrix.loc[list(checked)], label)
    if list(index) != list(range(len(index))):
        raise SpecificationError(
            f"{label} has the rows {listing(index)} but the columns {listing(checked)}. "
            "Give them the same names."
        )
    return checked


def _column_order(given: Any, features: Axis, label: str) -> Array | None:
    """Which column of a labelled matrix belongs to each feature, or None if it has no names."""
    if not isinstance(given, Mapping):
        features.expect(given.shape[1], f"{label}: each row")
        return None
    positions = features.positions(given, label)
    if missing := sorted(set(range(features.size)) - set(positions)):
        raise SpecificationError(
            f"{label} has no column for {listing(map(features.name, missing))}. Give every column "
            f"of {features.owner}, with zeros for those that are exact."
        )
    return np.array(features.spread({name: at for at, name in enumerate(given)}, label))
