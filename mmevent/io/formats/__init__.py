"""A reader for each format of event file."""
