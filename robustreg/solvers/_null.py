"""The null model: the best fit that leaves every penalized coefficient at zero."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._data.design import design_of
from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model, Point, Region
from robustreg.errors import SpecificationError
from robustreg.norms import L1, norm_ops
from robustreg.sets.effects import Effect
from robustreg.solvers._certificate import Result
from robustreg.solvers._dual_projection import flat_directions
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver


def response_noise(model: Model) -> list[Effect]:
    """The balls that remain when the coefficients are zero."""
    zero = np.zeros(model.n_features)
    return [effect for effect in model.rule.effects if np.any(effect.size(zero))]


def null_fit(model: Model, settings: Settings) -> Result:
    """The best point along the directions that the set and the penalty leave free."""
    noise, region = response_noise(model), model.region
    flat, free = flat_directions(model)[0], np.flatnonzero(model.free)
    is_plain = not flat.size and region.constraints is None
    is_centered = not model.fit_intercept or model.loss.knows_best_constant
    if is_plain and not free.size and not noise and is_centered:
        return _origin(model)
    # With nothing free, a direction of zero leaves the solver a problem in the intercept alone.
    padding = np.zeros((model.n_features, int(not free.size and not flat.size)))
    selection = sp.eye_array(model.n_features, format="csc")[:, free]
    basis = sp.hstack([selection, sp.csc_array(flat), sp.csc_array(padding)], format="csc")
    if is_plain and free.size:
        design = model.design.columns(free)
        allowed = Region(region.lower[free], region.upper[free], None)
    else:
        images = np.column_stack([model.design.dot(column) for column in basis.T.toarray()])
        design, allowed = design_of(images, model.layout.weights, False), _along(region, basis)
    rule = model.loss.rule(noise)
    small = replace(model, design=design, rule=rule, penalty=L1(0), region=allowed)
    found = Solver(small, settings).solve()
    coef = norm_ops.exactly_flat(model.structure, basis @ found.point.coef).clip(
        region.lower, region.upper
    )
    return replace(found, point=Point(coef + 0.0, found.point.level))


def refuse_without_null(model: Model) -> None:
    """Say why the penalized coefficients can never vanish, if the reason is plain to see."""
    region, features = model.region, model.layout.features
    if model.free.all():
        raise SpecificationError(
            "There is no critical scale, because no coefficient is penalized. Give an "
            "uncertainty set or a penalty that is not zero, or give the path its scales."
        )
    may_move = model.free | norm_ops.flat_support(model.structure, model.n_features)
    if (kept := np.flatnonzero(~may_move & ((region.lower > 0) | (region.upper < 0)))).size:
        at = kept[0]
        raise SpecificationError(
            f"There is no critical scale, because bounds keep column {features.name(at)!r} within "
            f"[{region.lower[at]:g}, {region.upper[at]:g}], away from zero. Loosen the bounds, or "
            "give the path its scales."
        )


def _origin(model: Model) -> Result:
    y, u = model.y, np.zeros(len(model.y))
    if y.any():
        u = model.loss.subgradient(y)
    if model.fit_intercept and model.loss.slopes is not None:
        # The rows at the kink share whatever makes the intercept's derivative vanish.
        shares = np.where(y == 0, model.layout.counts, 0)
        u = u - u.sum() * shares / shares.sum()
    return Result(Point(np.zeros(model.n_features)), model.null_loss, "", model.null_loss, u)


def _along(region: Region, basis: Matrix) -> Region:
    """The region, for the coordinates z of the coefficients basis·z."""
    endless: Array = np.full(basis.shape[1], np.inf)
    if region.constraints is None and not (basis.nnz and region.is_bounded.any()):
        return Region(-endless, endless, None)

    def constraints(z: cp.Expression) -> list[cp.Constraint]:
        return region.form(basis @ z)

    return Region(-endless, endless, constraints)
