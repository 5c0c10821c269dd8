"""Our operators and models timed against stock ones, side by side in one run."""
