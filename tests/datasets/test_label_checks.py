"""Labels against events: clocks, units, and what was dropped."""

import json
import logging
import shutil
import warnings
from contextlib import nullcontext
from dataclasses import replace
from io import StringIO
from uuid import uuid4

import numpy as np
import pytest
import torch
from mmdet.registry import DATASETS
from mmengine.logging import MMLogger

from mmevent import ClipIndex, DataWarning, Events, InputError, open_events, read_boxes, write_boxes, write_dat
from mmevent.config import load_config
from mmevent.datasets.layouts import PropheseeLayout
from mmevent.labels.boxes import make_boxes
from mmevent.simulation.demo_scenes import simulate
from tests.helpers import PERIOD, ROOT, dataset, random_events, run, write_recording
from tests.io import writers

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
BOX = (5, 6, 25, 20)


def every(period, count):
    return period * np.arange(1, count + 1)


@pytest.fixture
def logged():
    logger, handler = MMLogger.get_instance(f'labels{uuid4()}'), logging.StreamHandler(StringIO())
    logger.handlers[:] = [handler]
    return handler.stream.getvalue


def whole(data):
    return data[ClipIndex(0, 0, len(data.recordings[0]))]


def scores(mmevent, trained, root, folder, *flags):
    arguments = ['--metrics', folder / 'm.json', '--work-dir', folder, *flags, '--cfg-options', f'data_root={root}']
    mmevent('test', trained / 'config.py', trained / 'model.pth', *arguments)
    return json.loads((folder / 'm.json').read_text())['event/mAP']


@pytest.mark.parametrize('case', ['metavision_clock', 'trigger', 'fred'])
def test_cases_score_as_their_control(mmevent, shared, trained, tmp_path, case):
    expected = scores(mmevent, trained, shared / 'cases/raw_unshifted', tmp_path)
    assert expected > 0.1
    # Metavision's clock begins one time word early, so that its frames show the events of 4 ms before.
    assert scores(mmevent, trained, shared / 'cases' / case, tmp_path) == pytest.approx(expected, abs=0.03)
    report = json.loads(mmevent('inspect', shared / 'cases' / case, '--json').out)
    assert (report['recordings'], report['warnings']) == (1, [])


def test_boxes_as_fractions_are_refused(mmevent, shared):
    folder = shared / 'cases/boxes_as_fractions/test'
    with pytest.raises(InputError, match=r'a_bbox\.npy.*fractions of the frame'):
        dataset(folder)
    assert 'fractions' in mmevent('inspect', folder, status=1).err
    assert 'fractions' in mmevent('score', folder, shared / 'cases/trigger/test', '--protocol', 'coco', status=1).err


def with_made_up_boxes(source, folder, times):
    folder.mkdir(parents=True)
    shutil.copy(source, folder / 'a.raw')
    write_boxes(folder / 'a_bbox.npy', make_boxes(times, [(200, 100, 420, 330)] * len(times), 0))


@pytest.mark.slow
@pytest.mark.parametrize(('name', 'shift'), [('gen41_evt3.raw', 11_714_560), ('gen3_evt2.raw', 1_317_888)])
def test_real_raw_files_with_labels_on_either_clock(shared, tmp_path, name, shift):
    source = shared / 'samples/raw' / name
    file = open_events(source)
    times = np.arange(file.first_time + 2000, file.last_time, 2000)[:4]
    for clock, offset in dict(camera=0, metavision=shift).items():
        for split in ('train', 'val', 'test'):
            with_made_up_boxes(source, tmp_path / clock / split, times - offset)
    layout = dict(type='prophesee', frame_period=2000)
    camera, metavision = (whole(dataset(tmp_path / clock, 'test', layout=layout)) for clock in ('camera', 'metavision'))
    assert camera['inputs'][-1].any() and torch.equal(camera['inputs'], metavision['inputs'])
    camera, metavision = camera['data_samples'], metavision['data_samples']
    torch.testing.assert_close(camera.gt_instances.to_dict(), metavision.gt_instances.to_dict())
    assert (camera.frame_times - shift).tolist() == metavision.frame_times.tolist()

    options = ['--work-dir', tmp_path, '--cfg-options', f'data_root={tmp_path / "metavision"}', 'train_cfg.max_iters=2']
    for loader in (f'{split}_dataloader' for split in ('train', 'val', 'test')):
        own = [
            'batch_size=1',
            'dataset.clip_length=2',
            'dataset.layout.frame_period=2000',
            'dataset.layout.sensor_size=None',
        ]
        options += [f'{loader}.{option}' for option in own]
    run([ROOT / 'tools/dist_train.sh', 'convlstm_demo', 2, *options], on_cpu=True)
    flags = ['--out', tmp_path / 'out', *options, 'model.test_cfg.score_thr=0.002']
    run([ROOT / 'tools/dist_test.sh', 'convlstm_demo', tmp_path / 'iter_2.pth', 2, *flags], on_cpu=True)
    saved = json.loads((tmp_path / 'out/run.json').read_text())['recordings']['a']
    assert saved['label_times'] == (times - shift).tolist()


