"""Label files, and pairing them with event files."""
