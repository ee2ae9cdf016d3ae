"""To labelling tools and back: the table of frames, and a reader and a writer for each tool's format."""
