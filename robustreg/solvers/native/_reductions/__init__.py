"""Tier 2, the reductions: replace a block by one with fewer rows, or by a sequence of them."""
