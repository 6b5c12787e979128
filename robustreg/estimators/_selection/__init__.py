"""Choosing the strengths, by cross-validation or from the pivotal distribution."""