@pytest.fixture
def two_clocks(tmp_path):
    """Labels that lie within the events on either clock."""
    events, boxes = simulate(40, 1, (40, 30))
    writers.evt2(tmp_path / 'a.raw', Events(events.t + 320_000 - events.t[0], events.x, events.y, events.p))
    return boxes[(boxes['t'] > 400_000) & (boxes['t'] < 1_600_000)]


@pytest.mark.parametrize(('offset', 'said'), [(0, 'shifted one'), (320_000, "file's own")])
def test_where_both_clocks_fit_the_events_in_the_boxes_decide(tmp_path, two_clocks, logged, offset, said):
    two_clocks['t'] += offset
    write_boxes(tmp_path / 'a_bbox.npy', two_clocks)
    assert dataset(tmp_path).recordings[0].source.shift == 320_000 - offset
    assert said in logged()
    for clock, shift in dict(file=0, shifted=320_000).items():
        assert dataset(tmp_path, layout=dict(type='prophesee', clock=clock)).recordings[0].source.shift == shift


def test_where_nothing_decides_the_user_is_asked(tmp_path):
    writers.evt2(tmp_path / 'a.raw', random_events(9000, start=320_000, stop=2_000_000))
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes(600_000 + every(PERIOD, 9), [BOX] * 9, 0))
    with pytest.warns(DataWarning, match="fit both. clock='file' is assumed"):
        dataset(tmp_path)


def test_infer_writes_on_the_clock_asked_for(mmevent, shared, trained, tmp_path):
    def found(case, *flags):
        raw = shared / f'cases/{case}/test/a.raw'
        mmevent('infer', trained / 'config.py', trained / 'model.pth', raw, '--out', tmp_path, '--no-video', *flags)
        return np.unique(read_boxes(tmp_path / 'a_bbox.npy')['t']).tolist()

    assert found('metavision_clock')[0] > 819_200
    assert found('metavision_clock', '--clock', 'shifted')[:48] == every(PERIOD, 48).tolist()


@pytest.mark.parametrize(
    ('times', 'start', 'message'),
    [
        (every(PERIOD, 48), 30_000_000, 'one clock'),
        (every(PERIOD, 48) + 30_000_000, 0, 'one clock'),
        (every(50, 48), 0, 'would fit if they were milliseconds'),
        (every(50_000_000, 48), 0, 'would fit if they were nanoseconds'),
        (np.arange(48), 0, 'microseconds'),
    ],
)
def test_labels_that_cannot_be_those_of_their_events_are_refused(mmevent, tmp_path, times, start, message):
    write_recording(tmp_path, 'a', times, events=random_events(3000, start=start, stop=start + 2_400_000))
    with pytest.raises(InputError, match=f'a_bbox.npy has labels from.*{message}'):
        dataset(tmp_path)
    assert message in mmevent('inspect', tmp_path, status=1).err


def test_labels_in_a_stated_unit_are_tested_and_scored_alike(mmevent, trained, simulated, tmp_path):
    folder = shutil.copytree(simulated / 'test', tmp_path / 'ms/test')
    for path in folder.glob('*.npy'):
        boxes = read_boxes(path)
        boxes['t'] //= 1000
        write_boxes(path, boxes)
    unit = ['--cfg-options', 'test_dataloader.dataset.layout.label_time_unit=ms', '--out', tmp_path / 'out']
    expected = scores(mmevent, trained, simulated, tmp_path)
    assert scores(mmevent, trained, folder.parent, tmp_path, *unit) == expected > 0
    for flags in ([], ['--ignore-run', '--label-time-unit', 'ms']):
        rescored = mmevent('score', folder, tmp_path / 'out', '--protocol', 'coco', '--json', *flags).out
        assert json.loads(rescored)['mAP'] == pytest.approx(expected)


