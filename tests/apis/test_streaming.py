import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmevent import Events, InputError, StreamingDetector, open_events, read_boxes, write_dat
from mmevent.cli import main
from mmevent.labels.boxes import concatenate_boxes
from tests.helpers import PERIOD, as_rows, dataset, pipeline, random_events, spoil_the_middle, untrained_checkpoint

NAME = 'simulated_000'


@pytest.fixture(scope='module')
def detector(trained):
    return StreamingDetector(trained / 'config.py', trained / 'model.pth')


@pytest.fixture(scope='module')
def events(simulated):
    return open_events(simulated / f'test/{NAME}_td.dat').read()


def rows_of(frames):
    return concatenate_boxes([frame.rows() for frame in frames])


def assert_same_boxes(actual, expected):
    assert len(expected)
    np.testing.assert_allclose(
        *(np.sort(boxes, order=['t', 'x']).tolist() for boxes in (actual, expected)), rtol=0, atol=2e-3
    )


def mmevent(command, trained, *arguments):
    return main([command, str(trained / 'config.py'), str(trained / 'model.pth'), *map(str, arguments)])


@pytest.mark.parametrize('labelled', [True, False])
def test_test_infer_and_stream_agree(trained, simulated, detector, events, tmp_path, labelled):
    shutil.copytree(simulated / 'test', tmp_path / 'test', ignore=None if labelled else shutil.ignore_patterns('*.npy'))
    assert (
        mmevent(
            'test', trained, '--out', tmp_path / 'a', '--work-dir', tmp_path, '--cfg-options', f'data_root={tmp_path}'
        )
        == 0
    )
    assert mmevent('infer', trained, tmp_path / 'test', '--out', tmp_path / 'b') == 0
    tested, inferred = (read_boxes(tmp_path / folder / f'{NAME}_bbox.npy') for folder in 'ab')
    assert np.unique(tested['t']).tolist() == list(range(PERIOD, 13 * PERIOD, PERIOD))
    assert_same_boxes(inferred, tested)

    @settings(max_examples=8)
    @given(st.lists(st.integers(0, len(events)), max_size=40))
    def check(cuts):
        stream, frames = detector.stream(), []
        for packet in np.split(as_rows(events), sorted(cuts)):
            frames += stream.feed(packet)
            packet[:] = 0  # A driver reuses its buffer.
        np.testing.assert_array_equal(rows_of(frames + stream.flush()), inferred)

    check()
    with (tmp_path / f'b/{NAME}_bbox.csv').open() as file:
        table = [[float(row[field]) for field in ('t', 'x', 'h', 'class_id')] for row in csv.DictReader(file)]
    np.testing.assert_allclose(table, inferred[['t', 'x', 'h', 'class_id']].tolist(), rtol=0, atol=1e-3)
    assert cv2.VideoCapture(str(tmp_path / f'b/{NAME}.webm')).get(cv2.CAP_PROP_FRAME_COUNT) == 12


def test_streams_are_independent_and_can_be_reset(detector, events):
    expected = rows_of(detector.stream().feed(events))
    first, second, frames = detector.stream(), detector.stream(), []
    for start in range(0, len(events), 3000):
        frames += first.feed(events[start : start + 3000])
        second.feed(random_events(500, (128, 96), start * 10, start * 10 + 30_000))
    np.testing.assert_array_equal(rows_of(frames), expected)
    second.reset()
    np.testing.assert_array_equal(rows_of(second.feed(events)), expected)


def test_silence_advances_time_and_late_events_are_counted(detector, events):
    early, late = events[events.t <= 120_000], events[events.t > 300_000]
    stream = detector.stream()
    frames = stream.feed(early) + stream.advance(249_999)
    assert [frame.time for frame in frames] == [50_000, 100_000, 150_000, 200_000]
    assert stream.flush() == []
    frames += stream.feed(Events.concatenate([early[-100:], late, Events([310_000], [500], [0], [1])]))
    assert (stream.late_events, stream.outside_events) == (100, 1)
    np.testing.assert_array_equal(rows_of(frames), rows_of(detector.stream().feed(Events.concatenate([early, late]))))
    with pytest.raises(InputError, match='over an hour'):
        stream.advance(10**15)


