"""The base of all declarations. Stored objects name this package, so it keeps its place."""
