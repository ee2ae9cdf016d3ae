"""Finding the boxes of one frame without waiting for the device that holds them."""

import torch
from mmengine.structures import InstanceData
from torch.utils.weak import WeakIdKeyDictionary

_on_host: WeakIdKeyDictionary = WeakIdKeyDictionary()
"""For a ``frame_inds`` on a device: its version, which any change in place raises, and its values on the host."""


def remember_frames(on_host: InstanceData, moved: InstanceData) -> None:
    """Note that the boxes of ``moved`` are those of ``on_host``, so that the host knows the frame of each."""
    if 'frame_inds' not in on_host or moved.frame_inds is on_host.frame_inds:
        return
    if on_host.frame_inds.device.type == 'cpu' and not moved.frame_inds.is_inference():  # That has no version.
        _on_host[moved.frame_inds] = (moved.frame_inds._version, on_host.frame_inds.clone())


def of_frame(instances: InstanceData, frame: int) -> InstanceData:
    """Copy out the boxes of one frame."""
    frame_inds = instances.frame_inds
    if frame_inds in _on_host:
        version, frames = _on_host[frame_inds]
        if version == frame_inds._version:
            rows = torch.nonzero(frames == frame)[:, 0]
            return instances[rows.to(frame_inds.device, non_blocking=True)]
    return instances[frame_inds == frame]