@pytest.mark.parametrize(
    ('layout', 'representation'),
    [
        (dict(window=120_000), dict(type='StackedHistogram', bins=2)),
        (dict(window_events=3000), dict(type='VTEI', bins=4)),
        (dict(frame_period=30_000), dict(type='TemporalActiveFocus', depth=2, lookback=200_000)),
    ],
)
@pytest.mark.filterwarnings('ignore:.*has no labels')
@pytest.mark.parametrize('after', [[], [dict(type='ClipResize', scale=(64, 64), interpolation='bilinear')]])
def test_a_stream_sees_the_frames_of_the_dataset(trained, events, tmp_path, layout, representation, after):
    events = Events(events.t + 2**32 - 200_000, events.x, events.y, events.p)  # Across the wrap of the packed time.
    write_dat(tmp_path / 'a_td.dat', events, (128, 96))
    steps = pipeline(representation=representation, after=after)
    options = {'test_dataloader.dataset': dict(layout=layout, pipeline=steps)}
    detector, seen = StreamingDetector(trained / 'config.py', trained / 'model.pth', 'cpu', options=options), []
    detector.model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].clone()))
    stream = detector.stream()
    stream.feed(events[:5000]), stream.feed(events[5000:]), stream.flush()
    data = dataset(tmp_path, layout=dict(layout, type='prophesee'), pipeline=steps, test_mode=True)
    np.testing.assert_array_equal(np.concatenate(seen), np.concatenate([data[i]['inputs'] for i in range(len(data))]))


def test_another_sensor_is_fitted_and_its_boxes_are_in_its_own_pixels(detector, events):
    larger = Events(events.t, 2 * events.x + 1, 2 * events.y + 1, events.p)
    expected = rows_of(detector.stream().feed(events))
    for field in 'xywh':
        expected[field] *= 2
    assert_same_boxes(rows_of(detector.stream((256, 192)).feed(larger)), expected)


def test_infer_takes_a_range_a_threshold_and_any_class_name(trained, simulated, tmp_path):
    names = 'test_dataloader.dataset.metainfo.classes=[=1+1,@ball]'
    arguments = ['--start', 0.2, '--stop', 0.39, '--score-thr', 0.1, '--no-video', '--cfg-options', names]
    assert mmevent('infer', trained, simulated / f'test/{NAME}_td.dat', '--out', tmp_path, *arguments) == 0
    boxes = np.load(tmp_path / f'{NAME}_bbox.npy')
    assert set(boxes['t']) == {250_000, 300_000, 350_000, 400_000} and boxes['class_confidence'].min() >= 0.1
    with (tmp_path / f'{NAME}_bbox.csv').open() as file:
        assert {row['class_name'] for row in csv.DictReader(file)} <= {"'=1+1", "'@ball"}
    assert len(list(tmp_path.glob('[!.]*'))) == 2


def test_infer_runs_on_every_real_sample(shared, trained, tmp_path):
    sizes = {'ncars_td.dat': '120x100', 'events.txt': '240x180', 'frame0000000.npy': '346x260'}
    names = [
        *json.loads((shared / 'samples/expected.json').read_text()),
        'text/events.txt',
        'pedro/numpy/test/frame0000000.npy',
    ]
    for number, path in enumerate(shared / 'samples' / name for name in names):
        size = ['--sensor-size', sizes[path.name]] if path.name in sizes else []
        assert mmevent('infer', trained, path, '--out', tmp_path / str(number), *size) == 0
        found, picture = cv2.VideoCapture(str(next((tmp_path / str(number)).glob('*.webm')))).read()
        assert found and picture[20:].min() < 200


