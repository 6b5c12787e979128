"""Three small public-domain tables, with their sources."""

from robustreg.datasets._dataset import Dataset, Features
from robustreg.datasets._tables import engel, longley, stackloss

__all__ = ["Dataset", "Features", "engel", "longley", "stackloss"]
