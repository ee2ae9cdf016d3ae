"""Reading checkpoints safely, and what a checkpoint says of its model and its frames."""
