"""Fitting at given strengths. A `Plan` has a `Recipe` for each output, which a `Fitter` solves."""
