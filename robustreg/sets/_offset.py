"""Δ is in another set, and all its rows are equal."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import instance
from robustreg._support.types import Array
from robustreg.errors import NoExactCounterpartError, SpecificationError
from robustreg.norms import norm_ops
from robustreg.sets._conic_defaults import MEMBERSHIP
from robustreg.sets._set import KnownSet, UncertaintySet
from robustreg.sets.effects import Effect, Reach, Shift, sample_factor
from robustreg.sets.noise import Noise
from robustreg.sets.piece import Piece

_N_PROBES = 8
"""The number of directions in which a user's set is tested, each with both signs."""


class Offset(KnownSet):
    """Every sample has the same error, as from a calibration: Δ is in `region`, with equal rows.

    All predictions then move together, by up to h, the reach of `region` per sample. The worst
    value of any convex loss f is the larger of f(r + h) and f(r − h).

    Parameters
    ----------
    region : UncertaintySet
        A set of errors in X that treats all rows alike and measures them by an ℓp norm. A set of
        your own is tested: its definition must hold the largest common errors that its balls
        suggest, in several random directions. Otherwise the counterpart is only an upper bound.

    Notes
    -----
    Under the ℓ2 loss with an intercept, `Offset(Covariance(M))` is generalized ridge regression:
    coef = (XᵀX + nM)⁻¹Xᵀy on centred data.

    Examples
    --------
    >>> import robustreg as rr
    >>> drift = Offset(rr.FeatureWise(0.5, per_sample=True))
    >>> drift.contains([[0.5], [0.5]]), drift.contains([[0.5], [-0.5]])
    (True, False)
    """

    _source = "equal rows move every prediction by the same amount"

    def __init__(self, region: UncertaintySet) -> None:
        self.region = instance(
            region, UncertaintySet, "Offset: region", "a set such as FeatureWise(0.1)"
        )
        with suppress(NoExactCounterpartError):  # One that states no balls can still be verified.
            self._effects(None)  # A set that has no reach per sample is refused here.

    def _bind(self, layout: Layout) -> UncertaintySet:
        return Offset(self.region._bind(layout))

    def _totals(self, n_samples: float | None) -> UncertaintySet:
        return Offset(self.region._totals(n_samples))

    def _times(self, factor: float) -> UncertaintySet:
        return Offset(self.region._times(factor))

    def _effects(self, layout: Layout | None) -> list[Effect]:
        effects: list[Effect] = []
        for term in self.region._summands():
            shifts = [self._shift(effect.plain()) for effect in term._effects(layout)]
            if not (isinstance(term, KnownSet) or _holds_shifts(term, shifts, layout)):
                shifts = [replace(shift, is_filled=False) for shift in shifts]
            effects += shifts
        return effects

    def _shift(self, effect: Effect) -> Shift:
        if isinstance(effect, Shift):
            return effect
        if effect.differs_by_row:
            reason, remedy = "differs from row to row", "Give one size for all the rows"
        elif not isinstance(effect, Reach):
            reason, remedy = "disturbs y", "Add the noise in y outside, as in Offset(U) + V"
        elif norm_ops.exponent(effect.norm) is None:
            reason, remedy = f"measures errors by {effect.norm!r}", "Give it an ℓp norm"
        else:
            return Shift(norm=effect.norm, reach=effect.reach, per_sample=effect.per_sample)
        raise SpecificationError(
            f"Offset: region is {self.region!r}, which {reason}, so it has no reach per sample. "
            f"{remedy}."
        )

    def _noise(self, layout: Layout) -> list[Noise] | None:
        return self.region._noise(layout)

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        equal_rows = [delta[1:] == delta[:-1]] if delta.shape[0] > 1 else []
        return [*self.region._define(delta, response, layout), *equal_rows]

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        if (np.ptp(delta, axis=0) > MEMBERSHIP * np.abs(delta).max(axis=0)).any():
            return np.inf
        return self.region._excess(delta, response, layout)

    def _realize(self, pieces: list[Piece], coef: Array, layout: Layout) -> list[Piece]:
        if all(isinstance(term, KnownSet) for term in self.region._summands()):
            return pieces
        return UncertaintySet._realize(self, pieces, coef, layout)

    def _statement(self) -> Formula:
        latex = r"<set>,\ \Delta_1=\dots=\Delta_n"
        return formula("<set>, Δ₁ = … = Δₙ", latex, set=self.region._statement())


def _holds_shifts(region: UncertaintySet, shifts: list[Shift], layout: Layout | None) -> bool:
    """Whether a user's set holds the matrices of equal rows that attain `shifts`, at some probes.

    Its balls do not say so: the Δ that moves all residuals alike need not have equal rows.
    """
    if layout is None:
        return False
    n, m = layout.n_rows, layout.features.size
    reach = norm_ops.add_up(
        [norm_ops.times(s.reach, 1 / sample_factor(s.norm, layout.n_samples)) for s in shifts], m
    )
    probes = np.random.default_rng(0).standard_normal((_N_PROBES, m)) * ~norm_ops.pinned(reach, m)
    rows = [sign * norm_ops.subgradient(reach, probe) for probe in probes for sign in (1, -1)]
    with suppress(SpecificationError):  # It has no definition, or one that is too large to solve.
        return all(
            region._excess(np.tile(row, (n, 1)), np.zeros(n), layout) <= MEMBERSHIP for row in rows
        )
    return False
