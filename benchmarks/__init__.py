"""Times gpumetrics beside its peers. Run `python -m benchmarks --help`."""
