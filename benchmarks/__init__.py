"""Timings of bitmine beside its peers. Run `python -m benchmarks --help`."""
