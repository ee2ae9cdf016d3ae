"""A sweep must not show old scores for new data, whichever files that data is in."""

import numpy as np

from mmevent.workflows.sweep.data_digest import digest_of_data
from tests.datasets import trees
from tests.fusion_cases import write_picture_list
from tests.helpers import dataset, pipeline, write_recording


def digest(root, split='', **options):
    return digest_of_data(dataset(root, split, **options))[0]


def test_pictures_count_where_the_pipeline_loads_them(tmp_path):
    write_recording(tmp_path, 'a', [50_000, 100_000])
    flat = np.zeros((30, 40), np.uint8)
    noisy = np.random.default_rng(0).integers(0, 256, flat.shape, np.uint8)
    loaded = []
    ignored = []
    for time, picture in [(0, flat), (0, flat), (0, noisy), (10, noisy)]:
        write_picture_list(tmp_path / 'a_td.dat', [time, 60_000], [picture] * 2)
        loaded.append(digest(tmp_path, pipeline=pipeline(dict(type='LoadPictures'))))
        ignored.append(digest(tmp_path))
    assert loaded[0] == loaded[1] and len(set(loaded)) == 3
    assert len(set(ignored)) == 1


def test_stored_frames_count(tmp_path):
    path = trees.rvt(tmp_path, 'train', (130, 100)) / 'event_representations.h5'
    options = dict(layout='rvt', pipeline=pipeline(representation=None))
    before = digest(tmp_path, 'train', **options)
    path.write_bytes(path.read_bytes() + bytes(8))
    assert digest(tmp_path, 'train', **options) != before


def test_the_files_of_single_samples_count(tmp_path):
    trees.pedro(tmp_path, 'train')
    before = digest(tmp_path, 'train', layout='pedro')
    path = tmp_path / 'numpy/train/frame9.npy'
    np.save(path, np.delete(np.load(path), 150, axis=0))
    assert digest(tmp_path, 'train', layout='pedro') != before
