"""The network that keeps a picture up to date.

Events say how each pixel's log brightness has changed, so adding them up keeps a known picture sharp. What is left to
learn is the picture that was there before, and the errors of that sum. A small U-Net says how the picture's slopes
should change, and integrating those fills flat areas far beyond what the U-Net sees.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmevent.models.reconstruction.slopes import integrate, slopes_of

State = tuple[Tensor, ...]
"""The picture, as (N, 1, H, W) of log brightness, and the two memories."""

STRIDE = 8
CUES_BESIDE_BINS = 8
_USUAL_THRESHOLD = 0.25
_MOST_EVENTS = 24
"""A pixel's events in one step count as no more than this."""
_CONTROLS = 6


def _squashed(values: Tensor) -> Tensor:
    """Keep small values, and let large ones grow only as their square root."""
    return values * values.abs().add_(1).rsqrt_()


def _spread_out(features: Tensor) -> Tensor:
    """Do what ``pixel_shuffle`` by 2 does, with one copy from channels last where that takes two."""
    batch, _, height, width = features.shape
    blocks = features.unflatten(1, (-1, 2, 2)).permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, -1, 2 * height, 2 * width)


def _centred(slopes: Tensor) -> Tensor:
    """Move slopes from between the pixels onto them."""
    across = functional.pad(slopes[:, :1, :, :-1], (1, 0))
    down = functional.pad(slopes[:, 1:, :-1], (0, 0, 1, 0))
    return (slopes + torch.cat([across, down], 1)) / 2


def _busiest_neighbour(counts: Tensor) -> Tensor:
    padded = functional.pad(counts, (1, 1, 1, 1))
    in_row = torch.maximum(padded[..., 1:-1, :-2], padded[..., 1:-1, 2:])
    in_column = torch.maximum(padded[..., :-2, 1:-1], padded[..., 2:, 1:-1])
    return torch.maximum(in_row, in_column)


def _event_cues(histogram: Tensor) -> tuple[Tensor, Tensor]:
    """Give each pixel's ON events less its OFF events, and the channels that the U-Net gets of the events."""
    off, on = histogram.chunk(2, 1)
    counts = histogram.sum(1, keepdim=True)
    # A hot pixel fires alone, so none counts for much more than its neighbours.
    believed = torch.minimum(counts, 1 + 2 * _busiest_neighbour(counts)).clamp(max=_MOST_EVENTS)
    signed = (on - off) * (believed / counts.clamp(min=1))
    change = signed.sum(1, keepdim=True)
    # Where an edge's late events lie to one side of its early ones, it moves that way.
    lateness = torch.linspace(-1, 1, signed.shape[1], device=signed.device).view(-1, 1, 1)
    trend = (signed * lateness).sum(1, keepdim=True)
    heading = change * _centred(slopes_of(trend)) - trend * _centred(slopes_of(change))
    return change, torch.cat([signed, believed / 2, heading], 1)


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2)
    nn.init.kaiming_normal_(convolution.weight, a=0.5)
    return nn.Sequential(convolution, nn.ReLU(inplace=True))


class _Level(nn.Module):
    """Halves the size of the features, and joins them with a gated memory."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.halve = _convolution(inputs, channels, stride=2)
        self.join = _convolution(2 * channels, channels)
        self.gates = nn.Conv2d(channels, 2 * channels, 1)

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        features = self.halve(features)
        joined = self.join(torch.cat([features, memory], 1))
        admit, candidate = self.gates(joined).chunk(2, 1)
        memory = memory + admit.sigmoid() * (candidate.tanh() - memory)
        return features + joined + memory, memory


class ReconstructionNetwork(nn.Module):
    """One step from a histogram of events and a state to the next state. Sides must be multiples of ``STRIDE``."""

    def __init__(self, bins: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.widths = widths
        fine, middle, coarse = widths
        self.stem = _convolution(bins + CUES_BESIDE_BINS, fine, kernel=4, stride=2)
        self.middle = _Level(fine, middle)
        self.coarse = _Level(middle, coarse)
        self.from_coarse = nn.Sequential(_convolution(coarse, coarse), nn.Conv2d(coarse, middle, 1))
        self.from_middle = nn.Sequential(_convolution(middle, middle), nn.Conv2d(middle, fine, 1))
        self.from_fine = _convolution(fine, fine)
        self.head = nn.Conv2d(fine, 4 * _CONTROLS, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def fresh_state(self, histogram: Tensor) -> State:
        """Give the state before any event."""
        batch, _, height, width = histogram.shape
        picture = histogram.new_zeros(batch, 1, height, width, dtype=torch.float32)
        middle = picture.new_zeros(batch, height // 4, width // 4, self.widths[1])
        coarse = picture.new_zeros(batch, height // 8, width // 8, self.widths[2])
        return picture, middle.permute(0, 3, 1, 2), coarse.permute(0, 3, 1, 2)

    def forward(self, histogram: Tensor, state: State) -> State:
        picture, middle_memory, coarse_memory = state
        change, event_cues = _event_cues(histogram)
        summed = picture + _USUAL_THRESHOLD * change
        slopes = slopes_of(summed)

        # Gradients through these cues would cost much, and add little to those through the picture itself.
        known = 4 * slopes.detach()
        agreement = 2 * change * _centred(slopes_of(picture.detach()))
        cues = _squashed(torch.cat([event_cues, change, known, agreement], 1))
        fine = self.stem(cues.contiguous(memory_format=torch.channels_last))
        middle, middle_memory = self.middle(fine, middle_memory)
        coarse, coarse_memory = self.coarse(middle, coarse_memory)
        middle = functional.interpolate(self.from_coarse(coarse), scale_factor=2.0).add_(middle)
        fine = functional.interpolate(self.from_middle(middle), scale_factor=2.0).add_(fine)
        controls = _spread_out(self.head(self.from_fine(fine) + fine))

        added, per_event, doubt, fade = controls.split([2, 2, 1, 1], 1)
        correction = 0.05 * (added + per_event * _squashed(change)) - (doubt - 2).sigmoid() * slopes
        picture = summed * (4 - fade).sigmoid() + integrate(correction)
        return picture - picture.mean((2, 3), keepdim=True), middle_memory, coarse_memory
