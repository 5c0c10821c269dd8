"""Sweeps: a table of configs, each trained with several seeds."""
