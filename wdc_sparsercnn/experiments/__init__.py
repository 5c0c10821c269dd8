"""Sweeps and benchmarks."""
