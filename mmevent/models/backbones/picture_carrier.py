"""Bringing a picture up to date with the events that followed it."""

import torch
from torch import Tensor, nn

from mmevent.checkpoints.frame_record import Record
from mmevent.representations.base import PolarityLayout, polarity_channels
from mmevent.runtime.picture_input import FRESHEST
from mmevent.utils.errors import warn
from mmevent.utils.registry import REPRESENTATIONS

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


def question_carried_frames(model: nn.Module, frames: Record | None) -> None:
    """Warn if a model carries pictures forward by frames whose sum is not the count of the events between them."""
    if frames is None or not any(isinstance(module, PictureCarrier) for module in model.modules()):
        return
    causes = []
    for representation in frames['representations']:
        if getattr(REPRESENTATIONS.get(representation['type']), 'holds_ages', False):
            causes.append(f'{representation["type"]} holds ages, and not counts')
    if frames['window_events']:
        causes.append(f'each frame shows the last {frames["window_events"]:,} events, however old')
    elif frames['window'] != frames['frame_period']:
        causes.append(f'a window of {frames["window"]:,} us comes every {frames["frame_period"]:,} us')
    mean = getattr(getattr(model, 'data_preprocessor', None), 'mean', None)
    if mean is not None and mean.any():
        causes.append("the preprocessor's mean is taken off pixels without events too")
    if causes:
        warn(
            f'model.backbone.carry_pictures needs frames that count each event once, but {", and ".join(causes)}. '
            'So the carried pictures are wrong. For a new training, change that, or turn carry_pictures off.'
        )
