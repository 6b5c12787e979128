"""The base of all norms: the public methods, and a conic default for everything they need."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from robustreg._base.declaration import Declaration
from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._data.axis import Axis
from robustreg._render.formula import VECTOR, Formula, formula, symbol
from robustreg._support.arguments import as_mapping, number, numbers
from robustreg._support.text import brief
from robustreg._support.types import EPSILON, Array, Form
from robustreg.errors import SpecificationError
from robustreg.norms import _conic_defaults as defaults
from robustreg.norms._jacobian import Factor

T = TypeVar("T")


class Norm(Declaration):
    """A norm R on coefficients or residuals.

    A norm may leave some directions free (R is zero along them) or rule some out (R is infinite).
    Norms can be added, multiplied by a number, dualized, and applied to some of the features.

    To define a new one, subclass this and write `to_cvxpy`. Set `is_absolute = True` if it depends
    on |x| alone. Everything else is then computed by small conic solves.

    Examples
    --------
    >>> import cvxpy as cp, robustreg as rr
    >>> class Fused(rr.Norm):
    ...     def to_cvxpy(self, x):
    ...         return cp.norm1(x) + cp.norm1(cp.diff(x)), []
    >>> Fused()([1, 1, -1])
    5.0
    """

    def __call__(self, x: ArrayLike) -> float:
        """The value R(x). A pandas Series or a dict supplies the features' names too."""
        norm, x = self._applied_to(x, "x")
        return float(norm._value(x))

    @property
    def is_absolute(self) -> bool:
        """Whether R(x) depends on |x| alone."""
        return False

    def dual(self) -> "Norm":
        """The dual norm, R*(g) = max gᵀa over R(a) ≤ 1."""
        return _algebra().Dual(self)

    def atom(self, g: ArrayLike) -> Array:
        """A maximizer of gᵀa over R(a) ≤ 1."""
        norm, g = self._applied_to(g, "g")
        if not norm._is_bounded_along(g):
            raise SpecificationError(
                f"{self!r}: g is {brief(g)}, which points along a direction that the norm leaves "
                "free, so gᵀa has no maximum. Make g zero there."
            )
        return norm._atom(g) + 0.0

    def prox(self, v: ArrayLike, step: float = 1.0) -> Array:
        """The x that minimizes step·R(x) + ‖x − v‖₂²/2."""
        norm, v = self._applied_to(v, "v")
        step = number(step, "prox: step", at_least=0)
        return (norm._prox(v, step) if step and v.any() else v) + 0.0

    def on(self, features: Iterable[Hashable]) -> "Norm":
        """R of the given features (names or positions), in that order. The others are free."""
        return _algebra().On(self, features)

    def of(self, matrix: Any) -> "Norm":
        """R(matrix @ x). What the matrix maps to zero is free."""
        return _algebra().Composed(self, matrix)

    def to_cvxpy(self, x: cp.Expression) -> Form:
        """R(x) as `(expression, constraints)`, for a model that minimizes it or bounds it above."""
        if type(self)._form is Norm._form:
            raise SpecificationError(f"{type(self).__name__} has no to_cvxpy method. Write one.")
        if not isinstance(x, cp.Expression) or x.ndim != 1:
            raise SpecificationError(f"to_cvxpy: x is {brief(x)}. Give a CVXPY vector.")
        return self._bind(Axis(x.size, None, "x", "component"))._form(x)

    def __add__(self, other: "Norm") -> "Norm":
        return _algebra().Sum(self, other) if isinstance(other, Norm) else NotImplemented

    def __mul__(self, factor: float) -> "Norm":
        if isinstance(factor, Declaration | cp.Expression):
            return NotImplemented
        return _algebra().Scaled(factor, self)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Norm":
        return self * (1 / number(divisor, f"The divisor of {self!r}", above=0))

    # What follows is private. Apart from `_bind`, `_formula` and the scalar factors, it is for
    # norms that `_bind` has returned, and for vectors of doubles of the length it was told.

    @property
    def _exponent(self) -> float | None:
        """p, if this is the plain ℓp norm."""
        return None

    def _bind(self, axis: Axis) -> "Norm":
        """The same norm with names turned into positions, once it is known to fit `axis`."""
        self._once(defaults.check_axioms, axis.size)
        return self

    def _form(self, x: cp.Expression) -> Form:
        return conic.users_form(self.to_cvxpy, f"{type(self).__name__}.to_cvxpy", x)

    def _value(self, x: Array) -> float:
        return defaults.value(self, x)

    def _subgradient(self, x: Array) -> Array:
        """A g with gᵀx = R(x) and R*(g) ≤ 1."""
        return self._ball(len(x)).gauge(x)[1]

    def _dual_value(self, g: Array) -> float:
        """R*(g), for a g that is orthogonal to the free directions."""
        return float(g @ self._atom(g))

    def _atom(self, g: Array) -> Array:
        return defaults.atom(self, g)

    def _prox(self, v: Array, step: float) -> Array:
        return self._prox_factor(v, step)[0] if self._has_jacobian else defaults.prox(self, v, step)

    def _free(self, size: int) -> Array:
        """A mask of the features that the norm does not depend on."""
        return self._once(defaults.null_space, size)[0]

    def _flat(self, size: int) -> Array:
        """Further directions along which the norm is zero, one in each column."""
        return np.zeros((size, 0)) if self.is_absolute else self._once(defaults.null_space, size)[1]

    def _pinned(self, size: int) -> Array:
        """A mask of the features that must be zero for the norm to be finite."""
        return np.zeros(size, bool)

    def _barred(self, size: int) -> Array:
        """Further directions, one in each column, to which x must be orthogonal to be finite."""
        return np.zeros((size, 0))

    def _euclidean_radius(self, size: int) -> float:
        """An upper bound on ‖v‖₂ over the unit ball."""
        widths = [self._dual_value(np.eye(1, size, at)[0]) for at in range(size)]
        return float(np.linalg.norm(widths))

    def _euclidean_gain(self, size: int) -> float:
        """An upper bound on R(v) over ‖v‖₂ ≤ 1."""
        return self.dual()._euclidean_radius(size)

    def _extreme_subgradient_length(self, size: int, p: float) -> float | None:
        """The ℓp norm of the dual ball's extreme points, if they are known to share one."""
        if (weights := self._l1_weights(size)) is not None:
            return float(np.linalg.norm(weights, p))
        own = self._exponent
        return 1.0 if own is not None and np.isclose(1 / own + 1 / p, 1, 4 * EPSILON, 0) else None

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        """The ℓp norm of the unit ball's extreme points, if they are known to share one."""
        return None

    def _with_terms(self, groups: Any) -> "Norm":
        """The norm with `groups` in place of the string in each `GroupL2("terms")`."""
        return self

    def _split(self) -> tuple[float, "Norm"]:
        """A number c and a norm S, as plain as can be, with R = c·S."""
        return 1.0, self

    def _times(self, factor: float) -> "Norm":
        """factor·R, with the factor folded into the norm's own weights if it has any."""
        return self if factor == 1 else factor * self if factor else _algebra().add_up([])

    def _formula(self, x: Formula) -> Formula:
        return formula("<R>(<x>)", R=symbol("R", self), x=x)

    def _statement(self) -> Formula:
        return self._formula(VECTOR)

    # The native solver takes any absolute norm that overrides the next three members.

    @property
    def _has_jacobian(self) -> bool:
        return False

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        """The prox at `v`, and a factor B of its Jacobian BBᵀ there."""
        raise NotImplementedError

    def _restrict(self, chosen: Array, size: int) -> "Norm":
        """The norm of the `chosen` features (in increasing order) when the others are zero."""
        raise NotImplementedError

    @property
    def _can_restrict(self) -> bool:
        return self.is_absolute

    # And it is faster or more accurate with these.

    def _units(self, spread: Array) -> Array:
        """The column scales nearest to `spread` that `_rescale` can absorb."""
        return np.full(len(spread), np.exp(np.log(spread).mean()))

    def _rescale(self, units: Array) -> "Norm":
        """The norm z ↦ R(z / units), for units that `_units` returned."""
        return self._times(1 / units[0])

    def _l1_weights(self, size: int) -> Array | None:
        """The weights, if this is a weighted ℓ1 norm."""
        return None

    def _lift(self, size: int) -> "tuple[Array, Norm] | None":
        """Features f and a norm S such that R(x) is the least S(z) with z summing to x over f."""
        return None

    def _applied_to(self, vector: Any, name: str) -> tuple["Norm", Array]:
        label = f"{type(self).__name__}: {name}"
        mapping = as_mapping(vector, label)
        values = numbers(vector if mapping is None else list(mapping.values()), label)
        names = None if mapping is None else list(mapping)
        return self._bind(Axis(len(values), names, name, "component")), values

    def _is_bounded_along(self, g: Array) -> bool:
        along_flat = np.abs(g @ self._flat(len(g))).max(initial=0)
        return not g[self._free(len(g))].any() and along_flat <= defaults.FLAT * np.linalg.norm(g)

    def _ball(self, size: int) -> Body:
        return self._once(defaults.unit_ball, size)

    def _once(self, compute: Callable[[Any, int], T], size: int) -> T:
        """`compute(self, size)`, remembered."""
        if (compute, size) not in self._remembered:
            self._remembered[compute, size] = compute(self, size)
        return self._remembered[compute, size]

    @cached_property
    def _remembered(self) -> dict[Any, Any]:
        return {}


class KnownNorm(Norm):
    """A norm of the library's own, which need not be probed to see that it is one."""

    def _bind(self, axis: Axis) -> Norm:
        return self


class AbsoluteNorm(KnownNorm):
    """A norm of the library's own that depends on |x| alone."""

    @property
    def is_absolute(self) -> bool:
        return True

    def _free(self, size: int) -> Array:
        return np.zeros(size, bool)


def _algebra() -> Any:
    """The combinators are norms themselves, so they cannot be imported before `Norm` exists."""
    from robustreg.norms import _algebra

    return _algebra
