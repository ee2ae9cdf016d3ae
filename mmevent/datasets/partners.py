"""Other clips of a dataset, for a transform that joins several. They follow from the clip's index alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmevent.datasets.clip_table import ClipTable, stream_segments
from mmevent.datasets.pipeline import describe_clip, run_steps
from mmevent.datasets.recording import Recording
from mmevent.datasets.transforms.joining import Partner
from mmevent.structures import ClipIndex
from mmevent.utils.errors import warn

_LEAST_COVER = 0.75
"""On a streamed lane, a partner covers this share of what it could. Else recordings of one length would run in step."""
_SHARED_KEYS = ('dataset', 'render_on_device', 'lookback', 'coming_representation')


class Partners:
    """The clips that a training dataset offers to its transforms, as ``clip['partners']``.

    Example:
        In the method ``apply`` of a ``RandomClipTransform``::

            partner = clip['partners'].draw(clip, rng)
    """

    def __init__(self, recordings: Sequence[Recording], clips: ClipTable) -> None:
        self._recordings = recordings
        self._clips = clips

    def run_of(self, clip: dict[str, Any]) -> range:
        """Give the frames along which the memory may be carried: the clip's own, or those that its lane streams."""
        index: ClipIndex = clip['index']
        segments = ()
        if index.streamed:
            segments = stream_segments(clip['recording'].labelled, self._clips.length)
        if not len(segments):
            return range(index.start, index.stop)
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
        offset = self._draw_offset(clip, recording, video == index.video, own_rng)
        start = max(index.start + offset, 0)
        stop = min(index.stop + offset, len(recording))
        if start >= stop:
            return Partner(None, slice(0, 0), own_rng)
        partner = describe_clip(recording, index._replace(video=video, start=start, stop=stop, seed=seed), 1)
        partner.update({key: clip[key] for key in _SHARED_KEYS if key in clip}, is_partner=True)
        first_frame = start - offset - index.start
        frames = slice(first_frame, first_frame + stop - start)
        return Partner(run_steps(clip['earlier_steps'], partner), frames, own_rng)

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
