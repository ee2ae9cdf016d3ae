import gc
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.dataset import pseudo_collate
from torch.utils.data import DataLoader

from mmevent import ClipIndex, DataWarning, Events, InputError, write_boxes
from mmevent.datasets.buffer_pool import allocate, pool
from mmevent.datasets.samplers import ClipSampler
from mmevent.events.timeline import Timeline
from mmevent.labels.boxes import make_boxes
from tests import oracle
from tests.helpers import PERIOD, dataset, pipeline, random_events, write_recording
from tests.io import writers

SIZE = (40, 30)


def every(period, count, first=None):
    return (first or period) + period * np.arange(count)


@pytest.mark.parametrize('name', writers.FORMATS)
def test_frames_show_the_events_up_to_their_labels_in_any_format(tmp_path, name):
    events = random_events(5000, stop=500_001)
    writers.FORMATS[name](tmp_path / f'drive_td{Path(name).suffix}', events)
    write_boxes(tmp_path / 'drive_bbox.npy', make_boxes([250_000, 500_000], [[1, 2, 11, 22]] * 2, 0))
    item = dataset(tmp_path, layout=dict(type='prophesee', sensor_size=SIZE), clip_length=12)[0]
    sample = item['data_samples']
    assert sample.frame_times.tolist() == every(PERIOD, 10).tolist()
    assert sample.labelled.tolist() == ([False] * 4 + [True]) * 2
    assert (len(sample), sample[4].gt_instances.bboxes.tolist(), len(sample[3].gt_instances)) == (
        10,
        [[1, 2, 11, 22]],
        0,
    )
    for frame, end in zip(item['inputs'], sample.frame_times):
        np.testing.assert_array_equal(
            frame, oracle.histogram(events[(events.t >= end - PERIOD) & (events.t <= end)], SIZE, 2, 10)
        )
    assert not item['inputs'][10:].any()


@pytest.mark.parametrize(
    ('label_period', 'frames_per_label', 'kept_every'),
    [(1_000_000, 20, 1), (250_000, 5, 1), (50_000, 1, 1), (40_000, 1, 1), (16_683, 1, 3), (1000, 1, 50)],
)
@pytest.mark.parametrize('jitter', [0, 0.02])
def test_any_label_rate(label_period, frames_per_label, kept_every, jitter):
    times = every(label_period, 301) + (np.random.default_rng(0).uniform(0, jitter, 301) * label_period).astype(int)
    frames, kept = Timeline().labelled(times, 0)
    np.testing.assert_array_equal(kept, times[::kept_every])
    np.testing.assert_array_equal(frames[frames >= kept[0]][::frames_per_label], kept)
    assert np.abs(np.diff(frames) - PERIOD).max() <= 11_000


def test_unix_time_gives_no_frames_before_the_first_event(tmp_path):
    zero = 1_672_932_172_785_744
    writers.plain_npy(tmp_path / 'a.npy', random_events(900, start=zero, stop=zero + 300_000))
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes(zero + 280_000, [1, 1, 9, 9], 0))
    recording = dataset(tmp_path, layout=dict(type='prophesee', sensor_size=SIZE)).recordings[0]
    assert (recording.frame_times - zero).tolist() == every(PERIOD, 6, 30_000).tolist()


def test_windows_by_event_count_ignore_events_outside_the_sensor(tmp_path):
    events = random_events(2000, stop=400_000)
    events.x[::3] = 50
    write_recording(tmp_path, 'a', every(PERIOD, 8), events=events)
    data, inside = (
        dataset(tmp_path, layout=dict(type='prophesee', window_events=400), clip_length=3, test_mode=True),
        events[events.x < 40],
    )
    with pytest.warns(DataWarning, match='outside the sensor'):
        frames = torch.cat([data[i]['inputs'] for i in range(3)])
    for frame, end in zip(frames, every(PERIOD, 8)):
        np.testing.assert_array_equal(frame, oracle.histogram(inside[inside.t <= end][-400:], SIZE, 2, 10))


@pytest.mark.parametrize(
    'representation', [dict(type='TimeSurface'), dict(type='TemporalActiveFocus', lookback=200_000)]
)
def test_a_frame_with_a_history_does_not_depend_on_its_clip(tmp_path, representation):
    events = write_recording(tmp_path, 'a', every(PERIOD, 20))
    data = dataset(tmp_path, pipeline=pipeline(representation=representation))
    alone = data[ClipIndex(0, 15, 16)]['inputs'][0]
    assert torch.equal(alone, data[ClipIndex(0, 0, 20)]['inputs'][15])
    np.testing.assert_array_equal(alone, data.pipeline.transforms[1].representation(events, SIZE, 16 * PERIOD))


