"""Datasets in the folders that their archives unpack to. The names are from listings by third parties."""

import json

import pytest

from mmevent import InputError
from tests.helpers import dataset, write_recording

FOLDERS = {
    'gen1': lambda split, _: f'detection_dataset_duration_60s_ratio_1.0/{split}',
    '1mpx': lambda split, part: f'{split}filelist0{part}/{split}',
    'etram': lambda split, part: f'Static/HDF5/{split}_h5_{part + 1}',
}


@pytest.mark.parametrize('name', FOLDERS)
def test_each_split_has_all_its_parts_and_no_others(tmp_path, mmevent, name):
    for split in ('train', 'val', 'test'):
        for part in range(2):
            write_recording(tmp_path / FOLDERS[name](split, part), f'{split}{part}', [100_000, 200_000])
    for split in ('train', 'val', 'test'):
        names = [recording.name.rpartition('/')[2] for recording in dataset(tmp_path, split).recordings]
        assert names == [f'{split}0', f'{split}1']
    splits = json.loads(mmevent('inspect', tmp_path, '--json').out)['splits']
    assert {split: report['recordings'] for split, report in splits.items()} == dict(train=2, val=2, test=2)


def test_two_datasets_below_the_root_are_not_mixed(tmp_path, mmevent):
    for name in ('gen1', 'other'):
        write_recording(tmp_path / name / 'train', 'a', [100_000])
    with pytest.raises(InputError, match=r'gen1 and .*other both have'):
        dataset(tmp_path, 'train')
    assert json.loads(mmevent('inspect', tmp_path, '--json').out)['recordings'] == 2
