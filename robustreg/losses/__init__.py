"""Losses: how predictions are scored. Any norm of the residuals is a loss too."""

from robustreg.losses._custom import CustomLoss
from robustreg.losses._expectile import Expectile
from robustreg.losses._hinge import Hinge
from robustreg.losses._huber import Huber
from robustreg.losses._insensitive import EpsilonInsensitive
from robustreg.losses._logistic import Logistic
from robustreg.losses._loss import Loss
from robustreg.losses._quantile import Quantile
from robustreg.losses._squared import SquaredError

__all__ = [
    "CustomLoss",
    "EpsilonInsensitive",
    "Expectile",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Quantile",
    "SquaredError",
]
