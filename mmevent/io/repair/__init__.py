"""Finding the faults of an event file, and reading it with those mended."""
