"""The sampler's request for one clip."""

from typing import NamedTuple


class ClipIndex(NamedTuple):
    """Tells a worker which frames to load for one row of a batch, and which seed to use.

    Attributes:
        video: The number of the recording in the dataset.
        start, stop: The frames [start, stop) of the video.
        first: Whether the model starts this clip with a fresh state.
        seed: The source of every random draw. It is the same along one streamed run of a video.
        lane: The row of the batch, counted over all ranks, under which the state is kept.
        streamed: Whether a later clip may continue this one.

    Example:
        The first five frames of a dataset's third recording::

            item = dataset[ClipIndex(video=2, start=0, stop=5)]
    """

    video: int
    start: int
    stop: int
    first: bool = True
    seed: int = 0
    lane: int = 0
    streamed: bool = False
