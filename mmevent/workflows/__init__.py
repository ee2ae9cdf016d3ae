"""The body of each command that joins several packages, as a function that a program can call."""
