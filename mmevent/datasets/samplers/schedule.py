"""The training schedule: a pure function of (seed, epoch, step, lane). It knows nothing of ranks or workers."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mmevent.datasets.clip_table import ClipTable, for_each_mask, stream_segments
from mmevent.datasets.concat.dataset import JoinedClips
from mmevent.datasets.samplers.shares import Pieces, Shares, ordered
from mmevent.structures import ClipIndex
from mmevent.utils.seeds import derive_seed


class Segments:
    """The stretches of all videos that streamed lanes follow, and how many clips each is cut into."""

    def __init__(self, labelled: Sequence[np.ndarray], clip_length: int) -> None:
        per_video = for_each_mask(lambda mask: stream_segments(mask, clip_length), labelled)
        self.videos = np.repeat(np.arange(len(per_video)), [len(segments) for segments in per_video])
        self.starts, self.stops = np.concatenate(per_video).T
        self.clip_counts = (self.stops - self.starts + clip_length - 1) // clip_length
        self.num_clips = int(self.clip_counts.sum())


class Schedule:
    """Fills ``lanes`` rows, counted over all ranks, at each step of an epoch.

    Random lanes deal out a shuffled list of clips. For streamed lanes, the shuffled segments are joined into one
    sequence of clips, and each lane takes an equal stretch of it. Both wrap around at their end.

    Args:
        segments: None if no lane is streamed.
        random_lanes: How many lanes are random. They are spread evenly, so every rank gets its share.
        random_shares, stream_shares: Where parts have weights, these choose just the clips that an epoch has room for.
    """

    def __init__(
        self,
        clips: ClipTable | JoinedClips,
        segments: Segments | None,
        lanes: int,
        random_lanes: int,
        drop_last: bool,
        random_shares: Shares | None = None,
        stream_shares: Shares | None = None,
    ) -> None:
        self._random_shares = random_shares
        self._stream_shares = stream_shares
        self._clips = clips
        self._segments = segments
        self._lanes = lanes
        self._random_lanes = random_lanes
        if segments is None:
            clips_per_epoch = len(clips)
            rows = lanes
        else:
            clips_per_epoch = segments.num_clips
            rows = lanes - random_lanes
        if drop_last:
            steps = clips_per_epoch // rows
        else:
            steps = math.ceil(clips_per_epoch / rows)
        self.steps = max(steps, 1)

    def epoch(self, seed: int, epoch: int, shuffle: bool) -> Callable[[int, int], ClipIndex]:
        """Give the function from (step, lane) to a clip of this epoch."""
        random_clip = None
        streamed_clip = None
        if self._random_lanes:
            random_clip = self._random_clips(seed, epoch, shuffle)
        if self._segments is not None:
            streamed_clip = self._streamed_clips(seed, epoch, shuffle)

        def clip(step: int, lane: int) -> ClipIndex:
            random_before = lane * self._random_lanes // self._lanes
            random_with_this = (lane + 1) * self._random_lanes // self._lanes
            if random_with_this > random_before:
                assert random_clip is not None
                return random_clip(step * self._random_lanes + random_before, lane)
            assert streamed_clip is not None
            return streamed_clip((lane - random_before) * self.steps + step, lane)

        return clip

    def _random_clips(self, base_seed: int, epoch: int, shuffle: bool) -> Callable[[int, int], ClipIndex]:
        seed = derive_seed(base_seed, epoch, 'random')
        if self._random_shares is None:
            order = ordered(len(self._clips), shuffle, seed)
        else:
            room = self.steps * self._random_lanes
            drawn = self._random_shares.draw(room, derive_seed(base_seed, 'random'), epoch, shuffle)
            order = drawn.units[ordered(room, shuffle, seed)]

        def clip(position: int, lane: int) -> ClipIndex:
            video, start, stop = self._clips[int(order[position % len(order)])]
            return ClipIndex(video, start, stop, first=True, seed=derive_seed(seed, position), lane=lane)

        return clip

    def _streamed_clips(self, base_seed: int, epoch: int, shuffle: bool) -> Callable[[int, int], ClipIndex]:
        assert self._segments is not None
        segments = self._segments
        length = self._clips.length
        seed = derive_seed(base_seed, epoch, 'stream')
        if self._stream_shares is None:
            pieces = Pieces(np.arange(len(segments.videos)), np.zeros_like(segments.videos), segments.clip_counts)
        else:
            room = self.steps * (self._lanes - self._random_lanes)
            pieces = self._stream_shares.draw(room, derive_seed(base_seed, 'stream'), epoch, shuffle)
        order = ordered(len(pieces.units), shuffle, seed)
        offsets = np.concatenate([[0], np.cumsum(pieces.counts[order])])
        num_clips = int(offsets[-1])

        def clip(position: int, lane: int) -> ClipIndex:
            place = int(offsets.searchsorted(position % num_clips, 'right')) - 1
            piece = order[place]
            segment = pieces.units[piece]
            into_piece = position % num_clips - int(offsets[place])
            into_run = min(into_piece, position % self.steps)  # A lane's stretch may begin inside a segment.
            into_segment = int(pieces.skipped[piece]) + into_piece
            start = int(segments.starts[segment]) + into_segment * length
            stop = min(start + length, int(segments.stops[segment]))
            run_seed = derive_seed(seed, position - into_run)
            return ClipIndex(int(segments.videos[segment]), start, stop, into_run == 0, run_seed, lane, streamed=True)

        return clip
