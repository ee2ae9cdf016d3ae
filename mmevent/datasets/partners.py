"""Other clips of a dataset, for a transform that joins or reverses clips. They follow from the clip's index alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmevent.datasets.clip_table import ClipTable, stream_segments
from mmevent.datasets.pipeline import describe_clip
from mmevent.datasets.pipeline_steps import run_steps
from mmevent.datasets.recording import Recording
from mmevent.datasets.reversed_recording import ReversedRecording, label_shift
from mmevent.datasets.transforms.base import up_to_date
from mmevent.datasets.transforms.joining import Partner
from mmevent.datasets.transforms.reversal import goes_backwards
from mmevent.events.windows import Window
from mmevent.structures import ClipIndex
from mmevent.utils.errors import InputError, warn

_LEAST_COVER = 0.75
"""On a streamed lane, a partner covers this share of what it could. Else recordings of one length would run in step."""
_SHARED_KEYS = ('dataset', 'render_on_device', 'lookback', 'coming_representation', 'reversals', 'partners')


def _unloaded(like: dict[str, Any], recording: Recording, index: ClipIndex, clip_length: int) -> dict[str, Any]:
    """Make the dict that the pipeline of the clip ``like`` starts from, for other frames."""
    shared = {key: like[key] for key in _SHARED_KEYS if key in like}
    return dict(describe_clip(recording, index, clip_length), **shared)


def _has_labels_backwards(recording: Recording) -> bool:
    return bool(recording.labelled[: len(recording) - label_shift(recording)].any())


class Partners:
    """The clips that a training dataset offers to its transforms, as ``clip['partners']``.

    Args:
        recordings, clips: The dataset's.
        window: What the frames of its layout show.

    Example:
        In the method ``apply`` of a ``RandomClipTransform``::

            partner = clip['partners'].draw(clip, rng)
    """

    def __init__(self, recordings: Sequence[Recording], clips: ClipTable, window: Window) -> None:
        self._recordings = recordings
        self._clips = clips
        self._window = window

    def run_of(self, clip: dict[str, Any]) -> range:
        """Give the frames along which the memory may be carried: the clip's own, or those that its lane streams."""
        index: ClipIndex = clip['index']
        if 'run' in clip:
            return clip['run']
        if not index.streamed:
            return range(index.start, index.stop)
        segments = stream_segments(clip['recording'].labelled, self._clips.length)
        if not len(segments):
            return range(len(clip['recording']))
        earliest = index.start - (not index.first)
        before, number = (np.searchsorted(segments[:, 0], [earliest, index.stop - 1], 'right') - 1).clip(0)
        if before != number:
            warn(
                f'A streamed run of {clip["recording"].name} goes on across a gap in the labels that is longer than a '
                'clip. Joined and reversed clips jump there. Begin a new run at such a gap, as ClipSampler does.'
            )
        return range(*segments[number])

    def draw(self, clip: dict[str, Any], rng: np.random.Generator) -> Partner:
        """Draw a partner, and take it through the steps that ``clip`` has been through, with a seed of its own.

        With the generator that ``apply`` is given, each clip of a streamed run gets the next frames of one partner.
        """
        index: ClipIndex = clip['index']
        video, _, _ = self._clips[int(rng.integers(len(self._clips)))]
        seed, own_seed = rng.integers(2**62, size=2).tolist()
        own_rng = np.random.default_rng(own_seed)
        recording = self._recordings[video].for_clip(seed)
        if goes_backwards(clip.get('reversals', ()), index._replace(seed=seed)) and _has_labels_backwards(recording):
            recording = self._reversed(recording, clip)
        offset = self._draw_offset(clip, recording, video == index.video, own_rng)
        start = max(index.start + offset, 0)
        stop = min(index.stop + offset, len(recording))
        if start >= stop:
            return Partner(None, slice(0, 0), own_rng)
        partner = _unloaded(clip, recording, index._replace(video=video, start=start, stop=stop, seed=seed), 1)
        partner['is_partner'] = True
        first_frame = start - offset - index.start
        frames = slice(first_frame, first_frame + stop - start)
        loaded = run_steps(clip['earlier_steps'], partner)
        if loaded is None:
            raise InputError(f'A transform returned None for the partner {partner["index"]}. It must not skip.')
        return Partner(up_to_date(loaded), frames, own_rng)

    def reverse(self, clip: dict[str, Any]) -> dict[str, Any]:
        """Give the clip that takes this one's place if its run goes backwards, as the first step would get it.

        The run shows the same stretch of time, moved on until it ends on a label. If its only label is the recording's
        last, which has no frame backwards, it goes forwards.
        """
        recording: Recording = clip['recording']
        index: ClipIndex = clip['index']
        run = self.run_of(clip)
        shift = label_shift(recording)
        earliest = max(run.start - shift, 0)
        labels = np.flatnonzero(recording.labelled[earliest : min(run.stop, len(recording) - shift)]) + earliest
        if len(recording) <= shift or (not len(labels) and recording.labelled[run.start : run.stop].any()):
            return _unloaded(clip, recording, index, clip['clip_length'])
        ends_on = run.start - shift
        if len(labels):
            ends_on = int(labels[0])
        first = max(len(recording) - shift - ends_on - len(run), 0)
        start = first + index.start - run.start
        stop = start + index.stop - index.start
        if start < 0 or stop > len(recording):
            raise InputError(
                f'ClipTimeReversal cannot stream frames {index.start} to {index.stop - 1} of {recording.name}, which '
                f'are far from its labels. Keep the run within frames {run.start} to {run.stop - 1}, as ClipSampler '
                "does, or set lanes='random'."
            )
        backwards = self._reversed(recording, clip)
        turned = _unloaded(clip, backwards, index._replace(start=start, stop=stop), clip['clip_length'])
        return dict(turned, sampled_index=index, run=range(first, first + len(run)))

    def _reversed(self, recording: Recording, clip: dict[str, Any]) -> ReversedRecording:
        return ReversedRecording(recording, self._window, clip.get('coming_representation'))

    def _draw_offset(self, clip: dict[str, Any], partner: Recording, is_own: bool, rng: np.random.Generator) -> int:
        """Draw how far the partner's frame numbers are ahead of the clip's, all along the run.

        A labelled frame of each comes at the same time, so that labels of one rate all do.
        """
        run = self.run_of(clip)
        own_labels = np.flatnonzero(clip['recording'].labelled[run.start : run.stop]) + run.start
        anchor = run.stop - 1
        if len(own_labels):
            anchor = own_labels[rng.integers(len(own_labels))]
        labels = np.flatnonzero(partner.labelled)
        if not len(labels):
            labels = np.arange(len(partner))
        offsets = labels - anchor
        covered = np.minimum(run.stop + offsets, len(partner)) - np.maximum(run.start + offsets, 0)
        least = covered.max()
        if clip['index'].streamed:
            least = _LEAST_COVER * least
        offsets = offsets[covered >= least]
        if is_own and len(offsets) > 1:
            offsets = offsets[offsets != 0]
        return int(offsets[rng.integers(len(offsets))])
