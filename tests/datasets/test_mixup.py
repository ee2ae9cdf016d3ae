"""ClipMixUp lays two clips on each other, and never trains an unlabelled one's objects as background."""

import numpy as np
import pytest
import torch
from hypothesis import given

from mmevent import ClipIndex, InputError
from tests.datasets import trees
from tests.datasets.joining_cases import BOX, IN_BOX, LENGTHS, MIXUP, SIZE, coded_dataset, covered, few, run_of, videos
from tests.datasets.transform_cases import FLIPS, load, seeds
from tests.fusion_cases import write_picture_list
from tests.helpers import PERIOD, dataset, pipeline, write_recording

UNSCALED = dict(MIXUP, scale=1)


@few
@given(videos, seeds)
def test_the_partner_goes_on_in_time_and_each_object_has_a_box_or_is_ignored(coded, video, seed):
    data = coded_dataset(coded, MIXUP)
    own = data.recordings[video]
    seen = set()
    for item, plain in zip(run_of(data, video, seed), run_of(coded_dataset(coded), video, seed)):
        sample = item['data_samples']
        for frame, (off, on) in enumerate((item['inputs'] - plain['inputs']).numpy()[: len(sample)].astype(int)):
            is_covered, number = on > 0, sample.start + frame
            partner, partner_frame = (off % IN_BOX).max() - 1, on.max() - 1
            is_labelled = bool(is_covered.any() and data.recordings[partner].labelled[partner_frame])
            if is_covered.any():
                seen.add((partner, partner_frame - number, is_covered.tobytes()))
            assert sample.labelled[frame] == (is_labelled or own.labelled[number])
            objects = (off >= IN_BOX) & is_labelled
            objects[BOX[1] : BOX[3], BOX[0] : BOX[2]] |= own.labelled[number]
            np.testing.assert_array_equal(covered(sample.gt_instances, frame, SIZE[::-1]), objects)
            unknown = ((is_covered & (not is_labelled)) | (not own.labelled[number])) & sample.labelled[frame]
            np.testing.assert_array_equal(covered(sample.ignored_instances, frame, SIZE[::-1]), unknown)
    ((partner, ahead, _),) = seen
    assert -LENGTHS[video] < ahead < LENGTHS[partner]


@pytest.mark.parametrize(
    'representation', [dict(type='StackedHistogram', bins=1, cutoff=3), dict(type='TimeSurface', tau=20_000)]
)
def test_mixing_frames_equals_mixing_events(root, representation):
    for seed in range(4):
        sparse, dense = (
            load(
                root,
                'noise',
                pipeline(*before, representation=representation, after=after),
                ClipIndex(0, 1, 3, seed=seed),
            )
            for before, after in [([FLIPS[0], MIXUP], []), ([FLIPS[0]], [MIXUP])]
        )
        assert torch.equal(sparse['inputs'], dense['inputs'])


def test_stored_frames_stay_within_their_representation(tmp_path):
    frames = trees.chimera(tmp_path, 'test', SIZE)
    steps, sums = pipeline(UNSCALED, representation=dict(type='VTEI')), []
    for other in (frames[:2], frames[2:]):
        sums.append((frames[:2] + other).clip(-1, 1).tobytes())
    found = [load(tmp_path, 'test', steps, ClipIndex(0, 0, 2, seed=seed), layout='chimera') for seed in range(8)]
    assert {item['inputs'].numpy().tobytes() for item in found} == set(sums)
    with pytest.raises(InputError, match='ClipMixUp must know what stored frames hold'):
        load(tmp_path, 'test', pipeline(MIXUP, representation=None), 0, layout='chimera')


def test_ordinary_pictures_are_averaged_and_label_maps_keep_what_both_say(tmp_path):
    def add_label_map(clip):
        maps = np.zeros((1, 48, 64), np.uint8)
        maps[..., 0] = clip['index'].start
        return dict(clip, gt_seg_map=maps)

    trees.coco(tmp_path, trees.coco_content())
    steps = pipeline(add_label_map, UNSCALED, representation=None)
    data = dataset(tmp_path, 'train', layout=dict(type='coco', ann_file='train.json'), pipeline=steps)
    items = [data[ClipIndex(0, 0, 1, seed=seed)] for seed in range(4)]
    assert {tuple(item['inputs'][0, :, 5, 5].tolist()) for item in items} == {(1, 100, 200)}
    assert {tuple(item['data_samples'].layers['gt_seg_map'][0, 5, :2].tolist()) for item in items} == {(255, 0)}


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_pictures_beside_events_are_averaged_or_missing(tmp_path):
    for name, value in dict(a=100, b=200, c=None).items():
        write_recording(tmp_path, name, [PERIOD], SIZE)
        if value:
            write_picture_list(tmp_path / f'{name}_td.dat', [PERIOD], [np.full(SIZE[::-1], value, np.uint8)])
    data = dataset(tmp_path, pipeline=pipeline(dict(type='LoadPictures'), UNSCALED))
    found = {tuple(data[ClipIndex(0, 0, 1, seed=seed)]['inputs'][0, 4:, 0, 0].tolist()) for seed in range(15)}
    assert found == {(100, 255), (150, 255), (0, 0)}
