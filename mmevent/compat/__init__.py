"""Workarounds for upstream versions. Each module says when it can go. Importing this package applies them."""

from mmevent.compat.checkpoint_sources import add_checkpoint_sources
from mmevent.compat.mmcv_ops import supply_missing_operators
from mmevent.compat.safe_globals import allow_mmengine_checkpoints

supply_missing_operators()
allow_mmengine_checkpoints()
add_checkpoint_sources()