@pytest.mark.parametrize('spelling', [('ts', 'confidence'), ('t', 'class_confidence')])
def test_dirty_boxes_in_both_spellings(tmp_path, spelling):
    write_recording(tmp_path, 'a', [100_000])
    dtype = [(spelling[0], 'u8'), *((name, 'f4') for name in 'xywh'), ('class_id', 'u1'), (spelling[1], 'f4')]
    rows = [(100_000, 30, 20, 50, 50, 1, 1), (50_000, -5, 1, 10, 4, 0, 1), (50_000, 90, 1, 5, 5, 0, 1)]
    np.save(
        tmp_path / 'a_bbox.npy', np.array([*rows, (50_000, 1, 1, 0, 5, 0, 1), (50_000, np.nan, 1, 5, 5, 0, 1)], dtype)
    )
    with pytest.warns(DataWarning, match='a_bbox.npy: dropped 1 boxes'):
        instances = dataset(tmp_path, clip_length=2)[0]['data_samples'].gt_instances
    assert instances.bboxes.tolist() == [[0, 1, 5, 5], [30, 20, 40, 30]]
    assert instances.labels.tolist() == instances.frame_inds.tolist() == [0, 1]


def test_classes_are_merged_and_boxes_filtered(tmp_path):
    write_recording(tmp_path, 'a', [PERIOD])
    corners = [[0, 0, 9, 12]] * 3 + [[0, 0, 8.9, 25], [0, 0, 9, 11], [0, 0, 31, 12]]
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes(PERIOD, corners, [0, 1, 2, 0, 0, 0]))
    rules = dict(class_map=[1, None, 1], min_side=9, min_diagonal=15, max_width=30)
    data = dataset(tmp_path, label_filter=rules, metainfo=dict(classes=('a', 'b')))
    assert data.recordings[0].boxes['class_id'].tolist() == [1, 1]


def test_several_roots_and_stray_files(tmp_path):
    for root in ('day', 'night'):
        write_recording(tmp_path / root / 'train', 'a', [PERIOD])
        for name in ('._a_td.dat', 'README.txt', 'a.raw.tmp_index'):
            (tmp_path / root / 'train' / name).write_text('not used')
    data = dataset([tmp_path / 'day', tmp_path / 'night'], 'train')
    assert [recording.name for recording in data.recordings] == ['0_day/a', '1_night/a']


def test_a_recording_without_labels_can_be_tested_but_not_trained(tmp_path):
    write_recording(tmp_path, 'a', [170_000])
    (tmp_path / 'a_bbox.npy').unlink()
    with pytest.raises(InputError, match=r'a_td.dat has no labels: a_bbox.npy'):
        dataset(tmp_path)
    with pytest.warns(DataWarning, match='not scored'):
        assert dataset(tmp_path, test_mode=True).recordings[0].frame_times.tolist() == every(PERIOD, 4).tolist()


def test_bad_folders_and_settings_are_named(tmp_path):
    (tmp_path / 'empty').mkdir()
    write_recording(tmp_path / 'ok', 'a', [PERIOD], class_id=2)
    write_recording(tmp_path / 'orphan', 'a', [PERIOD])
    (tmp_path / 'orphan/a_td.dat').unlink()
    write_recording(tmp_path / 'clocks', 'a', [1_672_932_172_785_744], events=random_events(5))
    writers.dat(shutil.copytree(tmp_path / 'ok', tmp_path / 'sizeless') / 'a_td.dat', random_events(5), size=None)
    for split, options, message in [
        ('absent', {}, 'absent does not exist'),
        ('empty', {}, 'no recordings in .*empty'),
        ('orphan', {}, 'a_bbox.npy has no events'),
        ('clocks', {}, 'a_bbox.npy.*one clock'),
        ('sizeless', {}, 'a_td.dat does not state its sensor size'),
        ('ok', dict(metainfo=dict(classes=('a', 'b'))), r"a_bbox.npy has the class id 2, but metainfo\['classes'\]"),
        ('ok', dict(label_filter=dict(min_side=100)), 'no labelled frame'),
        ('ok', dict(label_filter=dict(min_size=1)), 'min_size'),
        ('ok', dict(layout='gen1'), 'Choose one of'),
        ('ok', dict(layout=dict(type='prophesee', frame_period=0.05)), 'whole microseconds'),
        ('ok', dict(layout=dict(type='prophesee', period=1)), 'period'),
        ('ok', dict(clip_length=0), 'clip_length'),
    ]:
        with pytest.raises(InputError, match=message):
            dataset(tmp_path, split, **options)


def test_it_never_substitutes_another_clip(simulated):
    with pytest.raises(InputError, match='returned None'):
        dataset(simulated, 'train', pipeline=[lambda clip: None])[0]
    with pytest.raises(RuntimeError, match=r'ZeroDivisionError.*train/simulated_000'):
        dataset(simulated, 'train', pipeline=[lambda clip: 1 / 0])[0]
    with pytest.raises(IndexError):
        dataset(simulated, 'train')[ClipIndex(0, 29, 31)]


