"""Positions on the Earth, and land."""
