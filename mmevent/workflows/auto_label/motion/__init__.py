"""The teacher `motion`, which finds what moves before a fixed camera. It needs no model and no torch."""
