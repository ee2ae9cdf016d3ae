"""Reconstruction: grey pictures from events."""
