"""Solving a compiled problem, and certifying the answer. None of this is public."""
