"""The outer loop: solve on the features in use and the likeliest others, and check the rest."""

from dataclasses import replace
from functools import reduce

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.solvers._certificate import Result, certify, gap_scale, intercept_cost
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers._rounding import rounded
from robustreg.solvers._settings import Settings
from robustreg.solvers.native._losses import Pinball
from robustreg.solvers.native._method import Budget, Iterate
from robustreg.solvers.native._outer.selection import Correlations
from robustreg.solvers.native._outer.standard import Standard
from robustreg.solvers.native._table import Relay

_STAGES, _PINBALL_STAGES = (5e-2,), (5e-2, 1e-3)
"""A round looks for violators at these errors, since accuracy on the wrong features is wasted."""

_FALSE_ALARMS = 0.05
"""Unless the norm is absolute, a rough solution shows about this many violators for each entry in
the working set that an accurate one would not."""

_CAN_WAIT = 0.02
"""Up to this many violators for each entry wait for the next stage, which will show more."""

_SMALL_DESIGN = 200_000
"""Up to this many entries, a product with the design is a small part of a Newton step."""

_FINEST = 1e-15

_TIGHTENING = 30
"""If the certificate leaves the gap open, the method is asked for less error: by twice the factor
that is missing, and at most by this one. To ask for more wastes steps on rounding errors."""

_ROUNDS_WITH_DROPPING = 20
"""After this many rounds the working set only grows, so that the loop must end."""

_NEGLIGIBLE = 1e-7
"""With ties, a coefficient that is zero at the optimum can be left this small."""

_NO_BETTER = 1e-5
"""An improvement of this share of `tol` on the starting point is rounding."""


