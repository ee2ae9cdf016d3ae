"""Swapping or blanking the polarities of rendered frames, in NumPy or in torch."""

from mmevent.representations.base import PolarityLayout, polarity_channels
from mmevent.structures.axis_order import Frames

PolarityMap = tuple[int | None, int | None]
"""Which polarity of the input the output shows as OFF and which as ON. None shows nothing."""
SAME_POLARITY: PolarityMap = (0, 1)


def map_polarity(source: Frames, target: Frames, layout: PolarityLayout, polarity: PolarityMap) -> None:
    """Fill ``target`` with the (T, C, H, W) frames of ``source``, their polarities swapped or blanked."""
    if layout == 'signed':
        target[:] = _map_signs(source, polarity)
        return
    channels = polarity_channels(layout, source.shape[1])
    for written, shown in zip(channels, polarity):
        if shown is None:
            target[:, written] = 0
        else:
            target[:, written] = source[:, channels[shown]]


def _map_signs(frames: Frames, polarity: PolarityMap) -> Frames:
    shown_as_off, shown_as_on = polarity
    if shown_as_off == 1 or shown_as_on == 0:
        if str(frames.dtype) in ('int8', 'torch.int8'):
            frames = frames.clip(-127, None)  # -(-128) would stay negative.
        frames = -frames
    if shown_as_off is None:
        frames = frames.clip(0, None)
    if shown_as_on is None:
        frames = frames.clip(None, 0)
    return frames
