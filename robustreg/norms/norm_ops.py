"""What other packages may ask of a norm, by capability.

These are functions, so that a `Norm` shows its users only what is promised to them. Apart from
the first group, they take norms that `bind` has returned, and vectors of doubles of that length.
"""

import cvxpy as cp
import numpy as np

from robustreg._conic.body import Body
from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._data.design import Design
from robustreg._render.formula import Formula
from robustreg._support.types import TINY, Array, Form, Matrix
from robustreg.errors import SpecificationError
from robustreg.norms._algebra import Sum
from robustreg.norms._algebra import add_up as add_up
from robustreg.norms._algebra import weighted as weighted
from robustreg.norms._fusing import fused as fused
from robustreg.norms._group import GroupL2
from robustreg.norms._groups import Membership
from robustreg.norms._jacobian import Factor as Factor
from robustreg.norms._linear import FLAT, Visible
from robustreg.norms._lp import conjugate as conjugate
from robustreg.norms._norm import AbsoluteNorm as AbsoluteNorm
from robustreg.norms._norm import Norm
from robustreg.norms._substitution import Substitution as Substitution

# Declarations.


def bind(norm: Norm, axis: Axis) -> Norm:
    """The same norm with names turned into positions, once it is known to fit `axis`."""
    return norm._bound(axis)


def bind_to_rows(norm: Norm, layout: Layout, label: str) -> Norm:
    """Bind a norm of residuals. It must be finite, and zero only at zero."""
    if norm._split()[1]._exponent is not None:
        return norm
    if layout.is_weighted:
        raise SpecificationError(
            f"{label} is {norm!r}, which cannot be used with sample_weight. "
            "Use an ℓp norm, or repeat the rows."
        )
    bound, size = norm._bound(layout.rows), layout.rows.size
    is_zero = bound._free(size).any() or bound._flat(size).dimension
    if is_zero or bound._pinned(size).any() or bound._barred(size).size:
        raise SpecificationError(
            f"{label} is {norm!r}, which is zero or infinite for some nonzero residuals. "
            "Give a proper norm. To leave rows out, use sample_weight."
        )
    return bound


def exponent(norm: Norm) -> float | None:
    """p, if this is the plain ℓp norm."""
    return norm._exponent


def split(norm: Norm) -> tuple[float, Norm]:
    """A number c and a norm S, as plain as can be, with R = c·S."""
    return norm._split()


def times(norm: Norm, factor: float) -> Norm:
    return norm._times(factor)


def formula(norm: Norm, x: Formula) -> Formula:
    return norm._formula(x)


def has_extreme_length(norm: Norm, p: float) -> bool:
    """Whether `extreme_length` will be known once the norm is bound, whatever the size."""
    return norm._has_extreme_length(p, of_atoms=False)


# Values and duality.


def value(norm: Norm, x: Array) -> float:
    return norm._value(x)


def subgradient(norm: Norm, x: Array) -> Array:
    return norm._subgradient(x)


def dual_value(norm: Norm, g: Array) -> float:
    return norm._dual_value(g)


def dual_of_errors(norm: Norm, sizes: Array) -> float:
    """About the largest dual value that errors of these sizes can have.

    Unless the norm is absolute their signs matter, and equal errors may lie in a flat direction.
    """
    if norm.is_absolute:
        return norm._dual_value(sizes)
    factors = np.random.default_rng(0).uniform(-2, 2, len(sizes))
    return max(norm._dual_value(sizes), norm._dual_value(factors * sizes))


def atom(norm: Norm, g: Array) -> Array:
    return norm._atom(g)


def extreme_length(norm: Norm, size: int, p: float) -> float | None:
    """κ, if every extreme point of the dual ball is known to have the ℓp norm κ."""
    return norm._extreme_subgradient_length(size, p)


def extreme_subgradient(norm: Norm, x: Array) -> Array:
    """A subgradient that is an extreme point of the dual ball, if `extreme_length` is known.

    Only zeros in x lead to other subgradients, so they are moved by far less than rounding.
    """
    scaled = x / (np.abs(x).max() or 1.0)
    return norm._subgradient(np.copysign(np.maximum(np.abs(scaled), TINY**0.25), scaled))


def form(norm: Norm, x: cp.Expression) -> Form:
    return norm._form(x)


