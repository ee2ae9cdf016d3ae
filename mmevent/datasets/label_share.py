"""Drawing the share of labels that ``label_fraction`` keeps.

Each frame or recording gets a rank that does not depend on the share, and the lowest ranks are kept. So the count is
exact, and a smaller share lies within a larger one.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mmevent.datasets.recording import Recording
from mmevent.labels.boxes import corners_of
from mmevent.utils.seeds import derive_seed

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_SEED_RANGE = 2**63


def recording_seeds(recordings: Sequence[Recording], names: Sequence[str], seed: int) -> list[int]:
    """Give each recording a seed from its name in its own folder. Namesakes are told apart by their labels."""
    counts = Counter(names)
    seeds = []
    for recording, name in zip(recordings, names):
        labels = ''
        if counts[name] > 1:
            content = recording.frame_times[recording.labelled].tobytes() + corners_of(recording.stated_boxes).tobytes()
            labels = hashlib.sha256(content).hexdigest()
        seeds.append(derive_seed(seed, 'label_fraction', name, labels))
    return seeds


def _lowest(ranks: np.ndarray, fraction: float) -> np.ndarray:
    """Mark this share of the ranks, and at least one."""
    count = max(int(fraction * len(ranks) + 0.5), 1)
    is_kept = np.zeros(len(ranks), bool)
    is_kept[np.argsort(ranks, kind='stable')[:count]] = True
    return is_kept


def _frame_ranks(count: int, seed: int) -> np.ndarray:
    """Rank a recording's labelled frames from 0 to 1. Those below any bound are about that share, evenly spread."""
    phase = derive_seed(seed, 'phase') / _SEED_RANGE
    order = np.argsort((phase + _GOLDEN_RATIO * np.arange(count)) % 1)
    ranks = np.empty(count)
    ranks[order] = np.arange(count) + seed / _SEED_RANGE  # The seed decides which short recordings get a frame.
    return ranks / max(count, 1)


def share_of_frames(masks: Sequence[np.ndarray], seeds: Sequence[int], fraction: float) -> list[np.ndarray]:
    """Thin each recording's mask of labelled frames, so that ``fraction`` of all of them is left."""
    ranks = [_frame_ranks(int(np.count_nonzero(mask)), seed) for mask, seed in zip(masks, seeds)]
    is_kept = _lowest(np.concatenate(ranks), fraction)
    ends = np.cumsum([len(each) for each in ranks])
    thinned = []
    for mask, own in zip(masks, np.split(is_kept, ends[:-1])):
        kept = mask.copy()
        kept[mask] = own
        thinned.append(kept)
    return thinned


def share_of_recordings(masks: Sequence[np.ndarray], seeds: Sequence[int], fraction: float) -> list[np.ndarray]:
    """Keep the masks of ``fraction`` of the recordings that have labels, and clear the others."""
    labelled = np.flatnonzero([mask.any() for mask in masks])
    is_kept = np.zeros(len(masks), bool)
    is_kept[labelled] = _lowest(np.array(seeds, np.int64)[labelled], fraction)
    return [mask & keeps for mask, keeps in zip(masks, is_kept)]