@pytest.mark.parametrize(
    ('times', 'layout', 'message'),
    [
        (every(250_000, 40), {}, '35 of the 40 label times lie outside the events'),
        ([1350], {}, 'would fit if they were milliseconds'),
        (every(16_667, 59), {}, 'kept 20 of 59 label times.*60 Hz.*frame_period=16667'),
        (every(PERIOD, 20), dict(frame_period=33_333), 'Frames come at 40 Hz, not at the 30 Hz'),
        ([45_000, *every(PERIOD, 20)[1:]], dict(label_period=PERIOD), 'kept 1 of 20 .* label_period'),
        (every(PERIOD, 20), dict(frame_period=50), 'frame_period=50 is in microseconds.*50000'),
        (every(PERIOD, 20), dict(window=50), 'window=50 is in microseconds'),
    ],
)
def test_what_may_be_meant_is_warned_of_once(tmp_path, times, layout, message):
    for name in 'ab':
        write_recording(tmp_path, name, times, events=random_events(3000, stop=1_500_000 if len(times) == 1 else 10**6))
    with pytest.warns(DataWarning, match=message) as caught:
        dataset(tmp_path, layout=dict(layout, type='prophesee'))
    assert len({str(warning.message) for warning in caught}) == 1


def test_filters_inherited_from_another_sensor_are_reported(tmp_path, logged):
    write_recording(tmp_path / 'test', 'a', every(PERIOD, 20), (346, 260), box=(280, 20, 340, 90))
    options = {'data_root': str(tmp_path), 'test_dataloader.dataset.layout.sensor_size': (346, 260)}
    with pytest.warns(DataWarning, match=r'clip_to=\(303, 239\) cuts or drops 20 boxes on a 346x260 sensor'):
        DATASETS.build(load_config('rvt_tiny_gen1', options).test_dataloader.dataset)
    assert 'Label times dropped: 1 before min_label_time, 15 off the grid of label_period.' in logged()


def test_the_summary_counts_by_cause_and_inspect_gives_the_same(mmevent, tmp_path, logged):
    write_recording(tmp_path, 'a', every(PERIOD, 10))
    corners = [BOX] * 10 + [(30, 20, 50, 40), (90, 9, 99, 19), (1, 1, 3, 3), (0, 0, 39, 9), BOX, BOX]
    times = [*every(PERIOD, 10), *[PERIOD] * 5, 60_000]
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes(times, corners, [0] * 14 + [1, 0]))
    dataset(tmp_path, label_filter=dict(class_map=[0, None], min_side=5, max_width=30))
    assert logged().partition(f'{tmp_path}: ')[2].splitlines() == [
        '1 recording, 10 frames at 20 Hz, 10 labelled (0 of them empty), 11 boxes.',
        '  Boxes dropped: 1 dropped by class_map, 1 flat or outside the sensor, 1 under min_side or min_diagonal, '
        '1 over max_width, 1 at dropped label times.',
        '  Boxes cut: 1 leaving the sensor.',
        '  Label times dropped: 1 between frames.',
    ]
    split = json.loads(mmevent('inspect', tmp_path, '--json').out)['splits']['']
    assert (split['frame_rate_hz'], split['labelled_frames'], split['boxes_used']) == (20, 10, 14)
    assert split['boxes_dropped'] == {'flat or outside the sensor': 1, 'at dropped label times': 1}
    assert split['label_times_dropped'] == {'between frames': 1}


def test_inspect_says_when_boxes_do_not_sit_on_events(mmevent, tmp_path):
    events, boxes = simulate(40, 3)
    write_dat(tmp_path / 'a_td.dat', events, (128, 96))
    write_boxes(tmp_path / 'a_bbox.npy', boxes)
    assert json.loads(mmevent('inspect', tmp_path, '--json').out)['warnings'] == []
    boxes['x'], boxes['y'] = boxes['y'].copy() - boxes['h'], boxes['x'].copy() - boxes['w']
    write_boxes(tmp_path / 'a_bbox.npy', boxes)
    assert 'do not sit on events' in mmevent('inspect', tmp_path).out


