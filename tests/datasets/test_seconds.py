"""``seconds``: a dataset that takes a stretch of its recordings."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import DataWarning, InputError, write_boxes, write_dat
from mmevent.datasets.recording_pictures import sound_picture
from mmevent.labels.boxes import make_boxes
from mmevent.structures import ClipIndex
from tests.datasets import trees
from tests.fusion_cases import add_pictures
from tests.helpers import PERIOD, assert_same_events, dataset, pipeline, random_events, write_recording

TIMES = (PERIOD * np.arange(1, 21)).tolist()


@pytest.fixture(scope='module')
def recorded(tmp_path_factory):
    root = tmp_path_factory.mktemp('seconds')
    return root, write_recording(root, 'a', TIMES)


@given(
    start=st.integers(1, 600),
    length=st.integers(200, 600),
    window=st.sampled_from([{}, dict(window=120_000), dict(window_events=700), dict(frames='grid')]),
    lookback=st.sampled_from([None, 400_000]),
)
def test_no_frame_shows_an_event_from_outside(recorded, start, length, window, lookback):
    root, _ = recorded
    layout = dict(type='prophesee', **window)
    (whole,) = dataset(root, layout=layout).recordings
    (part,) = dataset(root, layout=layout, seconds=(start / 1000, (start + length) / 1000)).recordings
    low, high = 1000 * start, 1000 * (start + length)
    ends = whole.source.window.last_shown(whole.frame_times)
    is_inside = (ends - whole.source.window.duration >= low) & (ends <= high)
    assert part.frame_times.tolist() == whole.frame_times[is_inside].tolist()
    assert part.boxes['t'].tolist() == part.frame_times[part.labelled].tolist()
    seen, uncut = (each.source.load(0, part.frame_times, lookback) for each in (part, whole))
    for frame in range(len(part)):
        events = uncut.of_frame(frame)
        assert_same_events(seen.of_frame(frame), events[events.t >= low])
    later = part.source.load(0, part.frame_times[-1:] + 2 * PERIOD, 400_000).of_frame(0)
    assert len(later) and later.t.max() <= high


@pytest.mark.parametrize('representation', ['TimeSurface', 'TemporalActiveFocus', 'StackedHistogram'])
def test_a_stretch_renders_as_a_file_that_has_only_its_events(recorded, tmp_path, representation):
    root, events = recorded
    write_dat(tmp_path / 'a_td.dat', events[events.t >= 500_000], (40, 30))
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes(TIMES[10:], [(5, 6, 25, 20)] * 10, 0))
    options = dict(pipeline=pipeline(representation=dict(type=representation)), clip_length=10, test_mode=True)
    ours, expected = dataset(root, seconds=(0.5, None), **options), dataset(tmp_path, **options)
    assert len(ours) == 1 and ours[0]['inputs'].equal(expected[0]['inputs'])


def test_seconds_count_from_each_recordings_own_start(tmp_path, capsys):
    events = random_events(3000, (40, 30), trees.UNIX, trees.UNIX + 1_000_000)
    events.t[0] = trees.UNIX
    np.save(tmp_path / 'late.npy', np.rec.fromarrays([events.t, events.x, events.y, events.p], names=list('txyp')))
    write_boxes(tmp_path / 'late_bbox.npy', make_boxes(trees.UNIX + np.array(TIMES), [(5, 6, 25, 20)] * 20, 0))
    write_recording(tmp_path, 'long', TIMES)
    write_recording(tmp_path, 'short', TIMES[:3])
    options = dict(layout=dict(type='prophesee', sensor_size=(40, 30)), test_mode=True)
    data = dataset(tmp_path, seconds=(0.5, 0.7), **options)
    assert [(each.frame_times - each.start_time).tolist() for each in data.recordings] == [TIMES[10:14]] * 2
    assert 'keeps 8 of 43 frames, 8 of them labelled. Recordings without a frame in it: 1.' in capsys.readouterr().out
    by_name = dataset(tmp_path, seconds=dict(long=(None, 0.1)), **options)
    assert [len(each) for each in by_name.recordings] == [20, 2, 3]
    assert tmp_path / 'long_td.dat' in by_name.input_files()


def test_a_named_recording_whose_stretch_is_empty_gets_a_warning(tmp_path):
    write_recording(tmp_path, 'long', TIMES)
    write_recording(tmp_path, 'short', TIMES[:3])
    with pytest.warns(DataWarning, match=r"seconds\['short'\]=\(0.5, None\) holds no whole frame"):
        data = dataset(tmp_path, seconds=dict(short=(0.5, None)), test_mode=True)
    assert [each.name for each in data.recordings] == ['long']


def test_stored_frames_and_samples_keep_their_places(tmp_path):
    trees.rvt(tmp_path / 'rvt', 'train')
    data = dataset(tmp_path / 'rvt', 'train', layout='rvt', seconds=(0.6, None), pipeline=pipeline(representation=None))
    item = data[ClipIndex(0, 0, 2)]
    assert item['inputs'][:, 0, 30, 25].tolist() == [2, 3]
    assert item['data_samples'].gt_instances.frame_inds.tolist() == [1, 1]
    samples = trees.pedro(tmp_path / 'pedro', 'train')
    (part,) = dataset(tmp_path / 'pedro', 'train', layout='pedro', seconds=(0.06, None)).recordings
    assert len(part) == 1
    assert_same_events(part.source.load(0, part.frame_times, None).of_frame(0), samples[2])


def test_no_picture_from_outside_is_shown(simulated, tmp_path):
    add_pictures(shutil.copytree(simulated / 'val', tmp_path / 'val').parent)
    options = dict(layout=dict(type='prophesee'), indices=1)
    (whole,) = dataset(tmp_path, 'val', **options).recordings
    steps = pipeline(dict(type='LoadPictures'))
    data = dataset(tmp_path, 'val', seconds=(0.1, 0.25), pipeline=steps, **options)
    pictures = data.recordings[0].pictures
    (numbers,) = np.nonzero((whole.pictures.times > 100_000) & (whole.pictures.times <= 250_000))
    assert numbers[0] > 0 and pictures.times.tolist() == whole.pictures.times[numbers].tolist()
    assert pictures.latest_at(np.array([100_000, 900_000])).tolist() == [-1, len(numbers) - 1]
    for read in (pictures.read(0), sound_picture(pictures, 0)):
        np.testing.assert_array_equal(read, whole.pictures.read(numbers[0]))
    uncut = dataset(tmp_path, 'val', pipeline=steps, **options)
    assert data[ClipIndex(0, 1, 3)]['inputs'].equal(uncut[ClipIndex(0, 3, 5)]['inputs'])


@pytest.mark.parametrize(
    ('seconds', 'message'),
    [
        ((0, 500_000), 'not microseconds'),
        ((-1, None), 'from 0 to'),
        ((0.5, 0.2), 'stop after it starts'),
        ((0.5,), 'a start and a stop'),
        (0.5, 'must be a list'),
        (dict(a='0.5'), 'must be a list'),
        (dict(b=(0, 1)), "no recording 'b'.*seconds=None"),
        ((5, None), 'last frame ends at 1 s'),
    ],
)
def test_a_wrong_stretch_is_refused(recorded, seconds, message):
    with pytest.raises(InputError, match=message):
        dataset(recorded[0], seconds=seconds)
