"""Arguments, text, limits and parallel runs: what every other package uses."""
