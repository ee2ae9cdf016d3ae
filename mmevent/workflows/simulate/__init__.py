"""``mmevent simulate``: from videos and pictures, with their labels, to recordings."""
