"""Fitting, cross-validating and predicting on data in blocks, such as Dask collections."""
