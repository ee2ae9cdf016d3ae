"""Side files and links in a dataset's folder neither stop it nor count twice."""

import json
import warnings

import numpy as np
import pytest

from mmevent import DataWarning, InputError
from tests.datasets import trees
from tests.helpers import PERIOD, dataset, random_events, write_recording
from tests.io import writers

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')


def names(root, split='train', **options):
    return [recording.name for recording in dataset(root, split, **options).recordings]


def test_side_files(mmevent, tmp_path):
    folder = tmp_path / 'train'
    write_recording(folder, 'a', [PERIOD])
    writers.dat(folder / 'a_trigger.dat', random_events(50), kind=14)
    np.save(folder / 'calibration.npy', np.eye(4))
    np.savez(folder / 'meta.npz', gain=3, bias=4)
    for name, text in {
        'coordinates.txt': '1.33332: 490.0, 413.0, 539.0, 448.0, 1, DJI Mini 2\n',
        'timestamps.txt': '1\n2\n',
        'imu.csv': 't,ax,ay,az\n1,2,3,4\n',
        'a.txt': 'Filmed at noon.',
        'empty.txt': '',
    }.items():
        (folder / name).write_text(text)
    assert names(tmp_path) == ['a']
    assert json.loads(mmevent('inspect', tmp_path, '--json').out)['splits']['train']['side_files'] == 7
    writers.text(folder / 'b.txt', random_events(50))
    with pytest.raises(InputError, match=r'b\.txt has no labels'):
        names(tmp_path)


def test_links(mmevent, tmp_path):
    write_recording(tmp_path / 'train/day', 'a', [PERIOD])
    write_recording(tmp_path / 'test', 'b', [PERIOD])
    write_recording(tmp_path / '.store', 'c', [PERIOD])
    for name, target in {
        'a_sibling': 'day',
        'itself': '.',
        'day/up': '..',
        'day/root': '../..',
        'elsewhere': '../.store',
        'elsewhere_again': '../.store',
        'latest_td.dat': 'day/a_td.dat',
        'latest_bbox.npy': 'day/a_bbox.npy',
        'loop': 'loop',
    }.items():
        (tmp_path / 'train' / name).symlink_to(target)
    assert names(tmp_path) == ['day/a', 'elsewhere/c']
    assert json.loads(mmevent('inspect', tmp_path, '--json').out)['recordings'] == 3
    (tmp_path / 'links').mkdir()
    for name in ('a_td.dat', 'a_bbox.npy', 'b_td.dat', 'b_bbox.npy'):
        (tmp_path / 'links' / name).symlink_to(f'../train/day/a{name[1:]}')
    assert names(tmp_path, 'links') == ['a']
    with pytest.raises(InputError, match='each folder once'):
        names([tmp_path / 'train/day', tmp_path / 'train/a_sibling'], '')


def test_links_and_side_folders_in_other_layouts(tmp_path):
    trees.rvt(tmp_path / 'rvt', 'train')
    trees.dsec(tmp_path / 'dsec', 'train/a')
    for layout in ('rvt', 'dsec'):
        (tmp_path / layout / 'train/0').symlink_to('a')
        (tmp_path / layout / 'train/calibration').mkdir()
        assert names(tmp_path / layout, layout=layout) == ['a']
    trees.pedro(tmp_path, 'train')
    (tmp_path / 'yolo/train/README.txt').write_text('Labels.')
    assert names(tmp_path, layout='pedro') == ['frame8']


def test_a_second_file_of_the_same_name_is_reported(mmevent, trained, tmp_path):
    write_recording(tmp_path / 'train', 'take1', [PERIOD])
    writers.evt2(tmp_path / 'train/take1.raw', random_events(50))
    with pytest.warns(DataWarning, match=r'take1\.raw is not used'):
        assert names(tmp_path) == ['take1']
    warnings.simplefilter('default')
    (tmp_path / 'train/timestamps.txt').write_text('1\n2\n')
    model = trained / 'config.py', trained / 'model.pth'
    warned = mmevent('infer', *model, tmp_path / 'train', '--out', tmp_path / 'out', '--no-video').err
    assert 'take1.raw is not used' in warned and 'timestamps.txt does not hold events' in warned
