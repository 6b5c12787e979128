"""R(x) = the least Σ|cᵢ| with x = Σ cᵢ·atomᵢ."""

from __future__ import annotations

from functools import cached_property

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space, orth
from scipy.optimize import linprog

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import labelled_matrix
from robustreg._support.types import Array, Form
from robustreg.errors import SolverError
from robustreg.norms._linear import Flat
from robustreg.norms._norm import KnownNorm, Norm

_OFF_SPAN = 1e-9
"""A vector that is this close to the atoms' span, relative to its length, is in it."""

_TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
"""The finest that HiGHS accepts."""


class Atomic(KnownNorm):
    """The gauge of the convex hull of ± the given atoms. It is infinite outside their span.

    Parameters
    ----------
    atoms : array_like or data frame of shape (n_atoms, n_features)
        One atom in each row. The columns of a pandas frame are matched to the features by name.

    References
    ----------
    Chandrasekaran, Recht, Parrilo and Willsky (2012). The convex geometry of linear inverse
    problems. Foundations of Computational Mathematics 12(6).

    Examples
    --------
    >>> Atomic([[1, 0], [0, 1], [1, 1]])([2, 3])
    3.0
    """

    def __init__(self, atoms: ArrayLike) -> None:
        self.atoms = labelled_matrix(atoms, "Atomic: atoms")

    @cached_property
    def _lengths(self) -> Array:
        """The features' units. Dividing them out makes the solvers' tolerances meaningful."""
        return np.where(self.atoms.any(axis=0), np.abs(self.atoms).max(axis=0), 1.0)

    @cached_property
    def _span(self) -> Array:
        return orth((self.atoms / self._lengths).T)

    def _bind(self, axis: Axis) -> Norm:
        atoms = axis.arrange(self.atoms, "Atomic: atoms")
        return self if atoms is self.atoms else Atomic(atoms)

    def _form(self, x: cp.Expression) -> Form:
        amounts = cp.Variable(len(self.atoms))
        return cp.norm1(amounts), [amounts @ (self.atoms / self._lengths) == x / self._lengths]

    def _value(self, x: Array) -> float:
        scaled = x / self._lengths
        outside = np.linalg.norm(scaled - self._span @ (scaled @ self._span))
        if outside > _OFF_SPAN * np.linalg.norm(scaled):
            return np.inf
        return float(self._subgradient(x) @ x)

    def _subgradient(self, x: Array) -> Array:
        """Maximize gᵀx over the g in the span that gain at most 1 from any atom."""
        gain, faces = (x / self._lengths) @ self._span, (self.atoms / self._lengths) @ self._span
        if not gain.any():
            return np.zeros(len(x))
        cost, limits = -gain / np.abs(gain).max(), np.ones(2 * len(faces))
        result = linprog(cost, np.r_[faces, -faces], limits, bounds=(None, None), options=_TIGHT)
        if not result.success:
            raise SolverError(f"Atomic: the norm could not be evaluated. {result.message}")
        return self._span @ result.x / self._lengths

    def _atom(self, g: Array) -> Array:
        gains = self.atoms @ g
        best = np.abs(gains).argmax()
        return np.sign(gains[best]) * self.atoms[best]

    def _prox(self, v: Array, step: float) -> Array:
        """The solver's answer, put back in the span, where the norm is finite."""
        scaled = super()._prox(v, step) / self._lengths
        return self._lengths * (self._span @ (scaled @ self._span))

    def _free(self, size: int) -> Array:
        return np.zeros(size, bool)

    def _flat(self, size: int) -> Flat:
        return Flat(size)

    def _pinned(self, size: int) -> Array:
        return ~self.atoms.any(axis=0)

    def _barred(self, size: int) -> Array:
        return null_space(self._span.T) / self._lengths[:, None]

    def _formula(self, x: Formula) -> Formula:
        latex = r"\lVert <x>\rVert_{<A>}"
        return formula("‖<x>‖_<A>", latex, x=x, A=symbol("A", self.atoms))