class WorkingSet:
    """One solve. `_x` has the free unknowns and then every entry; `_g` has Aᵀ·`_u` for those."""

    def __init__(self, model: Model, settings: Settings, budget: Budget) -> None:
        self._model, self._settings, self._budget = model, settings, budget
        self._form = Standard(model)
        self._stages = _PINBALL_STAGES if isinstance(self._form.loss, Pinball) else _STAGES

    def solve(self, start: Point | None, dual: Array | None) -> Result:
        form, chosen = self._form, np.zeros(0, int)
        self._x, self._u = self._start(start, dual)
        self._correlate()
        origin = form.point(self._x)
        could_be_optimal = form.n_free <= self._model.fit_intercept or not self._model.null_loss
        if self._budget.is_spent:  # Setting up took all the time, and a method would take more.
            return self._certified()
        if could_be_optimal and not origin.coef.any() and not self._has_violators(chosen):
            found = self._certified()
            if found.is_within(self._model, self._settings.tol):
                return found
        in_use = np.zeros(form.penalty.size, bool)
        passed: list[Array] = []  # Where each round that did not settle it ended.
        while True:
            rounds = len(passed) + 1
            before, in_use = in_use, (self._x[form.n_free :] != 0) | form.required
            # Dropping the unused is safe only while the features in use keep changing.
            may_drop = rounds <= _ROUNDS_WITH_DROPPING and (in_use & ~before).any()
            may_drop &= form.penalty.norm.is_absolute  # Otherwise "nearly in use" is a poor guess.
            # After a nearby solve, or a round that few violators ended, the set is nearly right.
            is_near = not self._has_violators(chosen, is_rough=True) if passed else dual is not None
            chosen = (
                np.arange(form.penalty.size)
                if passed and self._is_better_whole()
                else self._g.working_set(in_use, chosen, may_drop, form.is_thin)
            )
            stages = self._stages[-1:] if is_near else self._stages
            if (best := self._round(chosen, stages, start is None and not passed)) is not None:
                is_solved = best.is_within(self._model, self._settings.tol)
                earlier = [origin] if is_solved else [origin, *map(form.point, passed)]
                return reduce(self._or_earlier, earlier, best)
            passed.append(self._x)

    def _is_better_whole(self) -> bool:
        """Whether further rounds would cost more than they save.

        Each round starts a barrier afresh. On wide data a semismooth Newton step factors only the
        columns in use anyway, so a working set saves just the products with the design.
        """
        form, n_rows = self._form, len(self._form.y)
        is_barrier_newton = isinstance(form.loss, Pinball) and form.penalty.l1_weights is None
        return is_barrier_newton and 2 * n_rows <= form.penalty.size <= _SMALL_DESIGN / n_rows

    def _round(self, chosen: Array, errors: tuple[float, ...], is_cold: bool) -> Result | None:
        """Solve on the `chosen` entries. Give up, with None, once others turn out to be needed."""
        form, tol, best = self._form, self._settings.tol, None
        places = np.concatenate([np.arange(form.n_free), form.n_free + chosen])
        start = Iterate(self._x[places], self._u, is_cold=is_cold)
        method = Relay(form.block(chosen), start, self._budget)
        is_whole = len(chosen) == form.penalty.size
        stages = iter(() if is_whole else errors)
        target = max(next(stages, 0), tol / 10)
        while True:
            fit = method.advance(target)
            self._x, self._u = np.zeros(len(self._x)), fit.u
            self._x[places] = fit.x
            self._settings.report(
                f"native: {len(chosen)} features in the working set, {self._budget.used} Newton "
                f"steps so far, estimated gap {fit.error:.1e}"
            )
            is_final = target <= tol / 10 or method.has_stalled
            is_last = method.has_stalled or fit.error < _FINEST
            # A few more steps mend a near miss for less than a repair of the dual costs.
            leeway = 1 if is_last or best is not None else _TIGHTENING
            if not is_whole:
                # Violators are sought before a certificate that takes a repair or many proxes.
                if is_final and form.penalty.norm.is_absolute:
                    best = self._certified(np.inf, best)
                    if best.is_within(self._model, tol):
                        return best
                self._correlate()
                is_rough = not is_final and target > _STAGES[0] / 10
                if self._has_violators(chosen, is_rough) and not self._budget.is_spent:
                    return None
            if is_final:
                if best is None or not best.is_within(self._model, leeway * tol):
                    best = self._certified(leeway, best)
                if best.is_within(self._model, tol) or self._budget.is_spent or is_last:
                    return best
                target = fit.error / min(_TIGHTENING, 2 * best.gap(self._model) / tol)
            else:
                target = max(next(stages, 0), tol / 10)

    def _start(self, start: Point | None, dual: Array | None) -> tuple[Array, Array]:
        form, model = self._form, self._model
        x = form.unknowns(start or Point(np.zeros(model.n_features)))
        if dual is not None:
            return x, form.standard_dual(dual)
        r = model.residuals(form.point(x)) if x.any() else model.y
        u = form.standard_dual(model.loss.subgradient(r))
        is_fitted = form.y == 0 if not x.any() else np.zeros(len(u), bool)
        if isinstance(form.loss, Pinball) and is_fitted.any():
            # Rows that are fitted exactly may take any slope. These make the slopes sum to zero.
            low, high = form.loss.low[is_fitted], form.loss.high[is_fitted]
            share = -u[~is_fitted].sum() / (high - low).sum() if model.fit_intercept else 0
            u[is_fitted] = (share * (high - low)).clip(low, high)
        return x, u

    def _correlate(self) -> None:
        form = self._form
        g = form.correlations(self._u) if form.penalty.size else np.zeros(0)
        self._g = Correlations(form.penalty, g, self._x[form.n_free :], 1 / len(form.y))

    def _has_violators(self, chosen: Array, is_rough: bool = False) -> bool:
        penalty = self._form.penalty
        if not penalty.size:
            return False
        found = self._g.violators(1 + self._settings.tol / 10)
        share = _CAN_WAIT * (len(self._stages) > 1) if penalty.norm.is_absolute else _FALSE_ALARMS
        n_outside = np.count_nonzero(found) - np.count_nonzero(found[chosen])
        return bool(n_outside > (share * len(chosen) if is_rough else 0))

    def _certified(self, leeway: float = 1, best: Result | None = None) -> Result:
        """The present point and its bound, merged with `best`.

        The bound is not improved once it is within `leeway` times `tol`.
        """
        model, form, tol = self._model, self._form, self._settings.tol
        point, sizes = form.point(self._x), np.abs(self._x[form.n_free :])
        if (sizes[sizes > 0] < _NEGLIGIBLE).any():
            point = rounded(model, point, form.size / model.design.units, tol)
        guess = Multipliers(form.dual(self._u))
        found = certify(model, point, guess, "native", leeway * tol, self._budget.deadline)
        return found if best is None else best.merged(found)

    def _or_earlier(self, best: Result, earlier: Point) -> Result:
        """An earlier point, if nothing better was found since. At the critical scale it is zero."""
        objective = self._model.objective(earlier)
        rounding = _NO_BETTER * self._settings.tol * gap_scale(self._model, objective)
        is_as_good = objective + intercept_cost(self._model, earlier) <= best.objective + rounding
        return replace(best, point=earlier, objective=objective) if is_as_good else best
