"""A compiled problem with its data, as the solvers see it: centred, without rows of weight zero."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robustreg._data.data import Layout
from robustreg._data.design import ROUNDING, Design
from robustreg._data.fill_values import gross_limit
from robustreg._support.types import Array
from robustreg.compiler._statement import Region, Statement
from robustreg.losses.loss_ops import BoundLoss
from robustreg.losses.rules import Rule
from robustreg.losses.rules.choice import WrappingRule
from robustreg.norms import L1, Norm, norm_ops
from robustreg.norms.norm_ops import add_up


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients in the user's units, and the intercept of the centred data."""

    coef: Array
    level: float = 0.0


@dataclass(frozen=True, eq=False)
class Reduction:
    """A simpler model with the same best coefficients, and the way back from it.

    Attributes
    ----------
    point
        The original's point for a point of the simpler model.
    bound
        The original's lower bound and dual vector for those of the simpler model.
    """

    model: "Model"
    point: Callable[[Point], Point] = lambda point: point
    bound: Callable[[float, Array], tuple[float, Array]] = lambda value, dual: (value, dual)


@dataclass(frozen=True, eq=False)
class Model:
    """min  rule.value(y − design·coef − level, coef) + penalty(coef),  over the region.

    The floor of a gap comes from `floor_loss`. `null_share` is below 1 if the rows are only a
    summary, whose null loss may exceed the data's. `y_limit` is that of `gross_limit`.
    """

    design: Design
    y: Array
    y_center: float
    rule: Rule
    penalty: Norm
    fit_intercept: bool
    region: Region
    null_share: float = 1.0
    y_limit: float = np.inf

    @classmethod
    def of(cls, statement: Statement, rule: Rule) -> "Model":
        data, region, centered = statement.data, statement.region, statement.fit_intercept
        assert data is not None and region is not None
        y = data.layout.keep(data.y)
        center = statement.loss.center(y) if centered else 0.0
        penalty = L1(0) if statement.penalty is None else statement.penalty
        design, limit = data.design(centered), gross_limit(y)
        return cls(design, y - center, center, rule, penalty, centered, region, y_limit=limit)

    @property
    def layout(self) -> Layout:
        return self.rule.layout

    @property
    def loss(self) -> BoundLoss:
        return self.rule.loss

    @property
    def n_features(self) -> int:
        return self.design.shape[1]

    def on_rows(self, design: Design, y: Array, rule: Rule, y_center: float = 0.0) -> "Model":
        """The same penalty and region, with other rows and their loss."""
        return Model(design, y, y_center, rule, self.penalty, self.fit_intercept, self.region)

    def point(self, coef: Array, intercept: float) -> Point:
        return Point(coef, float(intercept - self.y_center + self.design.means @ coef))

    def intercept(self, point: Point) -> float:
        return float(self.y_center + point.level - self.design.means @ point.coef)

    def residuals(self, point: Point) -> Array:
        return self.y - self.design.dot(point.coef) - point.level

    def objective(self, point: Point, residuals: Array | None = None) -> float:
        residuals = self.residuals(point) if residuals is None else residuals
        return self.rule.value(residuals, point.coef) + norm_ops.value(self.penalty, point.coef)

    @cached_property
    def null_loss(self) -> float:
        """The plain loss with no features. Tolerances are relative to it, never to the units."""
        return self.loss.value(self.y)

    @property
    def null_slope(self) -> float:
        """About the null loss's slope, for each unit of the residuals' size."""
        return self.null_loss / (self.loss.residual_size(self.null_loss) or 1.0)

    @cached_property
    def floor_loss(self) -> float:
        """The data's null loss without y's gross values, which a fit may pass through."""
        whole, limit = self.null_share * self.null_loss, self.y_limit
        return whole if limit == np.inf else min(whole, self.loss.value(self.y.clip(-limit, limit)))

    @cached_property
    def least_resolved(self) -> float:
        """A smaller objective may only mean that rounding at y's gross values has absorbed it."""
        if self.y_limit == np.inf:
            return 0.0
        return self.loss.value(ROUNDING * self.y)

    @cached_property
    def structure(self) -> Norm:
        """The penalty plus every reach. It is zero, and infinite, just where their effect is."""
        if not self.rule.effects:
            return self.penalty
        return add_up([self.penalty, self.rule.priced(self.rule.unit_prices())[0]], self.n_features)

    @cached_property
    def free(self) -> Array:
        """A mask of the features that neither the penalty nor the set has any hold on."""
        return norm_ops.free(self.structure, self.n_features)

    def scaled(self, factor: float) -> "Model":
        """The model with both the set and the penalty multiplied by `factor`."""
        if factor == 1:
            return self
        return replace(
            self, rule=self.rule.scaled(factor), penalty=norm_ops.times(self.penalty, factor)
        )

    def regularizer(self) -> Norm | None:
        penalized = self.rule.penalized(self.fit_intercept)
        if penalized is None:
            return None
        return add_up([penalized.norm, self.penalty], self.n_features)

    @property
    def reduction(self) -> Reduction:
        """Loss plus penalty, with no set, wherever that is possible."""
        return self._simpler or Reduction(self)  # Caching a reference to itself would pin X.

    @cached_property
    def _simpler(self) -> Reduction | None:
        rule = self.rule
        if (
            rule.root is not None
            and rule.effects
            and norm_ops.free(self.penalty, self.n_features).all()
        ):
            return _through_square(replace(self, rule=rule.root).reduction, self.layout.n_samples)
        if not rule.effects:
            return None
        if (penalized := rule.penalized(self.fit_intercept)) is None:
            if isinstance(rule, WrappingRule) and (parts := rule.separated()):
                return self._with_penalty(parts[0], parts[1].norm, parts[1].constant)
            # A large constant would dilute the relative gap until any point passed.
            varying, constant = rule.without_constant()
            if not constant:
                return None
            rest = replace(self, rule=varying)
            return Reduction(rest, bound=lambda value, dual: (value + constant, dual))

        def shifted(point: Point) -> Point:
            pairs = zip(penalized.shifts, rule.effects, strict=False)
            shift = sum(slope * effect.size(point.coef) for slope, effect in pairs if slope)
            return Point(point.coef, point.level + float(shift))

        penalty = add_up([penalized.norm, self.penalty], self.n_features)
        plain = replace(self, rule=rule.scaled(0), penalty=penalty)
        return Reduction(plain, shifted, lambda value, dual: (value + penalized.constant, dual))

    def _with_penalty(self, rule: Rule, norm: Norm, constant: float) -> Reduction:
        """The reduction of a model in which some effects are only a norm and a constant."""
        penalty = add_up([norm, self.penalty], self.n_features)
        rest = replace(self, rule=rule, penalty=penalty).reduction

        def bound(value: float, dual: Array) -> tuple[float, Array]:
            value, dual = rest.bound(value, dual)
            return value + constant, dual

        return replace(rest, bound=bound)


def _through_square(root: Reduction, n_samples: float) -> Reduction:
    """With no penalty, the worst squared error is least where the worst ℓ2 loss is."""

    def squared(value: float, dual: Array) -> tuple[float, Array]:
        value, dual = root.bound(value, dual)
        slope = np.maximum(value, 0) / n_samples
        return float(slope * value / 2), slope * dual

    return Reduction(root.model, root.point, squared)
