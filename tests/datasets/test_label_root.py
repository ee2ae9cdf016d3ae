"""Labels that lie apart from the events, and recordings that have none."""

import shutil

import numpy as np
import pytest

from mmevent import declare_empty_frames, init_config, load_config, make_boxes, write_boxes
from mmevent.checkpoints.model_description import describe_model
from mmevent.utils.errors import DataWarning, InputError
from mmevent.workflows.report.recording_frames import find_recordings
from tests.datasets import trees
from tests.helpers import PERIOD, dataset, write_recording


def move_labels(root, label_root, *patterns):
    moved = [path for pattern in patterns for path in root.rglob(pattern)]
    assert moved
    for path in moved:
        target = label_root / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)


def labels_of(data):
    return [(each.name, each.frame_times[each.labelled].tolist(), each.boxes.tolist()) for each in data.recordings]


def fred(root, split):
    write_recording(root / split / '7' / 'Event', 'events', [PERIOD])
    (root / split / '7/Event/events_td.dat').rename(root / split / '7/Event/events.dat')
    (root / split / '7/coordinates.txt').write_text('0.033333: 5, 6, 25, 20, 1\n')


@pytest.mark.parametrize(
    ('layout', 'write', 'patterns'),
    [
        ('prophesee', lambda root: trees.prophesee(root, 'train', (304, 240)), ['*_bbox.npy']),
        ('prophesee', lambda root: trees.prophesee(root, 'top/trainfilelist00', (304, 240)), ['*_bbox.npy']),
        ('fred', lambda root: fred(root, 'train'), ['coordinates.txt']),
        ('pedro', lambda root: trees.pedro(root, 'train'), ['*.txt', '*.xml']),
        ('rvt', lambda root: trees.rvt(root, 'train'), ['labels.npz']),
        ('chimera', lambda root: trees.chimera(root, 'train'), ['*.npy']),
        ('dsec', lambda root: trees.dsec(root, 'train/thun_00_a'), ['tracks.npy']),
    ],
)
def test_moved_labels_give_the_same_dataset(tmp_path, layout, write, patterns):
    root, label_root = tmp_path / 'data', tmp_path / 'labels'
    write(root)
    expected = labels_of(dataset(root, 'train', layout=layout))
    move_labels(root, label_root, *patterns)
    assert labels_of(dataset(root, 'train', layout=layout, label_root=label_root)) == expected
    with pytest.raises(InputError):
        dataset(root, 'train', layout=layout)


def test_only_the_labels_of_the_label_root_are_read(tmp_path):
    label_root = tmp_path / 'labels'  # It lies inside the folder of the events.
    write_recording(tmp_path / 'day', 'a', [PERIOD, 4 * PERIOD])
    declare_empty_frames(tmp_path / 'day/a_bbox.npy')
    write_boxes(label_root / 'day/a_bbox.npy', make_boxes(2 * PERIOD, [[1, 2, 21, 22]], 0))
    declare_empty_frames(label_root / 'day/a_bbox.npy', [3 * PERIOD])
    data = dataset(tmp_path, label_root=label_root)
    ((name, times, boxes),) = labels_of(data)
    assert (name, times, len(boxes)) == ('day/a', [2 * PERIOD, 3 * PERIOD], 1)
    assert label_root / 'day/a_empty.json' in data.input_files()
    reported = find_recordings({'day/a': data.get_data_info(0)['dataset']}, None)
    np.testing.assert_array_equal(reported['day/a'].boxes, data.recordings[0].boxes)


def test_two_folders_with_one_name_keep_their_own_labels(tmp_path):
    for number in (1, 2):
        write_recording(tmp_path / f'data{number}', 'a', [number * PERIOD])
        move_labels(tmp_path / f'data{number}', tmp_path / f'labels{number}', '*_bbox.npy')
    roots = [tmp_path / 'data1', tmp_path / 'data2']
    data = dataset(roots, label_root=[tmp_path / 'labels1', tmp_path / 'labels2'])
    assert [times for _, times, _ in labels_of(data)] == [[PERIOD], [2 * PERIOD]]
    with pytest.raises(InputError, match='one folder for each of the 2'):
        dataset(roots, label_root=tmp_path / 'labels1')


def test_a_label_root_that_does_not_fit_is_refused(tmp_path):
    write_recording(tmp_path / 'data/train', 'a', [PERIOD])
    write_boxes(tmp_path / 'labels/a_bbox.npy', make_boxes(PERIOD, [[1, 2, 21, 22]], 0))
    for split, options, message in [
        ('', dict(label_root=tmp_path / 'labels'), 'same subfolders'),
        ('train', dict(label_root=tmp_path / 'labels'), 'has no labels: its file below the label_root'),
        ('train', dict(label_root=tmp_path / 'lables'), 'Check label_root'),
        ('train', dict(label_root=tmp_path / 'labels', layout='coco'), 'ann_file'),
    ]:
        with pytest.raises(InputError, match=message):
            dataset(tmp_path / 'data', split, **options)


def test_unlabelled_recordings_are_counted_where_they_are_allowed(tmp_path, capsys):
    for name in 'ab':
        write_recording(tmp_path, name, [PERIOD])
    (tmp_path / 'b_bbox.npy').unlink()
    data = dataset(tmp_path, allow_unlabelled=True)
    assert [len(each) for each in data.recordings] == [1, 0]
    assert 'Event files dropped: 1 without labels.' in capsys.readouterr().out


def test_init_finds_each_split_s_labels(tmp_path, mmevent):
    root, label_root = tmp_path / 'data', tmp_path / 'labels'
    for split, name in [('train', 'a'), ('train', 'b'), ('val', 'c')]:
        write_recording(root / split, name, [PERIOD, 2 * PERIOD])
    (root / 'train/b_bbox.npy').unlink()
    move_labels(root, label_root, 'a_bbox.npy')
    (label_root / 'classes.txt').write_text('cat\n')
    printed = mmevent('init', root, '--label-root', label_root, '--from', 'convlstm_demo', '--out', tmp_path / 'one.py')
    assert 'event files without labels: 1' in printed.err
    cfg = load_config(tmp_path / 'one.py')
    train, val = cfg.train_dataloader.dataset, cfg.val_dataloader.dataset
    assert (train.split, train.label_root, train.allow_unlabelled) == ('train', str(label_root), True)
    assert (val.split, val.get('label_root'), train.metainfo.classes) == ('val', None, ('cat',))
    assert 'label_root' not in str(describe_model(cfg))
    with pytest.warns(DataWarning, match='No recording can be spared'):
        other = init_config(root / 'val', tmp_path / 'one.py', tmp_path / 'two.py', classes=['cat'])
    assert load_config(other.path).train_dataloader.dataset.label_root is None
