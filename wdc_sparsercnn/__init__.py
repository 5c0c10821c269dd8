"""Ship detection in SAR images."""

__version__ = "0.1.0"
