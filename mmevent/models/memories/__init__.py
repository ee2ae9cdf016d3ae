"""Memory blocks, which carry what a network has seen from one frame to the next."""
