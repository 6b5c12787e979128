"""Numerical evidence that a min-max problem and a regularized one agree."""

from robustreg.verification._report import Check, Counterexample, Report
from robustreg.verification._verify import verify

__all__ = ["Check", "Counterexample", "Report", "verify"]
