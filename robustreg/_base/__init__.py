"""Helpers that know nothing of norms, sets or losses. None of this is public."""