def test_an_oversized_clip_is_refused(simulated):
    with pytest.raises(InputError, match='Lower clip_length'):
        dataset(simulated, 'train', clip_length=10**6)[0]


def test_a_buffer_is_reused_only_when_every_view_is_gone():
    shape = (3, 1000, 1111)
    first = allocate(shape, np.uint8)
    address, view = first.ctypes.data, torch.from_numpy(first[1])[5]
    del first
    others = [allocate(shape, np.uint8) for _ in range(130)]  # More than the pool holds.
    assert address not in [other.ctypes.data for other in others]
    del view
    assert allocate(shape, np.uint8).ctypes.data == address


@pytest.mark.parametrize('stacked', [False, True])
def test_clips_from_workers_stay_intact_while_held(simulated, stacked):
    data = dataset(simulated, 'train', clip_length=6, clip_stride=1, test_mode=True)
    collate = (
        (lambda items: dict(inputs=torch.stack([item['inputs'] for item in items]))) if stacked else pseudo_collate
    )
    loader = DataLoader(data, batch_size=2, num_workers=2, collate_fn=collate, persistent_workers=True)
    held = [batch['inputs'][0][1:] for step, batch in enumerate(loader) if step % 3 == 0]
    assert sum(1 for _ in loader) == len(loader)
    for number, clip in enumerate(held):
        assert type(clip) is torch.Tensor
        assert torch.equal(clip, data[6 * number]['inputs'][1:])


@pytest.mark.parametrize('context', ['fork', 'spawn'])
def test_hdf5_under_forked_and_spawned_workers(tmp_path, context):
    writers.dsec(tmp_path / 'a_td.h5', write_recording(tmp_path, 'a', every(PERIOD, 8)))
    (tmp_path / 'a_td.dat').unlink()
    data = dataset(tmp_path, layout=dict(type='prophesee', sensor_size=(400, 300)), test_mode=True)
    expected = [data[i]['inputs'] for i in range(8)]  # The parent has used the file before the workers start.
    loader = DataLoader(data, num_workers=2, collate_fn=pseudo_collate, multiprocessing_context=context)
    assert all(torch.equal(batch['inputs'][0], clip) for batch, clip in zip(loader, expected, strict=True))


def usage():
    gc.collect()
    return len(list(Path('/proc/self/fd').iterdir())), int(
        Path('/proc/self/statm').read_text().split()[1]
    ) * resource.getpagesize()


@pytest.mark.slow
@pytest.mark.skipif(not Path('/proc/self/fd').exists(), reason='needs /proc')
def test_memory_and_open_files_stay_flat_over_many_recordings(tmp_path):
    events = Events.concatenate([write_recording(tmp_path / 'one', 'a', every(PERIOD, 3))])
    writers.hdf5(tmp_path / 'one/a_td.h5', events)
    for number in range(2000):
        for ending in ('td.h5' if number % 2 else 'td.dat', 'bbox.npy'):
            os.link(tmp_path / f'one/a_{ending}', tmp_path / f'{number}_{ending}')
    shutil.rmtree(tmp_path / 'one')
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        data = dataset(tmp_path, layout=dict(type='prophesee', sensor_size=SIZE))
        for count, clip in enumerate(np.random.default_rng(0).permutation(len(data))[:5000]):
            assert data[int(clip)]['inputs'].any()
            if count == 500:
                files, memory = usage()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert usage()[0] <= files
    assert usage()[1] - memory < 12 * 2**20


def test_the_pool_can_be_turned_off(simulated):
    pooled, plain = (dataset(simulated, 'train', clip_length=20, pooled_buffers=on) for on in (True, False))
    for data, is_pooled in ((pooled, True), (plain, False)):
        address = data[0]['inputs'].data_ptr()
        assert any(0 <= address - buffer.memory.ctypes.data < buffer.capacity for buffer in pool.buffers) == is_pooled
    (batch,) = DataLoader(plain, sampler=[0], num_workers=1, collate_fn=pseudo_collate)
    assert torch.equal(batch['inputs'][0], pooled[0]['inputs'])


def test_subsets_are_of_whole_recordings(simulated):
    data = dataset(simulated, 'train')
    subset = data.get_subset([3, 1])
    assert (len(data), len(subset), subset[0]['data_samples'].video_name) == (80, 26, 'simulated_003')
    data.get_subset_(1)
    assert len(data) == data[0]['data_samples'].dataset['labelled_frames'] == 30


def test_negative_subsets_and_lazy_opening_are_as_in_mmengine(simulated):
    data = dataset(simulated, 'train', lazy_init=True)
    assert ClipSampler(data, 'stream', seed=0).num_batches(1) == 80
    for indices, numbers in ((-1, [3]), (-2, [2, 3]), ([-1, 0], [3, 0])):
        assert [each.name for each in data.get_subset(indices).recordings] == [f'simulated_00{n}' for n in numbers]
