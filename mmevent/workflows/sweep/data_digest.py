"""The digest of a dataset, by which a sweep notices that its data has changed."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.layouts.pedro import SampleFiles
from mmevent.datasets.pipeline_steps import all_steps
from mmevent.datasets.recording_part import whole_of
from mmevent.datasets.recording_pictures import RecordingPictures
from mmevent.datasets.sources import Hdf5Frames
from mmevent.datasets.transforms.pictures import LoadPictures
from mmevent.datasets.transforms.target_pictures import LoadTargetPictures


def digest_of_data(dataset: Any) -> tuple[str, list[Path]]:
    """Give a digest that changes with the recordings, their labels and the sizes of their files, and those files."""
    digest = hashlib.sha256()
    all_files = []
    for part in _innermost(dataset):
        if not hasattr(part, 'recordings'):
            digest.update(str(len(part)).encode())
            continue
        files = [*part.input_files(), *_stored_files(part)]
        for pictures in _pictures_in_use(part):
            digest.update(pictures.times.tobytes())
            if pictures.found is not None:
                files += pictures.found.files
        all_files += files
        digest.update(str(sorted(path.stat().st_size for path in files if path.is_file())).encode())
        for recording in part.recordings:
            boxes = recording.stated_boxes
            digest.update(ascii(recording.name).encode())
            # Each field is taken alone, since the padding between fields holds arbitrary bytes.
            for values in (recording.frame_times, recording.labelled, *(boxes[name] for name in boxes.dtype.names)):
                digest.update(np.ascontiguousarray(values).tobytes())
    return digest.hexdigest(), all_files


def _innermost(dataset: Any) -> Iterator[Any]:
    if hasattr(dataset, 'datasets'):
        for part in dataset.datasets:
            yield from _innermost(part)
    elif hasattr(dataset, 'dataset'):
        yield from _innermost(dataset.dataset)
    else:
        yield dataset


def _stored_files(dataset: Any) -> Iterator[Path]:
    """Give the files of stored frames and samples, which ``input_files`` does not list."""
    for recording in map(whole_of, dataset.recordings):
        if isinstance(recording.source, Hdf5Frames):
            yield recording.source.path
        elif isinstance(recording.source, SampleFiles):
            yield from recording.source.paths


def _pictures_in_use(dataset: Any) -> Iterator[RecordingPictures]:
    """Give the pictures beside the events, if the pipeline reads them."""
    if any(isinstance(step, LoadPictures | LoadTargetPictures) for step in all_steps(dataset.pipeline.transforms)):
        for recording in map(whole_of, dataset.recordings):
            if isinstance(recording.pictures, RecordingPictures):
                yield recording.pictures
