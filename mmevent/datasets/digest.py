"""A number by which a resumed run notices that its data has changed, even if an epoch keeps its length."""

from collections.abc import Sequence
from hashlib import blake2b

from mmevent.datasets.concat.dataset import ConcatEventDataset
from mmevent.datasets.event_video_dataset import EventVideoDataset
from mmevent.datasets.recording import Recording
from mmevent.utils.seeds import derive_seed

DATA_HAS_CHANGED = "The dataset's labelled frames, parts or weights have changed, so this resume is not exact."
_SAMPLED_BOXES = 4


def _digest_of_recordings(recordings: Sequence[Recording]) -> str:
    digest = blake2b()
    for recording in recordings:
        boxes = recording.stated_boxes
        facts = (len(recording), recording.frame_times[:1].tolist(), len(boxes), boxes['x'][:_SAMPLED_BOXES].tolist())
        digest.update(repr(facts).encode())
        digest.update(recording.labelled.tobytes())
    return digest.hexdigest()


def digest_of(dataset: object) -> int | None:
    """Give the digest of a dataset of ours, and None for any other. No name goes into it, because data may move."""
    if isinstance(dataset, EventVideoDataset):
        dataset.full_init()
        return derive_seed(_digest_of_recordings(dataset.recordings))
    if isinstance(dataset, ConcatEventDataset):
        dataset.full_init()
        parts = [digest_of(part) for part in dataset.datasets]
        return derive_seed(repr((parts, dataset.class_ids, dataset.weights)))
    return None


def has_changed(dataset: object, saved: int | None) -> bool:
    """Whether a dataset is not the one with the ``saved`` digest. Without a digest, it was no concatenation."""
    if saved is None:
        return isinstance(dataset, ConcatEventDataset)
    return saved != digest_of(dataset)
