"""Holding the pictures of a dataset against its frames, so that no model goes without them in silence."""

from collections.abc import Callable, Sequence

import numpy as np

from mmevent.datasets.layouts.simulated_recordings import ScenePictures
from mmevent.datasets.pipeline_steps import all_steps
from mmevent.datasets.recording import Recording
from mmevent.datasets.recording_part import whole_of
from mmevent.datasets.recording_pictures import sound_picture
from mmevent.datasets.transforms.pictures import LoadPictures, frame_ends
from mmevent.io.pictures.finding import WHERE_PICTURES_ARE
from mmevent.runtime.picture_input import check_picture
from mmevent.utils.errors import InputError, naming_errors, warn
from mmevent.utils.ledger import Ledger, Reason

_BLANK = Reason(
    'pictures',
    'made up',
    'as blanks, for frames without a recent one',
    share=0.5,
    advice="Check that pictures and events are on one clock, or raise LoadPictures's max_age.",
)


def _frames_with_a_picture(recording: Recording, max_age: int) -> int:
    pictures = recording.pictures
    if pictures is None or not len(pictures.times):
        return 0
    if not isinstance(whole_of(recording).pictures, ScenePictures):  # Those are made to fit, and COCO has too many.
        with naming_errors(recording.name):
            first = sound_picture(pictures, 0)
            if first is not None:
                check_picture(first, recording.size)
    ends = frame_ends(recording)
    latest = pictures.latest_at(ends)
    return int(np.count_nonzero((latest >= 0) & (ends - pictures.times[latest] <= max_age)))


def _why_none(recording: Recording) -> str:
    pictures = recording.pictures
    if pictures is None or not len(pictures.times):
        return f'{recording.name} has no pictures. {WHERE_PICTURES_ARE}'
    return (
        f'{recording.name} has pictures from {pictures.times[0]:,} to {pictures.times[-1]:,} us, and frames from '
        f'{recording.frame_times[0]:,} to {recording.frame_times[-1]:,} us. Check that they are on one clock.'
    )


def check_pictures(
    recordings: Sequence[Recording], steps: Sequence[Callable], place: str, is_training: bool
) -> list[str]:
    """Warn of the recordings whose frames get no picture from these steps. Training needs at least one that does.

    Returns:
        Lines for the dataset's summary. There are none, and no picture is opened, unless a step asks for pictures.
    """
    loading = [step for step in all_steps(steps) if isinstance(step, LoadPictures) and step.absent_prob < 1]
    if not loading:
        return []
    max_age = max(step.max_age for step in loading)
    recordings = [recording for recording in recordings if len(recording)]
    ledger = Ledger(place)
    without = []
    with ledger.deferred():
        for recording in recordings:
            served = _frames_with_a_picture(recording, max_age)
            if served:
                ledger.add_total('pictures', len(recording))
                ledger.enter(_BLANK, len(recording) - served)
            else:
                without.append(recording)
    if without and is_training and len(without) == len(recordings):
        raise InputError(
            f'LoadPictures finds no picture for any frame of {place}. {_why_none(without[0])} '
            'To train on events alone, choose a config without LoadPictures, or give that step absent_prob=1.'
        )
    if without:
        warn(
            f'{place}: {len(without):,} of {len(recordings):,} recordings have no picture for any frame, so the model '
            f'sees only their events. {_why_none(without[0])}'
        )
    for step in loading:
        step.has_warned = True
    return [f'Recordings with pictures: {len(recordings) - len(without):,}.', *ledger.summary()]
