"""Giving each frame the picture that a model should make of it."""

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.layers import Layer
from mmevent.datasets.recording import Recording
from mmevent.datasets.transforms.base import Clip, ClipTransform
from mmevent.datasets.transforms.pictures import frame_ends
from mmevent.structures.layer_data import TARGET_PICTURE
from mmevent.utils.errors import InputError

_LONGEST_WAIT = 1000
"""By how many microseconds a picture may be older than its frame's end."""


@TRANSFORMS.register_module()
class LoadTargetPictures(ClipTransform):
    """Adds the layer 'grey': the recording's own picture at each frame's end, as uint8.

    Each frame must end on a picture, as those of the layouts 'generated_scenes' and 'simulated_coco' do.

    Example:
        In a pipeline, anywhere between ``LoadEventClip`` and ``PackClipInputs``::

            dict(type='LoadTargetPictures')
    """

    def transform(self, clip: Clip) -> Clip:
        recording: Recording = clip['recording']
        ends = frame_ends(recording, clip['index'].start, clip['index'].stop)
        values = np.stack([_picture_at(recording, end) for end in ends.tolist()])
        clip['layers'] = {**clip['layers'], TARGET_PICTURE: Layer(values, grid='sensor')}
        return clip


def _picture_at(recording: Recording, time: int) -> np.ndarray:
    pictures = recording.pictures
    if pictures is not None:
        number = int(np.searchsorted(pictures.times, time, 'right')) - 1
        if number >= 0 and time - pictures.times[number] <= _LONGEST_WAIT:
            picture = pictures.read(number)
            if picture.ndim == 3:
                return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
            return picture
    raise InputError(
        f'LoadTargetPictures needs a picture at the end of each frame, but {recording.name} has none at t={time} us. '
        "Use the layout 'generated_scenes', or 'simulated_coco' with one frame for each picture."
    )