def ball(norm: Norm, size: int) -> Body:
    return norm._ball(size)


def euclidean_radius(norm: Norm, size: int) -> float:
    return norm._euclidean_radius(size)


def euclidean_gain(norm: Norm, size: int) -> float:
    return norm._euclidean_gain(size)


def euclidean_factor(norm: Norm, size: int) -> Matrix | None:
    """F with R(x) = ‖Fx‖₂, if the norm is a multiple of `L2().of(D)` or of a `Mahalanobis`."""
    if (found := norm._composition(size)) is None:
        return None
    factor, plain = found[0]._split()
    return factor * found[1].matrix if plain._exponent == 2 else None


def members(norm: GroupL2) -> Membership:
    return norm._members


# Where the norm is zero, and where it is infinite.


def free(norm: Norm, size: int) -> Array:
    return norm._free(size)


def flat(norm: Norm, size: int) -> Array:
    """An orthonormal basis of the other directions along which the norm is zero.

    It can be nearly size × size. Where there may be many features, use the functions below.
    """
    return norm._flat(size).basis


def flat_support(norm: Norm, size: int) -> Array:
    """A mask of the features that some flat direction moves."""
    return norm._flat(size).support


def off_flat(norm: Norm, g: Array) -> Array:
    """The part of `g` that is orthogonal to the flat directions."""
    return norm._flat(len(g)).removed_from(g)


def flat_among(norm: Norm, directions: Array) -> Array:
    """The combinations of the columns along which the norm is zero, if it has flat directions."""
    flat, is_held = norm._flat(len(directions)), ~norm._free(len(directions))
    if not (flat.dimension and directions.size):
        return directions[:, :0]
    basis = np.linalg.qr(directions).Q
    rest = np.array([flat.removed_from(is_held * column) for column in basis.T])
    combinations, lengths, _ = np.linalg.svd(rest, full_matrices=False)
    return basis @ combinations[:, lengths < FLAT]


def exactly_flat(norm: Norm, x: Array) -> Array:
    """An x at which the norm is zero up to rounding, moved so that its differences are exact."""
    return norm._flat(len(x)).exactly(x)


def visible_flat(norm: Norm, design: Design) -> Visible:
    """As few flat directions as span all their effect on the predictions, with their images."""
    return norm._flat(design.shape[1]).visible(design)


def unseen_flat(norm: Norm, design: Design) -> Array:
    """The remaining flat directions, which X maps to zero. There can be nearly one a feature."""
    return norm._flat(design.shape[1]).unseen(design)


def pinned(norm: Norm, size: int) -> Array:
    return norm._pinned(size)


def barred(norm: Norm, size: int) -> Array:
    return norm._barred(size)


# What the native solver needs.


def has_jacobian(norm: Norm) -> bool:
    return norm._has_jacobian


def can_restrict(norm: Norm) -> bool:
    """Whether `restrict` takes any features. Otherwise it may only leave out free ones."""
    return norm._can_restrict


def prox(norm: Norm, v: Array, step: float) -> Array:
    return norm._prox(v, step)


def prox_factor(norm: Norm, v: Array, step: float) -> tuple[Array, Factor]:
    return norm._prox_factor(v, step)


def restrict(norm: Norm, chosen: Array, size: int) -> Norm:
    return norm._restrict(chosen, size)


def units(norm: Norm, spread: Array) -> Array:
    return norm._units(spread)


def rescale(norm: Norm, units: Array) -> Norm:
    return norm._rescale(units)


def l1_weights(norm: Norm, size: int) -> Array | None:
    return norm._l1_weights(size)


def lift(norm: Norm, size: int) -> tuple[Array, Norm] | None:
    return norm._lift(size)


def substitution(norm: Norm, size: int) -> Substitution | None:
    """A change of variables under which a composed norm has a prox with a Jacobian, if any."""
    return Substitution.of(norm, size)


def absolute_part(norm: Norm, x: Array, g: Array, step: float) -> tuple[Norm, Array]:
    """For R(x) + ‖Fx‖₂: R, and the part of the gradient g at x that is left for R to cover.

    The rest is Fᵀw, for the multiplier w of a proximal gradient step of this length. Features can
    then be screened with R alone. Any other norm is returned as it is, with g.
    """
    return norm._absolute_part(x, g, step) if isinstance(norm, Sum) else (norm, g)
