"""Transforms of whole clips. ``docs/reference/transforms.md`` lists them, and the keys of the dict they pass on."""

from mmevent.datasets.transforms.base import ClipTransform, RandomClipTransform
from mmevent.datasets.transforms.crops import ClipCrop, ClipMinIoURandomCrop, ClipRandomZoom
from mmevent.datasets.transforms.geometric import (
    ClipPad,
    ClipRandomAffine,
    ClipRandomErase,
    ClipRandomFlip,
    ClipRandomRotate,
    ClipResize,
)
from mmevent.datasets.transforms.loading import LoadEventClip
from mmevent.datasets.transforms.mixing import ClipMixUp, ClipMosaic, JoiningTransform
from mmevent.datasets.transforms.noise import EventBackgroundNoise, EventHotPixels, EventRain
from mmevent.datasets.transforms.packing import PackClipInputs, PackFrameInputs
from mmevent.datasets.transforms.pictures import LoadPictures
from mmevent.datasets.transforms.rendering import RenderClip
from mmevent.datasets.transforms.reversal import ClipTimeReversal
from mmevent.datasets.transforms.sensor_response import (
    EventGainJitter,
    EventPolarityInversion,
    EventPolaritySuppression,
    EventRandomDrop,
)
from mmevent.datasets.transforms.target_pictures import LoadTargetPictures
from mmevent.datasets.transforms.wrappers import ClipRandomApply, ClipRandomChoice

__all__ = [
    'ClipCrop',
    'ClipMinIoURandomCrop',
    'ClipMixUp',
    'ClipMosaic',
    'ClipPad',
    'ClipRandomAffine',
    'ClipRandomApply',
    'ClipRandomChoice',
    'ClipRandomErase',
    'ClipRandomFlip',
    'ClipRandomRotate',
    'ClipRandomZoom',
    'ClipResize',
    'ClipTimeReversal',
    'ClipTransform',
    'EventBackgroundNoise',
    'EventGainJitter',
    'EventHotPixels',
    'EventPolarityInversion',
    'EventPolaritySuppression',
    'EventRain',
    'EventRandomDrop',
    'JoiningTransform',
    'LoadEventClip',
    'LoadPictures',
    'LoadTargetPictures',
    'PackClipInputs',
    'PackFrameInputs',
    'RandomClipTransform',
    'RenderClip',
]
