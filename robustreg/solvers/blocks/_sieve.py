"""What one pass finds out about a piecewise-linear loss near a point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers.blocks._band import JUST_BELOW, Band
from robustreg.solvers.blocks._basis import Basis
from robustreg.solvers.blocks._cells import Cells, Placed
from robustreg.solvers.blocks._draws import (
    FIRST_SEED,
    MOST_BANDS,
    MOST_WANTED,
    TIED_BANDS,
    TOO_FEW,
    Draws,
    Sampler,
    discounted,
)
from robustreg.solvers.blocks._frame import Frame
from robustreg.solvers.blocks._histogram import histogram
from robustreg.solvers.blocks._levels import RareLevels
from robustreg.solvers.blocks._located import Located
from robustreg.solvers.blocks._mobility import Mobility
from robustreg.solvers.blocks._probe import hessian_of
from robustreg.solvers.blocks._setting import WIDEST, Setting
from robustreg.solvers.blocks._smooth import has_fitted_scale
from robustreg.solvers.blocks._strata import Strata

_STRATA = 20
"""A rare level has about this many strata."""


@dataclass(frozen=True, eq=False)
class PassPlan:
    """The point of a pass, the point `before` it if there was one, and how to sort the rows.

    `size` is the most pieces that the band holds. If `is_dense`, more are drawn beside it. The
    step to the point was expected to leave the loss up to `excess` above its tangent.
    """

    point: Point
    infeasibility: float
    before: Point | None
    size: int
    cells: Cells
    mobility: Mobility
    is_dense: bool = False
    excess: float = 0.0


@dataclass(frozen=True, eq=False)
class Sifted:
    """The answer to a `Sieve`.

    Attributes
    ----------
    band, ties
        The pieces that are near their kinks, and those that are on them. If more are tied than a
        band holds, `ties` is empty and its radius is 0.
    cells
        `Placed.sums` of the ties that were not drawn, or 0 if there is no tie.
    guessed
        The sums of slope·[X, y − kink, 1] over the ties, for the positive and the negative part of
        the slopes that `Cells` guesses.
    drawn, drawn_ties
        Samples of the pieces that are not tied, and of those that are.
    strata
        The exact totals that the sample must have in the rare levels.
    hessian
        A kernel estimate of the loss's curvature, without the ties.
    histogram
        That of the residuals from the tie width upwards, under Huber's loss only.
    """

    loss: float
    n_interpolated: int
    band: Band
    ties: Band
    cells: Array | int
    guessed: Array
    drawn: Draws
    drawn_ties: Draws
    strata: Strata
    hessian: Array
    histogram: Array

    @property
    def holds_ties(self) -> bool:
        return self.ties.radius > 0

    def slopes(self) -> Array:
        """The sum of slope·[X, y − kink, 1] over all the pieces."""
        return (self.band.folded + self.band.pieces.sides() + self.guessed).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Sieve:
    """The question that sorts the pieces by their distances from their kinks.

    Attributes
    ----------
    zero, tie_width
        The residual that counts as interpolated, and the one that counts as a tie.
    radius, width
        The most that the band reaches, and the kernel's width.
    """

    frame: Frame
    basis: Basis
    levels: RareLevels
    plan: PassPlan
    zero: float
    tie_width: float
    radius: float
    width: float
    sampler: Sampler
    seed: int

    @classmethod
    def of(cls, setting: Setting, plan: PassPlan, number: int) -> "Sieve":
        """The sieve that suits the sample. The pass's `number` sets its draws."""
        tie_width, n_rows = setting.tie_width(plan.point), setting.data.survey.n_rows
        sample = Located(setting.sampled_rows, plan.point, tie_width, plan.mobility)
        size, is_tied, stands_for = plan.size, sample.is_tied, n_rows / len(sample.residuals)
        ties = plan.cells.placed(sample.pieces(is_tied))
        error = _error(sample, plan)
        focus = error / 2 if plan.is_dense else None
        sampler = Sampler.fitted(sample, sample.masses(setting.levels), ties, n_rows, size, focus)

        sizes, owners = np.unique(sample.sizes[~is_tied], return_inverse=True)
        # A row that the sample favoured stands for fewer others, and has a smaller jump.
        jumps = discounted(sample.jumps, 1 + len(plan.point.coef))
        counts = np.bincount(owners, jumps[~is_tied]).cumsum() * n_rows / jumps.sum()
        at = TOO_FEW + max(int(2 * size / stands_for), int(np.searchsorted(counts, 2 * size)))
        # Equal rows share a place in the band. If most rows have equals, it may hold them all.
        is_crowded = 2 * max(at, len(sample.residuals) / 4) < len(sizes)
        radius = JUST_BELOW * sizes[at] if is_crowded else np.inf

        width = max(error, sampler.shells[0]) or 1.0
        parts = tie_width, radius, width, sampler, FIRST_SEED + number
        zero = setting.zero(plan.point)
        return cls(setting.frame, setting.basis, setting.levels, plan, zero, *parts)

    @property
    def entries(self) -> int:
        """The drawn rows are left out, since the answers for all the blocks share them out."""
        length = len(self.plan.point.coef) + 2
        return length * (length + 2 * self.plan.size + _STRATA * len(self.levels.columns))

    def located(self, slab: Slab) -> Located:
        rows = self.frame.centered(slab)
        return Located(rows, self.plan.point, self.tie_width, self.plan.mobility)

    def __call__(self, slab: Slab) -> Sifted:
        here = self.located(slab)
        near, tied = (
            here.pieces((here.sizes < self.radius) & ~here.is_tied),
            here.pieces(here.is_tied),
        )
        placed, (low, high) = self.plan.cells.placed(tied), tied.slopes.T
        guesses = np.array([placed.shares * high, (1 - placed.shares) * low])
        uniforms, chances = self.lots(here, placed, slab)
        is_drawn, shares = uniforms < chances, (here.distances > 0).astype(float)
        shares[here.is_tied] = placed.shares
        drawn, drawn_ties = (
            Draws(here.pieces(chosen), uniforms[chosen], chances[chosen], shares[chosen])
            for chosen in (is_drawn & ~here.is_tied, is_drawn & here.is_tied)
        )
        is_huber = has_fitted_scale(here.rows.loss)
        return Sifted(
            here.terms.exact(here.residuals, 0.0),
            int(np.count_nonzero(np.abs(here.residuals) <= self.zero)),
            Band.of(near, here.sides(self.radius), self.radius, self.plan.size),
            Band.of(tied, np.zeros((2, len(self.plan.point.coef) + 2)), np.inf, self.plan.size),
            placed.sums(tied, ~is_drawn[here.is_tied]) if len(tied) else 0,
            np.c_[guesses @ tied.rows, guesses.sum(axis=1)],
            drawn,
            drawn_ties,
            here.strata(self.levels),
            self._hessian(here),
            histogram(here.residuals, here.jumps[0], self.tie_width) if is_huber else np.zeros(0),
        )

    def merged(self, answers: Sequence[Sifted]) -> Sifted:
        size = self.plan.size
        drawn, _ = Draws.merged([answer.drawn for answer in answers], MOST_BANDS * size)
        drawn_ties, left_out = Draws.merged([a.drawn_ties for a in answers], TIED_BANDS * size)
        cells = self.plan.cells.placed(left_out).sums(left_out) if len(left_out) else 0
        return Sifted(
            sum(answer.loss for answer in answers),
            sum(answer.n_interpolated for answer in answers),
            Band.merged([answer.band for answer in answers], size),
            Band.merged([answer.ties for answer in answers], size),
            sum((answer.cells for answer in answers), cells),
            np.sum([answer.guessed for answer in answers], axis=0),
            drawn,
            drawn_ties,
            Strata.merged([answer.strata for answer in answers]),
            np.sum([answer.hessian for answer in answers], axis=0),
            np.sum([answer.histogram for answer in answers], axis=0),
        )

    def lots(self, here: Located, placed: Placed, slab: Slab) -> tuple[Array, Array]:
        """For each piece a uniform number, and the chance below which it is drawn."""
        chances = self.sampler.chances(here, here.masses(self.levels), placed)
        if self.plan.before is not None and self.plan.excess > 0:
            # A piece that spoiled the step may now be far from its kink, and would spoil the next.
            # If the step went as expected, this draws no more than a band's worth.
            wanted = self.plan.size * here.excesses(self.plan.before) / self.plan.excess
            chances = np.maximum(chances, wanted.clip(max=MOST_WANTED))
        return np.broadcast_to(slab.uniforms(self.seed), chances.shape), chances

    def _hessian(self, here: Located) -> Array:
        is_inside = (here.sizes < self.width) & ~here.is_tied
        curvatures = (is_inside * here.jumps).sum(axis=0) / (2 * self.width * here.mobilities)
        return hessian_of(here.rows, curvatures, np.zeros(len(curvatures)), self.basis)


def _error(sample: Located, plan: PassPlan) -> float:
    """A generous guess at the distance that the fit has still to go."""
    if plan.before is None:
        share = np.sqrt((1 + len(plan.point.coef)) / len(sample.residuals))
        return float(np.quantile(sample.sizes, min(share, WIDEST)))
    moves = (sample.residuals - sample.rows.residuals(plan.before)) / sample.mobilities
    return float(np.sqrt(np.mean(moves**2)) / 2)
