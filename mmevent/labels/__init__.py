"""Box files, the filter for labels, and the way to labelling tools and back."""
