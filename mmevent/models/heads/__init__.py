"""Our heads, and what we add to those of MMDetection: batched losses, decoding and ignored boxes."""
