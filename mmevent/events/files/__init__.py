"""Event files: one reader for each format."""
