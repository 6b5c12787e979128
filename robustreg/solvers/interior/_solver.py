"""Choosing the features to solve on, and iterating until the certificate is satisfied."""

from collections.abc import Iterator

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.arguments import whole_number
from robustreg._support.text import listing
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.losses.rules import Rule
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result, certify, gap_scale
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers._rounding import has_near_zeros, rounded
from robustreg.solvers._settings import Settings
from robustreg.solvers.interior._limits import UnsuitedError
from robustreg.solvers.interior._orthant import OrthantNewton
from robustreg.solvers.interior._posed import Posed
from robustreg.solvers.interior._rows import RowLines, lines_of
from robustreg.solvers.interior._terms import Widths

_MOST_STEPS = 500
"""The default `max_iter`, for each set of features. Most problems take 10 to 25, but many rows of
classes that barely overlap take 200."""

_MOST_CHECKS = 4
"""Past the wanted accuracy, each step gains two digits or meets rounding."""

_MOST_UNKNOWNS = 8_000
"""The Newton system is dense, and at this order takes 512 MB."""

_MOST_ROTATED = 50_000_000
"""The most entries of a dense basis of the rows' span."""

_RESOLVED = 1e-5
"""The least ratio of eigenvalues at which a Gram matrix gives an orthonormal basis."""

_DENSE_SPEED, _INSTANT = 100, 3e8
"""A general solver's sparse factorization takes about entries × shorter side operations. The cube
of a dense one's order may be this many times that, or any number that takes a few milliseconds."""

_FIRST_FEATURES = 100

_GROWTH, _MOSTLY = 2, 0.25
"""A round may add the first number of features for each that it had. Every round starts afresh, so
a set that doubles to more than the second share of the features takes them all."""

_NEARLY = 0.7
"""A feature whose correlation is this share of its price is likely to be needed next."""

_PRICED_AT = 1e-2
"""The gap at which the features that were left out are first looked at."""


def missing(model: Model, settings: Settings) -> str | None:
    """What keeps the method from taking the model, as far as is known before it is posed."""
    if foreign := [name for name, _ in settings.options if name != "max_iter"]:
        return f"the option {listing(foreign)}: its only option is max_iter"
    if (widened := _rule(model).widened()) is None:
        return "this set under this loss: the counterpart has neither boxes nor a penalty alone"
    if lines_of(_rule(model).loss, bool(widened.boxes)) is None:
        return f"the loss {model.loss!r}: it has no linear pieces and no Hessian"
    return None


def solve(model: Model, settings: Settings, start: Point | None, aim: float = 1.0) -> Result:
    """Solve a model that has nothing `missing`, from `start` if there is one.

    An interior point aims at the share `aim` of `tol`, for as many steps as it may check.
    Raises `UnsuitedError` if a general conic solver is needed, or would be faster.
    """
    rule = _rule(model)
    widened = rule.widened()
    assert widened is not None
    lines = lines_of(rule.loss, bool(widened.boxes))
    terms = Widths.of(model, widened, rule is not model.rule)
    assert lines is not None
    if not 0 < model.objective(Point(np.zeros(model.n_features)), model.y) < np.inf:
        raise UnsuitedError("a response that is fitted already")
    if not OrthantNewton.takes(model, terms):
        return _by_interior_points(model, settings, lines, terms, start, aim)
    found = OrthantNewton(model, terms, settings).solve(start, _steps(settings))
    if found.is_within(model, settings.tol) or settings.options or settings.seconds_left <= 0:
        return found
    settings.report("Newton's method did not close the gap. Going on with an interior point.")
    return found.merged(_by_interior_points(model, settings, lines, terms, found.point, aim))


def _rule(model: Model) -> Rule:
    """The model's rule, or the one that it is the square of if only that has boxes and a norm."""
    rule = model.rule
    return rule.root if rule.root is not None and rule.widened() is None else rule


def _steps(settings: Settings) -> int:
    return whole_number(dict(settings.options).get("max_iter", _MOST_STEPS), "max_iter")


def _by_interior_points(
    model: Model,
    settings: Settings,
    lines: RowLines,
    terms: Widths,
    start: Point | None,
    aim: float,
) -> Result:
    """`start` only suggests the features to try first."""
    usable = ~norm_ops.pinned(model.structure, model.n_features)
    rotation = _row_space(model, terms)
    is_chosen = usable if rotation is not None else usable & _first_features(model, terms, start)
    if not is_chosen.any():
        raise UnsuitedError("a problem in which every coefficient is held at zero")
    while True:
        posed = Posed(model, lines, terms, np.flatnonzero(is_chosen), rotation)
        _check_size(model, settings, posed.program.order)
        best, checks, is_whole = None, 0, bool((is_chosen == usable).all())
        for point, guess, is_final in _iterates(model, posed, settings, is_whole):
            can_go_on = not is_whole and settings.seconds_left > 0
            if can_go_on and (entering := _entering(model, point, guess, usable & ~is_chosen)).size:
                is_chosen = _grown(is_chosen, entering, usable)
                break
            if not is_final:
                continue
            point = rounded(model, point, posed.resolution, settings.tol, guess.rows)
            found = certify(model, point, guess, "native", settings.tol, settings.deadline)
            is_enough, checks = found.is_within(model, settings.tol), checks + 1
            best = found if best is None or is_enough else best.merged(found)
            settings.report(
                f"interior point: objective {best.objective:.10g}, gap {best.gap(model)}"
            )
            is_rough = checks == 1 and has_near_zeros(model, point, posed.resolution)
            is_done = best.is_within(model, aim * settings.tol) and not is_rough
            if is_done or checks == _MOST_CHECKS:
                return best
        else:
            assert best is not None
            return best


