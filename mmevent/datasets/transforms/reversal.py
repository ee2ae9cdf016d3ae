"""Playing a clip, or a streamed run of clips, backwards."""

from collections.abc import Sequence

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.pipeline_steps import run_steps
from mmevent.datasets.reversed_recording import ReversedRecording
from mmevent.datasets.transforms.base import Clip, RandomClipTransform, check_training
from mmevent.structures import ClipIndex
from mmevent.utils.typecheck import checked


@TRANSFORMS.register_module()
@checked
class ClipTimeReversal(RandomClipTransform):
    """Plays the clip backwards, with ON and OFF swapped. A streamed run goes backwards through its recording.

    Each labelled frame then shows the events after its label, so that the box is again at the frame's end. The pipeline
    turns the recording round before it is loaded, so the step may stand anywhere, and pictures follow.

    Args:
        prob: The chance that it is applied to a clip. Each tile of a mosaic draws for itself.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Half of the clips, as in LEOD::

            dict(type='ClipTimeReversal', prob=0.5)
    """

    is_for_training = True

    def __init__(self, prob: float = 0.5, lanes: str = 'all') -> None:
        super().__init__(prob, lanes)

    def transform(self, clip: Clip) -> Clip:
        if self in clip.get('reversals', ()) or clip.get('is_partner'):
            return clip
        check_training(self, clip)
        return super().transform(clip)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        """Begin again, backwards. It comes to this only where no pipeline has seen the step, as in a user's wrapper."""
        if isinstance(clip['recording'], ReversedRecording):
            return clip
        backwards = run_steps(clip['earlier_steps'], clip['partners'].reverse(clip))
        return dict(backwards, draws=clip['draws'])


def goes_backwards(steps: Sequence[ClipTimeReversal], index: ClipIndex) -> bool:
    """Draw as these steps of a pipeline would, and tell whether the clip is reversed after them all."""
    drawing = dict(index=index, draws=())
    return sum(step._rng_if_applied(drawing) is not None for step in steps) % 2 == 1
