"""Turning other projects' checkpoints into ours, without running code from them."""
