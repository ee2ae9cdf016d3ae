"""Finding the videos of a dataset, ours or anyone's."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from mmevent.datasets.concat.dataset import ConcatEventDataset
from mmevent.datasets.event_video_dataset import EventVideoDataset
from mmevent.structures import ClipIndex
from mmevent.utils.errors import InputError


class Videos(NamedTuple):
    """The videos of a dataset.

    Attributes:
        lengths: The frames of each video.
        step: Frames in one item of the dataset.
        key: From (video, first frame, lane) to what the dataset's ``__getitem__`` takes.
        parts: The part of each video, where a dataset has several. No batch has videos of two parts.
    """

    lengths: Sequence[int]
    step: int
    key: Callable[[int, int, int], Any]
    parts: Sequence[int] | None = None


def wrapped_datasets(dataset: Any) -> Iterator[Any]:
    """Give the datasets inside wrappers such as ``ConcatDataset``. A plain dataset gives itself."""
    if hasattr(dataset, 'test_mode') or not (hasattr(dataset, 'datasets') or hasattr(dataset, 'dataset')):
        yield dataset
    else:
        for inner in getattr(dataset, 'datasets', None) or [dataset.dataset]:
            yield from wrapped_datasets(inner)


def find_videos(dataset: Any, skip_lead_in: bool = False) -> Videos:
    """Find how long each video of a test dataset is, and how to ask for its frames."""
    parts = list(wrapped_datasets(dataset))
    if not all(getattr(part, 'test_mode', True) for part in parts):
        raise InputError("VideoSampler is for testing. Set the dataset's test_mode=True, or train with ClipSampler.")
    if isinstance(dataset, EventVideoDataset):
        return _recordings(dataset, skip_lead_in)
    if isinstance(dataset, ConcatEventDataset):
        return _recordings_of_parts(dataset, skip_lead_in)
    if any(isinstance(part, EventVideoDataset | ConcatEventDataset) for part in parts):
        raise InputError(
            f'VideoSampler cannot reach into {type(dataset).__name__}. '
            'Use ConcatEventDataset, or give data_root a list of folders.'
        )
    if all(hasattr(part, 'get_len_per_video') for part in parts):
        if parts[0] is not dataset:
            raise InputError(f'{type(dataset).__name__} cannot pass on (video, frame). Test its datasets one by one.')
        # A single-object-tracking set counts frames in len(), and videos in num_videos.
        if hasattr(dataset, 'num_videos'):
            count = dataset.num_videos
        else:
            count = len(dataset)
        lengths = [dataset.get_len_per_video(video) for video in range(count)]
        return Videos(lengths, 1, lambda video, frame, _: (video, frame))
    videos = _group_frames(dataset)
    return Videos([len(video) for video in videos], 1, lambda video, frame, _: videos[video][frame])


def _recordings(dataset: EventVideoDataset, skip_lead_in: bool) -> Videos:
    dataset.full_init()
    ends = [len(recording) for recording in dataset.recordings]
    step = dataset.clip_length
    skipped = [0] * len(ends)
    if skip_lead_in:
        skipped = [max(int(recording.labelled.argmax()) + 1 - step, 0) for recording in dataset.recordings]

    def index(video: int, offset: int, lane: int) -> ClipIndex:
        start = skipped[video] + offset
        stop = min(start + step, ends[video])
        return ClipIndex(video, start, stop, first=offset == 0, seed=video, lane=lane, streamed=True)

    return Videos([end - first for end, first in zip(ends, skipped)], step, index)


def _recordings_of_parts(dataset: ConcatEventDataset, skip_lead_in: bool) -> Videos:
    """Give each part the clips and the seeds that it has alone."""
    dataset.full_init()
    of_parts = [_recordings(part, skip_lead_in) for part in dataset.datasets]
    lengths: list[int] = []
    parts = []
    for part, videos in enumerate(of_parts):
        lengths += videos.lengths
        parts += [part] * len(videos.lengths)

    def index(video: int, offset: int, lane: int) -> ClipIndex:
        part, own_video = dataset.locate(video)
        return of_parts[part].key(own_video, offset, lane)._replace(video=video)

    return Videos(lengths, dataset.clip_length, index, parts)


def _group_frames(dataset: Any) -> list[list[int]]:
    """List the indices of a frame-level dataset, video by video and in the order of ``frame_id``."""
    videos: list[dict[int, int]] = []
    current: dict[Any, dict[int, int]] = {}
    previous_frame = -1
    for index in range(len(dataset)):
        info = {}
        if hasattr(dataset, 'get_data_info'):
            info = dataset.get_data_info(index)
        if 'frame_id' not in info and 'video_id' not in info:
            raise InputError(
                f'VideoSampler cannot find the videos of {type(dataset).__name__}. '
                'It needs get_len_per_video, or frame_id or video_id in get_data_info.'
            )
        video = info.get('video_id')
        frame = info.get('frame_id', index)
        # An id can come again in a concatenation. Without ids, a video ends where frame_id stops rising.
        if video not in current or frame in current[video] or (video is None and frame <= previous_frame):
            current[video] = {}
            videos.append(current[video])
        current[video][frame] = index
        previous_frame = frame
    ordered = []
    for frames in videos:
        ordered.append([frames[frame] for frame in sorted(frames)])
    return ordered