def test_mistakes_give_one_line_and_leave_no_file(trained, simulated, tmp_path, capsys):
    recording, out = simulated / f'test/{NAME}_td.dat', tmp_path / 'out'
    config, weights = trained / 'config.py', trained / 'model.pth'
    other = untrained_checkpoint('convlstm_pedro', tmp_path / 'other.pth')
    np.save(tmp_path / 'sizeless.npy', as_rows(random_events(9)))
    broken = spoil_the_middle(shutil.copy(recording, tmp_path / 'broken.dat'))
    more_bins = ['--cfg-options', 'test_dataloader.dataset.pipeline.1.representation.bins=5']
    for arguments, message in [
        ([config, other, recording, '--out', out], 'other.pth does not fit'),
        ([config, config, recording, '--out', out], 'not a checkpoint'),
        ([config, weights, recording, '--out', out, *more_bins], "10 channels, but the backbone's in_channels is 4"),
        ([config, weights, tmp_path / 'sizeless.npy', '--out', out], '--sensor-size WxH'),
        ([config, weights, broken, '--out', out, '--sensor-size', '128x96'], 'broken.npy: Polarity must be'),
        ([config, weights, recording, '--out', out, '--start', 9], 'Choose a time range'),
        ([config, weights, recording, '--out', other / 'below'], 'Cannot write to'),
        ([config, weights, recording, '--out', recording.parent], 'may be labels'),
    ]:
        assert main(['infer', *map(str, arguments)]) == 1
        (line,) = (line for line in capsys.readouterr().err.splitlines() if 'mmevent: warning' not in line)
        assert message in line
        assert not list(out.glob('*'))


def test_small_packets_are_taken_as_they_are(detector):
    stream = detector.stream()
    assert stream.feed(np.array([[1_000_010, 5, 7, 1], [1_000_008, 6, 7, 1]])) == []
    assert stream.feed(np.array([(5, 7, 1, 900_000)], [(name, 'i8') for name in 'xypt'])) == []
    assert ([frame.time for frame in stream.flush()], stream.late_events, stream.outside_events) == ([1_050_000], 1, 0)


def test_a_folder_with_an_empty_file_and_results_beside_their_events(trained, events, tmp_path, capsys):
    write_dat(tmp_path / 'a_td.dat', Events.empty(), (128, 96))
    write_dat(tmp_path / 'b_td.dat', events[:500], (128, 96))
    assert mmevent('infer', trained, tmp_path, '--out', tmp_path, '--no-video') == 0
    warned = capsys.readouterr().err
    assert 'a_td.dat has no events' in warned and 'take it for labels' in warned
    assert [path.name for path in tmp_path.glob('*.npy')] == ['b_bbox.npy']


@pytest.mark.parametrize('packet', [1, 7, 1000, 10**6])
def test_an_event_stamped_far_ahead_is_dropped(detector, events, packet):
    events = events[::8]
    rows = as_rows(events)
    rows = np.insert(rows, 699, rows[699] + [20_000_000, 0, 0, 0], axis=0)
    stream = detector.stream()
    frames = [frame for start in range(0, len(rows), packet) for frame in stream.feed(rows[start : start + packet])]
    np.testing.assert_array_equal(rows_of(frames), rows_of(detector.stream().feed(events)))
    assert (stream.stray_events, stream.late_events) == (1, 0)


def test_lone_events_after_a_real_silence_are_kept(detector):
    rows = np.array([[10, 1, 1, 1], [400_000, 2, 2, 1], [400_010, 3, 3, 0], [900_000, 4, 4, 1]])
    stream = detector.stream()
    frames = [frame for row in rows for frame in stream.feed(row[None])] + stream.flush()
    assert [frame.time for frame in frames] == list(range(PERIOD, 900_001, PERIOD)) and not stream.stray_events


@pytest.mark.parametrize('reset', ['clip', 'frame'])
def test_infer_resets_the_memory_as_test_does(trained, simulated, tmp_path, reset):
    options = ['--cfg-options', f'data_root={simulated}', f'model.reset_memory={reset}']
    assert mmevent('test', trained, '--out', tmp_path / 'a', '--work-dir', tmp_path, *options) == 0
    assert mmevent('infer', trained, simulated / 'test', '--out', tmp_path / 'b', '--no-video', *options) == 0
    assert_same_boxes(*(read_boxes(tmp_path / folder / f'{NAME}_bbox.npy') for folder in 'ab'))
