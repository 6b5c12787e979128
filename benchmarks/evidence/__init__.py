"""Whether models that are told of the errors predict better: `python -m benchmarks.evidence`."""
