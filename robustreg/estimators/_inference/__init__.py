"""Standard errors, intervals and tests: from sandwich formulas, or by the bootstrap."""
