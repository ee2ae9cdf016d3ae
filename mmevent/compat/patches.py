"""Importing this module applies the workarounds that need torch."""

from mmevent.compat.checkpoint_sources import add_checkpoint_sources
from mmevent.compat.compiling import let_models_compile_themselves
from mmevent.compat.mmcv_ops import supply_missing_operators
from mmevent.compat.platforms import restore_find_loader, use_cpu_in_place_of_mps
from mmevent.compat.safe_globals import allow_mmengine_checkpoints
from mmevent.compat.unusable_transformers import hide_unusable_transformers

restore_find_loader()
use_cpu_in_place_of_mps()
supply_missing_operators()
hide_unusable_transformers()
allow_mmengine_checkpoints()
add_checkpoint_sources()
let_models_compile_themselves()
