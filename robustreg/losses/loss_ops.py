"""What other packages may do with a loss: bind it, and then ask the `BoundLoss`."""

from typing import Any

from robustreg._data.data import Layout
from robustreg._support.arguments import instance
from robustreg.losses._bound import BoundLoss, Derivatives
from robustreg.losses._loss import Loss
from robustreg.losses._norm import NormLoss
from robustreg.losses._pivots import Projection
from robustreg.losses._row import RowLoss
from robustreg.norms import Norm

__all__ = ["BoundLoss", "Derivatives", "Projection", "RowLoss", "bind"]


def bind(loss: Any, layout: Layout | None = None) -> BoundLoss:
    """A user's `loss` argument, checked, on the rows of `layout`."""
    instance(loss, (Norm, Loss), "loss", "a norm such as L2(), or a loss such as Quantile(0.5)")
    return loss._bound(layout) if isinstance(loss, Loss) else NormLoss(loss, layout)
