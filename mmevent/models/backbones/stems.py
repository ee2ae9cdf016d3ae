"""Fitting a backbone's first convolution, its stem, to frames of any number of channels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from mmdet.models.backbones.csp_darknet import Focus
from mmengine.logging import print_log
from torch import Tensor, nn

from mmevent.utils.errors import InputError


def _stem_of(backbone: nn.Module) -> tuple[nn.Conv2d | None, int]:
    """Find the stem, and how many pixels it sees side by side: YOLOX stacks 2x2 of them along the channels."""
    for module in backbone.modules():
        if isinstance(module, Focus):
            return module.conv.conv, 4
        if isinstance(module, nn.Conv2d):
            return module, 1
    return None, 1


def _spread(weight: Tensor, in_channels: int, pixels: int) -> Tensor:
    """Share the sum over the input channels equally among the new ones, which keeps the response to a uniform input."""
    total = weight.unflatten(1, (pixels, -1)).sum(2, keepdim=True)
    return (total * (pixels / in_channels)).repeat(1, 1, in_channels // pixels, 1, 1).flatten(1, 2)


def _fit_loaded_weight(stem: nn.Conv2d, weights: dict[str, Tensor], prefix: str, pixels: int) -> None:
    weight = weights.get(f'{prefix}weight')
    if weight is None or weight.shape == stem.weight.shape or weight.ndim != 4 or weight.shape[1] % pixels:
        return
    fitted = _spread(weight, stem.in_channels, pixels)
    if fitted.shape == stem.weight.shape:
        weights[f'{prefix}weight'] = fitted
        channels = f'from {weight.shape[1] // pixels} to {stem.in_channels // pixels}'
        print_log(f'{prefix}weight is spread {channels} input channels.', 'current')


class _FitOnLoading:
    def __init__(self, pixels: int) -> None:
        self._pixels = pixels

    def __call__(self, stem: nn.Conv2d, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
        _fit_loaded_weight(stem, weights, prefix, self._pixels)


def keep_pretrained_stem(backbone: nn.Module) -> None:
    """Let the stem load weights that were trained for another number of channels, which MMEngine would drop."""
    stem, pixels = _stem_of(backbone)
    if stem is not None and stem.groups == 1:
        stem._register_load_state_dict_pre_hook(_FitOnLoading(pixels), with_module=True)


def fit_stem(backbone: nn.Module, config: Mapping[str, Any], in_channels: int | None) -> int:
    """Make a stock backbone take ``in_channels``, whether or not it has such a setting. Gives what it then takes."""
    stem, pixels = _stem_of(backbone)
    if config.get('in_channels'):
        current = config['in_channels']
    elif stem is None:
        current = 3
    else:
        current = stem.in_channels // pixels
    if in_channels not in (None, current):
        if 'in_channels' in config:
            raise InputError(
                f'in_channels is {in_channels}, but {current} in the inner backbone. Give just one of them.'
            )
        if stem is None or stem.groups != 1:
            raise InputError(f"{type(backbone).__name__} has no plain stem. Set in_channels in the backbone's config.")
        stem.in_channels = in_channels * pixels
        stem.weight = nn.Parameter(_spread(stem.weight.detach(), stem.in_channels, pixels), stem.weight.requires_grad)
        if not config.get('pretrained'):  # timm's backbones have loaded their weights by now.
            stem.reset_parameters()
    keep_pretrained_stem(backbone)
    return in_channels or current


def feature_widths(owner: nn.Module, extract: Callable[[Tensor], Sequence[Tensor]], in_channels: int) -> list[int]:
    """Measure the channels of each map that ``extract``, a part of ``owner``, gives."""
    owner.eval()
    with torch.no_grad():
        widths = [level.shape[1] for level in extract(torch.zeros(1, in_channels, 128, 128))]
    owner.train()
    return widths
