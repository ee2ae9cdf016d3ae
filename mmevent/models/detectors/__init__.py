"""The detectors, and the base class that they share."""
