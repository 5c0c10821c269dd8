"""Opening images and scenes, and the grey levels that models take."""