@pytest.mark.parametrize(
    ('config', 'folder', 'splits'),
    [
        ('pedro', 'samples/pedro', ('train', 'val', 'test')),
        ('gen1_preprocessed', 'reference/rvt_gen1', ('test',)),
        ('1mpx_preprocessed', 'reference/rvt_1mpx', ('test',)),
        ('1mpx', 'reference/rvt_1mpx_input', ('test',)),
        ('recurrent_yolox_vtei_gen1_chimera', 'reference/chimera_gen1', ('test',)),
        ('convlstm_demo', None, ('train', 'val', 'test')),
    ],
)
def test_clean_data_stays_quiet(shared, trained, config, folder, splits):
    cfg = load_config(config, dict(data_root=str(shared / folder if folder else trained / 'data')))
    for split in splits:
        assert DATASETS.build(cfg[f'{split}_dataloader'].dataset)[0]['inputs'].any()


@pytest.mark.parametrize('with_events', [True, False])
def test_test_and_score_agree_on_a_clock_from_100_seconds(mmevent, trained, tmp_path, with_events):
    warnings.simplefilter('default')
    events, boxes = simulate(30, 2)
    boxes['t'] += 100_000_000
    write_dat(tmp_path / 'test/a_td.dat', Events(events.t + 100_000_000, events.x, events.y, events.p), (128, 96))
    write_boxes(tmp_path / 'test/a_bbox.npy', boxes)
    flags = ['--out', tmp_path / 'out', '--cfg-options', 'test_evaluator.protocol=gen1']
    expected = scores(mmevent, trained, tmp_path, tmp_path / 'work', *flags)
    if not with_events:
        (tmp_path / 'test/a_td.dat').unlink()
    output = mmevent('score', tmp_path / 'test', tmp_path / 'out', '--protocol', 'gen1', '--json', '--ignore-run')
    assert json.loads(output.out)['mAP'] == pytest.approx(expected) and expected > 0
    assert ('does not begin at 0' in output.err) != with_events


def test_boxes_that_are_corners_or_are_there_twice(tmp_path):
    write_recording(tmp_path, 'a', every(PERIOD, 12), box=(20, 10, 50, 35))
    with pytest.warns(DataWarning, match='could be a second corner'):
        dataset(tmp_path)
    write_recording(tmp_path, 'a', every(PERIOD, 12).repeat(2))
    with pytest.warns(DataWarning, match='holds each box twice'):
        dataset(tmp_path)


@pytest.mark.parametrize(
    ('odd', 'count', 'limits', 'message'),
    [
        ((1, 1, 4, 4), 1, dict(min_side=5), "No box of 'bird' is left"),
        ((0, 0, 39, 9), 1, dict(max_width=30), "No box of 'bird' is left"),
        ((1, 1, 4, 4), 9, dict(min_side=5, class_map=[0, 0]), 'dropped 9 of 13 boxes under min_side'),
        ((90, 9, 99, 19), 3, {}, 'dropped 3 of 7 boxes flat or outside the sensor. Check sensor_size'),
        ((1, 1, 4, 4), 4, dict(min_side=5, class_map=[0, 0]), None),
        ((1, 1, 4, 4), 6, dict(class_map=[0, None]), "No box of 'bird' is left"),
    ],
)
def test_a_filter_that_takes_a_class_or_most_boxes_is_warned_of(tmp_path, odd, count, limits, message):
    """The odd boxes are all in the first file, which alone must not decide."""
    write_recording(tmp_path, 'a', every(PERIOD, count), box=odd, class_id=1)
    write_recording(tmp_path, 'b', every(PERIOD, 4))
    with pytest.warns(DataWarning, match=message) if message else nullcontext([]) as caught:
        dataset(tmp_path, label_filter=limits, metainfo=dict(classes=('car', 'bird')))
    assert len(caught) == bool(message)


def test_what_a_layout_of_ones_own_drops_is_in_the_summary(tmp_path, logged):
    class FirstBox(PropheseeLayout):
        def read_recording(self, files, rules):
            recording = super().read_recording(files, rules)
            rules.census.dropped_times['at night'] += 2
            assert (rules.census.boxes.read, rules.census.dropped_times) == (4, {'at night': 2})
            return replace(recording, boxes=recording.boxes[:1])

    write_recording(tmp_path, 'a', every(PERIOD, 4))
    dataset(tmp_path, layout=FirstBox())
    assert 'Boxes dropped: 3 left out by the layout.' in logged() and 'Label times dropped: 2 at night.' in logged()
