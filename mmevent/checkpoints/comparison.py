"""Comparing a checkpoint with the run that loads it. Every way of loading one calls this."""

from collections.abc import Mapping
from typing import Any

from mmevent.checkpoints.frame_record import Record, compare_with_checkpoint
from mmevent.checkpoints.sensor_switches import compare_switches


def compare_with_run(
    checkpoint: Mapping[str, Any], path: object, frames: Record | None, model: Any, *, is_fine_tuning: bool = False
) -> None:
    """Warn if a checkpoint was trained on other frames or classes than the run's, or without a sensor that it uses.

    Args:
        path: The checkpoint's file, or the words that name it.
        frames: How the run's frames are made, if that is known.
        model: The config of the run's model, or None if it has none.
        is_fine_tuning: The run starts training from these weights, so the layers of another sensor may yet learn.
    """
    compare_with_checkpoint(frames, checkpoint, path)
    if model is not None and not is_fine_tuning:
        compare_switches(model, checkpoint, path)
