"""The example in ``ClipModel``'s docstring: a model that learns a dense layer from every frame."""

import inspect
import textwrap

import numpy as np
import pytest
import torch

from mmevent import ClipIndex, ClipModel, ClipTransform, ConvGRU, Layer
from tests.helpers import collate, dataset, pipeline, write_recording


class AddGrey(ClipTransform):
    """Gives each frame a picture whose pixels all hold the frame's number."""

    def transform(self, clip):
        numbers = np.arange(clip['index'].start, clip['index'].stop, dtype=np.float32)
        clip['layers'] = dict(grey=Layer(numbers[:, None, None] * np.ones((30, 40), np.float32)))
        return clip


@pytest.fixture
def painter():
    names = dict(ClipModel=ClipModel, ConvGRU=ConvGRU, nn=torch.nn, torch=torch)
    exec(textwrap.dedent(inspect.getdoc(ClipModel).partition('::\n')[2]), names)
    return names['Painter']()


@pytest.fixture
def batch(tmp_path):
    """Two clips, of four frames and of two. The last frame of each is the only one with a box."""
    write_recording(tmp_path, 'a', [200_000, 300_000])
    data = dataset(tmp_path, clip_length=4, pipeline=pipeline(AddGrey()))
    return collate([data[ClipIndex(0, 0, 4)], data[ClipIndex(0, 4, 6)]])


@pytest.mark.parametrize(('labelled_only', 'frames'), [(False, range(6)), (True, (3, 5))])
def test_it_trains_on_every_frame_unless_told_otherwise(painter, batch, labelled_only, frames):
    for parameter in painter.head.parameters():
        torch.nn.init.zeros_(parameter)
    if labelled_only:
        painter.trains_on_labelled_only = True
    losses = painter(**painter.data_preprocessor(batch), mode='loss')
    assert losses['loss'].item() == pytest.approx(np.mean(frames))


def test_each_sample_gets_the_outputs_of_its_own_frames(painter, batch):
    data = painter.data_preprocessor(batch)
    whole = painter(data['inputs'])['grey'].unflatten(0, (2, 4))
    long, short = painter(**data, mode='predict')
    torch.testing.assert_close(long.pred_frames['grey'], whole[0])
    torch.testing.assert_close(short.pred_frames['grey'], whole[1, :2])
    assert whole.shape[2:] == (30, 40)
