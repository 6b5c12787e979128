"""The base of all norms: the public methods, and the ways to rewrite one norm as another."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from robustreg._base.declaration import Declaration
from robustreg._conic import conic
from robustreg._data.axis import Axis, feature_list
from robustreg._render.formula import VECTOR, Formula, formula, symbol
from robustreg._support.arguments import as_mapping, number, numbers, whole_number
from robustreg._support.text import brief
from robustreg._support.types import Array, Form, Matrix
from robustreg.errors import SpecificationError
from robustreg.norms._axioms import check_axioms
from robustreg.norms._capabilities.proximal import Proximal
from robustreg.norms._linear import LinearMap, selection


class Norm(Proximal):
    """A norm R on coefficients or residuals.

    A norm may leave some directions free (R is zero along them) or rule some out (R is infinite).
    Norms can be added, multiplied by a number, dualized, applied to some of the features, and
    composed with a matrix.

    To define a new one, subclass this and write `to_cvxpy`. Set `is_absolute = True` if it depends
    on |x| alone. Everything else is then computed by small conic solves. Write `prox` and
    `prox_jacobian` too, and it runs on the native proximal solver.

    Examples
    --------
    >>> import cvxpy as cp, robustreg as rr
    >>> class Fused(rr.Norm):
    ...     def to_cvxpy(self, x):
    ...         return cp.norm1(x) + cp.norm1(cp.diff(x)), []
    >>> Fused()([1, 1, -1])
    5.0
    """

    _defining_methods = ("to_cvxpy", "__call__")

    def __call__(self, x: ArrayLike) -> float:
        """The value R(x).

        Parameters
        ----------
        x : array_like of shape (n_features,), or mapping
            A pandas Series or a dict supplies the features' names too.

        Returns
        -------
        float
        """
        norm, x = self._applied_to(x, "x")
        return float(norm._value(x))

    def dual(self) -> Norm:
        """The dual norm, R*(g) = max gᵀa over R(a) ≤ 1.

        Returns
        -------
        Norm
            It is infinite along the directions that R leaves free.
        """
        return _algebra().Dual(self)

    def atom(self, g: ArrayLike) -> Array:
        """A maximizer of gᵀa over R(a) ≤ 1.

        Parameters
        ----------
        g : array_like of shape (n_features,), or mapping
            It must be orthogonal to every direction that R leaves free.

        Returns
        -------
        ndarray of shape (n_features,)
        """
        norm, g = self._applied_to(g, "g")
        if not norm._is_bounded_along(g):
            raise SpecificationError(
                f"{self!r}: g is {brief(g)}, which points along a direction that the norm leaves "
                "free, so gᵀa has no maximum. Make g zero there."
            )
        return norm._atom(g) + 0.0

    def prox(self, v: ArrayLike, step: float = 1.0) -> Array:
        """The proximal operator: the x that minimizes step·R(x) + ‖x − v‖₂²/2.

        Parameters
        ----------
        v : array_like of shape (n_features,), or mapping
        step : float, default 1.0
            At least 0.

        Returns
        -------
        ndarray of shape (n_features,)
        """
        norm, v = self._applied_to(v, "v")
        step = number(step, "prox: step", at_least=0)
        if not step:
            return np.where(norm._vanished()._pinned(len(v)), 0.0, v)
        return (norm._prox(v, step) if v.any() else v) + 0.0

    def prox_jacobian(self, v: ArrayLike, step: float = 1.0) -> Matrix:
        """A factor B of the Jacobian BBᵀ of `prox` with respect to v.

        At a kink, the Jacobian on any side of it will do. A subclass that overrides this method
        and `prox` runs on the native solver, which is a semismooth Newton method.

        Parameters
        ----------
        v : array_like of shape (n_features,), or mapping
        step : float, default 1.0
            Above 0.

        Returns
        -------
        ndarray or sparse array of shape (n_features, width)
            The width may be anything, even 0. A narrow B makes each Newton step cheap.

        References
        ----------
        Li, Sun and Toh (2018). A highly efficient semismooth Newton augmented Lagrangian method
        for solving Lasso problems. SIAM Journal on Optimization 28(1).
        """
        norm, v = self._applied_to(v, "v")
        step = number(step, "prox_jacobian: step", above=0)
        if not norm._has_jacobian:
            raise SpecificationError(
                f"The Jacobian of the prox of {self!r} is not known. To supply it, write "
                "prox_jacobian in a subclass of Norm."
            )
        return norm._prox_factor(v, step)[1].mix(sp.eye_array(len(v), format="csr"))

    def restrict(self, features: Iterable[int], n_features: int) -> Norm:
        """The norm of a few features, when all the others are zero.

        A subclass with its own `prox` may override this, to return a norm that has a `prox` and a
        `prox_jacobian` too. The native solver then works on few features at a time.

        Parameters
        ----------
        features : array_like of int, of shape (n_chosen,)
            Positions, in increasing order.
        n_features : int
            The length of the whole vector.

        Returns
        -------
        Norm
            A norm of vectors of length n_chosen.
        """
        axis = Axis(whole_number(n_features, "restrict: n_features"), None, "x", "component")
        label = "restrict: features"
        chosen = np.array(axis.positions(feature_list(features, label), label))
        return self._bind(axis).of(selection(chosen, axis.size).T)

    def on(self, features: Iterable[Hashable]) -> Norm:
        """R of the given features, in that order. The others are free.

        Parameters
        ----------
        features : sequence of names or positions

        Returns
        -------
        Norm
        """
        return _algebra().On(self, features)

    def of(self, matrix: Matrix) -> Norm:
        """R(matrix @ x). Whatever the matrix maps to zero is free.

        With first differences, `L1().of(D)` is the fused lasso. With higher ones it is trend
        filtering.

        Parameters
        ----------
        matrix : array_like, sparse array or data frame of shape (n_rows, n_features)
            The columns of a frame are matched to the features by name. R is a norm of vectors of
            length n_rows, so its weights and groups refer to the rows, by position.

        Returns
        -------
        Norm

        References
        ----------
        Tibshirani and Taylor (2011). The solution path of the generalized lasso. Annals of
        Statistics 39(3).

        Examples
        --------
        >>> import numpy as np, robustreg as rr
        >>> rr.L1().of(np.diff(np.eye(4), axis=0))([1, 1, 3, 2])
        3.0
        """
        return _algebra().Composed(self, matrix)

    def to_cvxpy(self, x: cp.Expression) -> Form:
        """R(x) for a CVXPY model that minimizes it or bounds it above.

        Parameters
        ----------
        x : cvxpy.Expression of shape (n_features,)

        Returns
        -------
        expression : cvxpy.Expression
        constraints : list of cvxpy.Constraint
            R(x) is the least value of the expression under these.
        """
        if type(self)._form is Norm._form:
            raise SpecificationError(f"{type(self).__name__} has no to_cvxpy method. Write one.")
        if not isinstance(x, cp.Expression) or x.ndim != 1:
            raise SpecificationError(f"to_cvxpy: x is {brief(x)}. Give a CVXPY vector.")
        return self._bind(Axis(x.size, None, "x", "component"))._form(x)

    def __add__(self, other: Norm) -> Norm:
        return _algebra().Sum(self, other) if isinstance(other, Norm) else NotImplemented

    def __mul__(self, factor: float) -> Norm:
        if isinstance(factor, Declaration | cp.Expression):
            return NotImplemented
        return _algebra().Scaled(factor, self)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Norm:
        return self * (1 / number(divisor, f"The divisor of {self!r}", above=0))

    # Binding.

    def _bind(self, axis: Axis) -> Norm:
        """The same norm with names turned into positions, once it is known to fit `axis`."""
        self._once(check_axioms, axis.size)
        return self

    def _bound(self, axis: Axis) -> Norm:
        """`_bind`, with the methods that a user has overridden put to use."""
        bound = self._bind(axis)
        if not self._has_own_methods:
            return bound
        if isinstance(self, type(bound)) and bound is not self:  # Keep the user's class.
            state, bound = self.__getstate__() | bound.__getstate__(), object.__new__(type(self))
            bound.__setstate__(state)
        return _algebra().UsersProx(bound)

    @property
    def _has_own_methods(self) -> bool:
        return any(map(self._overrides, ("prox", "prox_jacobian", "restrict")))

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Norm, method)

    def _applied_to(self, vector: Any, name: str) -> tuple[Norm, Array]:
        label = f"{type(self).__name__}: {name}"
        mapping = as_mapping(vector, label)
        values = numbers(vector if mapping is None else list(mapping.values()), label)
        names = None if mapping is None else list(mapping)
        return self._bind(Axis(len(values), names, name, "component")), values

    def _form(self, x: cp.Expression) -> Form:
        return conic.users_form(self.to_cvxpy, f"{type(self).__name__}.to_cvxpy", x)

    def _formula(self, x: Formula) -> Formula:
        return formula("<R>(<x>)", R=symbol("R", self), x=x)

    def _statement(self) -> Formula:
        return self._formula(VECTOR)

    # Rewriting any norm, bound or not.

    def _split(self) -> tuple[float, Norm]:
        """A number c and a norm S, as plain as can be, with R = c·S."""
        return 1.0, self

    def _times(self, factor: float) -> Norm:
        """factor·R, with the factor folded into the norm's own weights if it has any."""
        return self if factor == 1 else factor * self if factor else self._vanished()

    def _vanished(self) -> Norm:
        """0·R. It is zero, except that an infinite weight goes on forcing its zero."""
        return _algebra().add_up([])

    # Rewriting a bound norm.

    def _on(self, positions: Any, size: int) -> Norm:
        """The norm of the entries at `positions` of a vector of length `size`."""
        return _algebra().On(self, positions)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        """The norm of the `chosen` features (in increasing order) when the others are zero."""
        return _algebra().Padded(self, chosen, size)

    def _rescale(self, units: Array) -> Norm:
        """The norm z ↦ R(z / units), for units that `_units` returned."""
        return self._times(1 / units[0])

    def _lift(self, size: int) -> tuple[Array, Norm] | None:
        """Features f and a norm S such that R(x) is the least S(z) with z summing to x over f."""
        return None

    def _composition(self, size: int) -> tuple[Norm, LinearMap] | None:
        """S and D with R(x) = S(Dx), if the norm was composed with a matrix."""
        return None

    def _euclidean_gain(self, size: int) -> float:
        """An upper bound on R(v) over ‖v‖₂ ≤ 1."""
        return self.dual()._euclidean_radius(size)


class KnownNorm(Norm):
    """A norm of the library's own, which need not be probed to see that it is one."""

    def _bind(self, axis: Axis) -> Norm:
        return self


class AbsoluteNorm(KnownNorm):
    """A norm of the library's own that depends on |x| alone."""

    @property
    def is_absolute(self) -> bool:
        """Whether R(x) depends on |x| alone, which it does."""
        return True

    def _free(self, size: int) -> Array:
        return np.zeros(size, bool)


def _algebra() -> Any:
    """The combinators are norms themselves, so they cannot be imported before `Norm` exists."""
    from robustreg.norms import _algebra

    return _algebra
