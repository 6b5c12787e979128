"""The rows that an estimator is given: arrays and frames, formulas, and folds."""
