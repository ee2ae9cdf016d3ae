"""Reading event files by time. ``opening`` chooses the reader, and nothing here uses torch."""
