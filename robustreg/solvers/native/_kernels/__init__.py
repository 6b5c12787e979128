"""Tier 3, the kernels: iterate on a block whose matrix has been formed."""
