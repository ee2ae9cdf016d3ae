"""A reader and a writer for each labelling tool's format."""
