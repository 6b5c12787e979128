"""The disturbance that does the most harm to given coefficients."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._render.cards import Card, Displayed, abridged, feature_label
from robustreg._support.arguments import per_feature
from robustreg._support.limits import Limit
from robustreg._support.text import count
from robustreg._support.types import Array
from robustreg.compiler._model import Model, Point
from robustreg.compiler._statement import Statement
from robustreg.errors import SpecificationError
from robustreg.sets import set_ops
from robustreg.sets.piece import Piece

DENSE_ENTRIES = Limit(
    250_000_000, "entries in a dense array", "Use .shift(coef), which works on the factors"
)

_PUBLIC = ("rows", "weights", "loss", "shape", "feature_names")


class Perturbation(Displayed):
    """A disturbance of the data, stored in factored form.

    Attributes
    ----------
    rows : ndarray of shape (k,)
        The row of the data that each row of the disturbance applies to. That is every row once,
        in order. A weighted row whose copies are treated differently appears twice.
    weights : ndarray of shape (k,)
        How many samples each entry of `rows` stands for.
    loss : float
        The plain loss on the disturbed data, without any penalty.
    shape : tuple of int
        The shape (k, m) of Δ.
    feature_names : tuple or None
        The names of X's columns.

    Examples
    --------
    >>> import robustreg as rr
    >>> problem = rr.Problem([[1], [2]], [1, 4], uncertainty=rr.FeatureWise(0.5))
    >>> worst = problem.worst_case([1.0])
    >>> worst.toarray().ravel(), worst.loss
    (array([ 0. , -0.5]), 2.5)
    """

    def __init__(
        self,
        rows: Array,
        weights: Array,
        loss: float,
        parts: list[list[Piece]],
        n_features: int,
        feature_names: tuple[Hashable, ...] | None = None,
    ) -> None:
        self.rows, self.weights, self.loss = rows, weights, loss
        self.shape, self.feature_names = (len(rows), n_features), feature_names
        self._parts = parts  # The pieces that come from each term of a sum of sets.

    @property
    def response(self) -> Array:
        """What is added to y."""
        return sum((piece.response for piece in self._pieces), np.zeros(len(self.rows)))

    def toarray(self) -> Array:
        """The matrix Δ that is added to `X[rows]`.

        Returns
        -------
        ndarray of shape (k, m)
        """
        DENSE_ENTRIES.check(self.shape[0] * self.shape[1], "Perturbation.toarray")
        delta = np.zeros(self.shape)
        for piece in self._pieces:
            delta += piece.toarray()
        return delta

    def shift(self, coef: Any) -> Array:
        """How the residuals of `coef` move, without forming Δ.

        Parameters
        ----------
        coef : array_like of shape (m,), or a mapping from names
            The coefficients.

        Returns
        -------
        ndarray of shape (k,)
            `response − Δ @ coef`.
        """
        features, label = Axis(self.shape[1], self.feature_names), "shift: coef"
        values = np.full(
            features.size, features.resolve(per_feature(coef, label, at_least=None), label)
        )
        return sum((piece.shift(values) for piece in self._pieces), np.zeros(len(self.rows)))

    @property
    def _pieces(self) -> list[Piece]:
        return [piece for part in self._parts for piece in part]

    def _card(self) -> Card:
        n_rows, n_features = self.shape
        moved = [piece.right.any(axis=0) for piece in self._pieces]
        disturbed = np.flatnonzero(np.any([np.zeros(n_features, bool), *moved], axis=0))

        def sizes(name: str, change: Array) -> tuple[str, float, float, float]:
            total = float(np.sqrt(self.weights @ change**2))
            return name, total, total / np.sqrt(self.weights.sum()), np.abs(change).max()

        def row(at: int) -> tuple[str, float, float, float]:
            change = np.sum([piece.column(at) for piece in self._pieces], axis=0)
            return sizes(feature_label(self.feature_names, at), change)

        rows = abridged(disturbed.tolist(), row)
        return Card(
            f"Perturbation of {count(n_rows, 'row')} and {count(n_features, 'column')}",
            {"loss under it": self.loss, "columns disturbed": f"{len(disturbed)} of {n_features}"},
            ("column", "ℓ2 size", "root mean square", "largest entry"),
            [*rows, sizes("y", self.response)] if self.response.any() else rows,
        )

    def __getstate__(self) -> dict[str, Any]:
        parts = [
            [(p.left, p.right, p.response, p.relative_to) for p in part] for part in self._parts
        ]
        return {"format": 1, **{name: getattr(self, name) for name in _PUBLIC}, "parts": parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _PUBLIC})
        self._parts = [[Piece(*fields) for fields in part] for part in state["parts"]]


def parts_of(perturbation: Perturbation) -> list[list[Piece]]:
    """The pieces that come from each term of a sum of sets."""
    return perturbation._parts


def worst_case(statement: Statement, model: Model, point: Point) -> Perturbation:
    rule, layout, coef, residuals = model.rule, model.layout, point.coef, model.residuals(point)
    if not all(np.isfinite(effect.size(coef)).all() for effect in rule.effects):
        raise SpecificationError(
            "worst_case: the set is unbounded along these coefficients, so no disturbance is the "
            "worst. Give zero to the features whose error is unlimited."
        )
    attack = rule.attack(residuals, coef)
    parts: list[list[Piece]] = [[] for _ in statement.terms]
    for effect, direction in zip(rule.effects, attack.directions, strict=True):
        parts[effect.summand].append(effect.piece(coef, direction, attack.rows))
    parts = [
        set_ops.realize(term, part, coef, layout, attack.rows)
        for term, part in zip(statement.terms, parts, strict=True)
    ]
    moved = sum((piece.shift(coef) for part in parts for piece in part), residuals[attack.rows])
    rows, weights = attack.rows, np.ones(len(moved)) if attack.weights is None else attack.weights
    sources = rows if layout.kept is None else layout.kept[rows]
    loss = model.loss.on(replace(layout, X=None, weights=attack.weights, kept=sources)).value(moved)
    if layout.kept is not None:
        rows, weights, parts = with_weightless_rows(sources, weights, parts, layout.rows.size)
    names = layout.features.names
    return Perturbation(
        rows, weights, loss, parts, len(coef), None if names is None else tuple(names)
    )


def with_weightless_rows(
    rows: Array, weights: Array, parts: list[list[Piece]], n_rows: int
) -> tuple[Array, Array, list[list[Piece]]]:
    """Put the rows of weight zero back, undisturbed, so that the result lines up with X."""
    everything = np.r_[rows, np.setdiff1d(np.arange(n_rows), rows)]
    order = np.argsort(everything, kind="stable")
    is_real, source = order < len(rows), np.minimum(order, len(rows) - 1)

    def padded(piece: Piece) -> Piece:
        readings = None if piece.relative_to is None else piece.relative_to[source]
        left = piece.left[source] * is_real[:, None]
        return Piece(left, piece.right, piece.response[source] * is_real, readings)

    return everything[order], weights[source] * is_real, [list(map(padded, part)) for part in parts]
