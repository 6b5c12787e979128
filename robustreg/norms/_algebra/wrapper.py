"""What a norm that is built on one other norm takes over from it."""

from robustreg._support.types import Array
from robustreg.norms._linear import Flat
from robustreg.norms._norm import KnownNorm, Norm


class Wrapper(KnownNorm):
    """A norm with the symmetry and the kind of prox that `norm` has."""

    norm: Norm

    @property
    def is_absolute(self) -> bool:
        return self.norm.is_absolute

    @property
    def _has_jacobian(self) -> bool:
        return self.norm._has_jacobian

    @property
    def _has_users_prox(self) -> bool:
        return self.norm._has_users_prox


class Multiple(Wrapper):
    """A positive multiple of `norm`, which is zero and infinite in the same directions."""

    def _vanished(self) -> Norm:
        return self.norm._vanished()

    def _free(self, size: int) -> Array:
        return self.norm._free(size)

    def _flat(self, size: int) -> Flat:
        return self.norm._flat(size)

    def _pinned(self, size: int) -> Array:
        return self.norm._pinned(size)

    def _barred(self, size: int) -> Array:
        return self.norm._barred(size)
