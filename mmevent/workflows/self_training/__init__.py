"""``mmevent self-train``: training on a few labels, labelling the rest, and training again."""