def _grown(is_chosen: Array, entering: Array, usable: Array) -> Array:
    count, grown = int(is_chosen.sum()), is_chosen.copy()
    grown[entering[: _GROWTH * count]] = True
    return usable if len(entering) > count and grown.sum() > _MOSTLY * usable.sum() else grown


def _iterates(
    model: Model, posed: Posed, settings: Settings, is_whole: bool
) -> Iterator[tuple[Point, Multipliers, bool]]:
    """The iterates that are worth a look, and whether each is worth certifying. The last is."""
    follower, wanted = posed.follower(), 0.3 * settings.tol
    for _ in range(_steps(settings)):
        if settings.seconds_left <= 0:
            break
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                follower.advance(settings.deadline)
        except (ArithmeticError, np.linalg.LinAlgError, TimeoutError):
            break
        scale = gap_scale(model, posed.unit * abs(follower.objective)) or np.inf
        error = max(posed.unit * follower.gap / scale, follower.infeasibility)
        if error <= wanted or (error <= _PRICED_AT and not is_whole):
            yield posed.point(follower), posed.multipliers(follower), error <= wanted
    yield posed.point(follower), posed.multipliers(follower), True


def _check_size(model: Model, settings: Settings, order: int) -> None:
    design = model.design
    allowed = max(_DENSE_SPEED * design.n_entries * min(design.shape), _INSTANT)
    if order > _MOST_UNKNOWNS or (settings.solver == "auto" and order**3 > allowed):
        raise UnsuitedError(f"a dense Newton system of order {order:,}")


def _row_space(model: Model, terms: Widths) -> Array | None:
    """For wide data under ℓ2 norms alone, a basis of the rows' span, where the optimum lies."""
    (n_rows, size), region = model.design.shape, model.region
    if region.constraints is not None or region.is_bounded.any() or not terms.is_euclidean:
        return None
    if size <= n_rows or n_rows * size > _MOST_ROTATED:
        return None
    if "row space" not in (remembered := model.design.remembered):
        remembered["row space"] = _basis_of_rows(model.design.toarray(), model.fit_intercept)
    return remembered["row space"]


def _basis_of_rows(X: Array, is_centered: bool) -> Array:
    """From the rows' Gram matrix if that resolves them, which takes a third of an SVD's time."""
    squares, left = (part[..., int(is_centered) :] for part in np.linalg.eigh(X @ X.T))
    if squares.size and squares[0] > _RESOLVED * squares[-1]:
        return X.T @ (left / np.sqrt(squares))
    basis, lengths, _ = np.linalg.svd(X.T, full_matrices=False)
    return basis[:, lengths >= ROUNDING * lengths[0]]


def _first_features(model: Model, terms: Widths, start: Point | None) -> Array:
    """A mask of the first working set. It has every feature unless the norms make zeros."""
    region, structure, size = model.region, model.structure, model.n_features
    can_price = norm_ops.has_jacobian(structure) and norm_ops.can_restrict(structure)
    is_few = size <= 2 * _FIRST_FEATURES
    if is_few or terms.is_euclidean or region.constraints is not None or not can_price:
        return np.ones(size, bool)
    is_chosen = model.free | (region.lower > 0) | (region.upper < 0)
    start = Point(np.zeros(size)) if start is None else start
    slopes = model.loss.subgradient(model.residuals(start))
    scores = np.abs(model.design.transposed_dot(slopes)) / model.design.units
    is_chosen |= start.coef != 0
    is_chosen[np.argsort(np.where(is_chosen, 0, -scores))[:_FIRST_FEATURES]] = True
    return is_chosen


def _entering(model: Model, point: Point, guess: Multipliers, is_out: Array) -> Array:
    """If a feature left out breaks the dual constraint, all that nearly do, the worst first."""
    minorant = model.rule.minorant(guess.u, guess.widths, model.residuals(point), point.coef)
    norm = norm_ops.add_up([minorant.norm, model.penalty], model.n_features)
    g = minorant.scale * model.design.transposed_dot(guess.u)
    is_held = np.where(g > 0, model.region.upper, model.region.lower) == 0
    g = np.where(is_held, 0, g)
    if not (excess := np.abs(norm_ops.prox(norm, g, 1.0)))[is_out].any():
        return np.zeros(0, int)
    surplus = np.maximum(excess, np.abs(norm_ops.prox(norm, g, _NEARLY))) / model.design.units
    entering = np.flatnonzero(is_out & (surplus > 0))
    return entering[np.argsort(-surplus[entering])]
