"""The tests. This file keeps a dependency's stray `tests` package from hiding them."""
