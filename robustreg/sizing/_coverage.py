"""How well a set describes a new batch of real errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._data.tables import read_table
from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import instance, number, per_feature, probability
from robustreg._support.matrices import dense
from robustreg._support.text import count
from robustreg._support.types import Array, PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import add_up
from robustreg.sets import UncertaintySet, set_ops
from robustreg.sets.effects import Effect, Shift, sample_factor
from robustreg.sizing._observed import paired
from robustreg.sizing._sampled import covering_size, draws_needed

_SHARES_SHOWN = (0.5, 0.9, 0.95, 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class Coverage(Displayed):
    """The result of `sizing.coverage`.

    Attributes
    ----------
    scales : ndarray of shape (n_errors,)
        For each error, the least multiple of the set in which every row may have that error. It is
        infinite for an error that no multiple holds.
    batch_scale : float or None
        The least multiple that holds the batch as a whole, at its size per sample. A set that
        limits a root mean square can hold the batch without holding each error. It is None for an
        `Offset`, a sum of sets, and a set of your own.
    along_coef : bool
        Whether an error was measured only by how far it moves the prediction.
    """

    __module__ = "robustreg.sizing"

    scales: Array
    batch_scale: float | None
    along_coef: bool

    @property
    def share(self) -> float:
        """The share of the errors that the set holds."""
        return float(np.mean(self.scales <= 1 + set_ops.MEMBERSHIP))

    def scale_for(self, share: float, *, confidence: float | None = None) -> float:
        """The least multiple of the set that holds a given share of the errors.

        Parameters
        ----------
        share : float
            Above 0 and at most 1.
        confidence : float, optional
            If given, the multiple holds that share of all future errors, with this probability
            over the batch. The errors must be independent, and not those that sized the set.

        Returns
        -------
        float
            An order statistic of `scales`.
        """
        if confidence is None:
            if (share := number(share, "scale_for: share", above=0)) > 1:
                raise SpecificationError(f"scale_for: share is {share:g}. Give one of at most 1.")
            return float(np.quantile(self.scales, share, method="inverted_cdf"))
        risk = 1 - probability(share, "scale_for: share")
        confidence = probability(confidence, "scale_for: confidence")
        if len(self.scales) < (needed := draws_needed(risk, confidence)):
            raise SpecificationError(
                f"scale_for: the batch has {count(len(self.scales), 'error')}, too few for a share "
                f"of {share:g} at a confidence of {confidence:g}. Give at least {needed}."
            )
        return covering_size(self.scales, risk, confidence)

    def _card(self) -> Card:
        facts: dict[str, Any] = {"errors within the set": f"{self.share:.0%}"}
        if self.batch_scale is not None:
            facts["scale that holds the batch"] = self.batch_scale
        notes = []
        if outside := int(np.isinf(self.scales).sum()):
            notes.append(
                f"No multiple of the set holds {count(outside, 'error')}: the set allows no error "
                "in that direction."
            )
        if outside and not self.along_coef:
            notes.append(
                "That is usual for a Covariance from fewer pairs than features. Pass coef= to "
                "check the errors that a model's predictions would have."
            )
        return Card(
            f"Coverage of {count(len(self.scales), 'error')}" + ", along coef" * self.along_coef,
            facts,
            ("share of the errors", "scale that holds it"),
            [(f"{share:.0%}", self.scale_for(share)) for share in _SHARES_SHOWN],
            notes,
        )


def coverage(
    uncertainty: UncertaintySet,
    X_train: Any = None,
    X_deployed: Any = None,
    *,
    errors: Any = None,
    coef: PerFeatureLike | None = None,
    n_samples: float | None = None,
) -> Coverage:
    """Check a set against real errors: which of them it holds, and what multiple would hold more.

    Parameters
    ----------
    uncertainty : UncertaintySet
        A set of errors in X that treats all rows alike.
    X_train, X_deployed : array-like or data frame of shape (n_errors, n_features)
        Two readings of the same samples, as for `from_pairs`.
    errors : array-like or data frame of shape (n_errors, n_features), optional
        In place of `X_deployed`, the errors themselves. `X_train` is then needed only for a set of
        relative errors.
    coef : array-like or mapping of shape (n_features,), optional
        If given, an error is held when it moves the prediction of these coefficients no further
        than the set can. Use it for a singular `Covariance`, whose span holds no new error.
    n_samples : float, optional
        The number of training rows, if the set's sizes are totals over them.

    Returns
    -------
    Coverage
        With `share`, `scale_for(share)`, `scales` and `batch_scale`.

    Examples
    --------
    >>> import robustreg as rr
    >>> check = coverage(rr.EntryWise(2), errors=[[1, 0], [0, -2], [3, 1], [1, 5]])
    >>> check.share, check.scale_for(0.75)
    (0.5, 1.5)
    """
    instance(uncertainty, UncertaintySet, "coverage: uncertainty", "a set such as EntryWise(0.1)")
    values, layout = _read_errors(X_train, X_deployed, errors)
    n_samples = _training_rows(uncertainty, n_samples)
    declared = set_ops.totals(uncertainty, n_samples)
    bound = set_ops.bind(declared, layout)
    pairs = zip(set_ops.effects(declared, None), set_ops.effects(bound, layout), strict=True)
    counted = [
        (e.plain(), layout.n_samples if shown.per_sample else n_samples) for shown, e in pairs
    ]
    effects = [effect.times(1 / sample_factor(effect.norm, n)) for effect, n in counted]
    if coef is None:
        scales = _gauges(effects, values)
    else:
        coef = layout.features.resolve(per_feature(coef, "coef", at_least=None), "coverage: coef")
        scales = _along(effects, values, np.full(layout.features.size, coef))
    batch, (effect, n) = None, counted[0]
    if set_ops.has_gauge(bound) and not isinstance(effect, Shift):
        rows = sample_factor(effect.norm, layout.n_samples)
        if coef is None:
            excess = set_ops.excess(bound, values, np.zeros(len(values)), layout)
            batch = (1 + excess) * sample_factor(effect.norm, n) / rows
        else:
            batch = float(np.linalg.norm(scales, norm_ops.exponent(effect.norm))) / rows
    return Coverage(scales, batch, coef is not None)


def _read_errors(X_train: Any, X_deployed: Any, errors: Any) -> tuple[Array, Layout]:
    """The errors, and the layout of the readings that they belong to."""
    if (X_deployed is None) == (errors is None) or (errors is None and X_train is None):
        raise SpecificationError(
            "coverage needs two readings or their differences. Give X_train and X_deployed, or "
            "give errors=."
        )
    if X_train is None:
        table = read_table(errors, "errors")
        return dense(table.values), Layout(table.columns, table.rows)
    if errors is None:
        readings, second, columns = paired(X_train, X_deployed, "X_deployed", "coverage")
        values = second - readings
    else:
        readings, values, columns = paired(X_train, errors, "errors", "coverage")
    return values, Layout(columns, Axis(len(values), None, "the batch", "row"), readings)


def _training_rows(uncertainty: UncertaintySet, n_samples: Any) -> float:
    """`n_samples`, once the set is known to have a size for one row's error."""
    label = f"coverage: uncertainty is {uncertainty!r}"
    if any(map(set_ops.moves_response, set_ops.summands(uncertainty))):
        raise SpecificationError(f"{label}, which disturbs y. Give only its sets of errors in X.")
    effects = [effect.plain() for effect in set_ops.effects(uncertainty, None)]
    if any(norm_ops.exponent(effect.norm) is None for effect in effects):
        raise SpecificationError(f"{label}, which has no size per sample. Give it an ℓp norm.")
    if n_samples is not None:
        return number(n_samples, "coverage: n_samples", above=0)
    if not all(effect.per_sample or effect.is_box for effect in effects):
        raise SpecificationError(
            f"{label}, whose sizes are totals over the training rows. Give n_samples."
        )
    return 1.0


def _gauges(effects: list[Effect], errors: Array) -> Array:
    """The errors that one row may have are the unit ball of the dual of that row's reach."""
    n_errors, n_features = errors.shape

    def ball(row: int) -> Norm:
        only = np.eye(1, n_errors, row)[0]
        reaches = [e.priced(only if e.differs_by_row else 1.0)[0] for e in effects]
        return norm_ops.bind(add_up(reaches, n_features).dual(), Axis(n_features))

    shared = None if any(effect.differs_by_row for effect in effects) else ball(0)
    return np.array([norm_ops.value(shared or ball(at), row) for at, row in enumerate(errors)])


def _along(effects: list[Effect], errors: Array, coef: Array) -> Array:
    moves, allowed = np.abs(errors @ coef), sum(effect.size(coef) for effect in effects)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(moves == 0, 0, moves / allowed)
