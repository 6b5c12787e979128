"""Contract tests for losses, norms and sets of your own. The built-in ones pass them too."""

from robustreg.testing._losses import check_loss
from robustreg.testing._norms import check_norm
from robustreg.testing._sets import check_set

__all__ = ["check_loss", "check_norm", "check_set"]
