"""Labelling recordings with no hand label: teachers, the cleaner, and ``mmevent labels auto``."""
