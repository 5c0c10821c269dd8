"""Label formats and folder layouts."""
