"""A reader for each kind of delivery."""
