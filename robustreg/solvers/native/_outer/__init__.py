"""Tier 1, the outer loop: put a model in standard units, and choose the features to solve on."""
