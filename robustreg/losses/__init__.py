"""Losses: how predictions are scored. Any norm of the residuals is a loss too."""

from robustreg.losses._loss import Loss
from robustreg.losses._quantile import Quantile
from robustreg.losses._squared import SquaredError

__all__ = ["Loss", "Quantile", "SquaredError"]
