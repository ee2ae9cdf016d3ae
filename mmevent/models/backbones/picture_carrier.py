"""Bringing a picture up to date with the events that followed it."""

import torch
from torch import Tensor, nn

from mmevent.representations.base import PolarityLayout, polarity_channels
from mmevent.runtime.picture_input import FRESHEST

CarrierState = tuple[Tensor, Tensor, Tensor]
"""The change of each pixel's log brightness since its picture arrived, and the last frame's picture and freshness."""

_USUAL_THRESHOLD = 0.2
_LOG_OFFSET = 5  # A sensor's response flattens in the dark. Without it, a black pixel could never brighten.
_LARGEST_CHANGE = 6  # More than from black to white. A hot pixel would overflow without it.
_WHITE = 255


class PictureCarrier(nn.Module):
    """Adds up each pixel's events since its picture arrived, and changes the picture's brightness by that much.

    An event says that the log brightness has changed by the sensor's threshold. That step is learnt, for each channel.

    Args:
        event_channels: How many channels of the frames hold events.
        polarity_layout: How those tell OFF from ON. It gives the steps their first signs.
    """

    def __init__(self, event_channels: int, polarity_layout: PolarityLayout) -> None:
        super().__init__()
        steps = torch.full((event_channels,), _USUAL_THRESHOLD)
        if polarity_layout != 'signed':
            off_channels, _ = polarity_channels(polarity_layout, event_channels)
            steps[off_channels] = -_USUAL_THRESHOLD
        self.steps = nn.Parameter(steps)

    def forward(
        self, events: Tensor, pictures: Tensor, freshness: Tensor, state: CarrierState | None
    ) -> tuple[Tensor, CarrierState]:
        """Give the pictures as they would look at each frame's end. The arguments are (B, T, C, H, W) clips."""
        changes = (events * self.steps.view(-1, 1, 1)).sum(2, keepdim=True)
        if state is None:
            state = (torch.zeros_like(changes[:, 0]), torch.zeros_like(pictures[:, 0]), torch.zeros_like(changes[:, 0]))
        total, last_picture, last_freshness = state
        totals = []
        for change, picture, now_fresh in zip(changes.unbind(1), pictures.unbind(1), freshness.unbind(1)):
            # Each pixel decides for itself, since the tiles of a mosaic have pictures of their own.
            has_aged = (now_fresh <= last_freshness) & (now_fresh < FRESHEST)
            # The age alone cannot tell: a camera that is a little faster than the frames gives ever older new pictures.
            is_unchanged = (picture - last_picture).abs().sum(1, keepdim=True) == 0
            total = (total + change) * (has_aged & is_unchanged)
            totals.append(total)
            last_picture = picture
            last_freshness = now_fresh
        factors = torch.stack(totals, 1).clamp(-_LARGEST_CHANGE, _LARGEST_CHANGE).exp()
        carried = (pictures + _LOG_OFFSET) * factors - _LOG_OFFSET
        # Views would keep the whole batch alive, and put it into checkpoints.
        return carried.clamp(0, _WHITE), (total, last_picture.clone(), last_freshness.clone())
