"""The demo's trained detector with random weights for pictures, so that its boxes depend on each of their pixels."""

import numpy as np
import torch
from mmdet.registry import MODELS

from mmevent.checkpoints.reading import read_checkpoint, weights_of
from mmevent.config import load_config
from mmevent.config.source_text import as_source
from tests.helpers import pipeline

EVENT_CHANNELS = 4


def random_pictures(count, size, colour=False, seed=0):
    shape = (count, size[1], size[0], 3) if colour else (count, size[1], size[0])
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def fused_model(trained, folder, dataset=None, model=None, scaling=None, colour=False, is_gated=True, carries=False):
    """Write a config and its weights. A model that is not gated takes the pictures as further channels of its stem."""
    picture_channels = 4 if colour else 2
    backbone = dict(in_channels=EVENT_CHANNELS + picture_channels)
    scaling = dict(scaling or {})
    if is_gated:
        backbone.update(type='FusionBackbone', picture_channels=picture_channels, carry_pictures=carries)
    elif 'std' in scaling:
        scaling['std'] = [*scaling['std'], *[2.0] * picture_channels]
    steps = pipeline(dict(type='LoadPictures', colour=colour))
    changes = dict(
        _base_=[str(trained / 'config.py')],
        test_dataloader=dict(dataset={'pipeline': steps, **(dataset or {})}),
        model=dict(model or {}, backbone=backbone, data_preprocessor=scaling),
    )
    config = folder / 'fused.py'
    config.write_text(''.join(f'{name} = {as_source(value)}\n' for name, value in changes.items()))

    torch.manual_seed(0)
    weights = MODELS.build(load_config(config).model).state_dict()
    for name, values in weights_of(read_checkpoint(trained / 'model.pth')).items():
        if values.shape == weights[name].shape:
            weights[name] = values
        else:
            weights[name] *= 1e-3  # Grey values are far larger than counts of events.
            weights[name][:, :EVENT_CHANNELS] = values
    torch.save(dict(state_dict=weights), folder / 'fused.pth')
    return config, folder / 'fused.pth'
