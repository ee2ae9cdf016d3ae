"""The one loop from a recording to its frames, and to their detections."""

import numpy as np
import pytest

from mmevent import Events, StreamingDetector, open_events, write_dat
from mmevent.io.event_frames import frame_times, iter_frames
from mmevent.runtime.recording_detections import iter_detections

TIMES = np.array([0, 1, 999, 1000, 1001, 4000, 4500])


@pytest.fixture
def recording(tmp_path):
    write_dat(tmp_path / 'a_td.dat', Events(TIMES, TIMES % 7, TIMES % 5, TIMES % 2), (8, 8))
    return tmp_path / 'a_td.dat'


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ({}, {1000: [0, 1, 999, 1000], 2000: [1001], 3000: [], 4000: [4000], 5000: [4500]}),
        (dict(start=1000, stop=4001), {1000: [1000], 2000: [1001], 3000: [], 4000: [4000]}),
        (dict(start=4000, stop=4500, shift=600), {4000: [3400]}),
        (dict(start=1001, stop=3500, window=1000), {2000: [1000, 1001], 3000: [], 4000: [4000]}),
    ],
)
def test_which_events_each_frame_gets(recording, options, expected):
    assert {time: events.t.tolist() for time, events in iter_frames(recording, 1000, **options)} == expected
    options.pop('window', None)
    assert list(frame_times(open_events(recording), 1000, **options)) == list(expected)


def test_the_detections_are_those_of_a_stream(trained, simulated):
    path = simulated / 'test/simulated_000_td.dat'
    detector = StreamingDetector(trained / 'config.py', trained / 'model.pth')
    stream = detector.stream()
    expected = stream.feed(open_events(path).read()) + stream.flush()
    found = list(iter_detections(detector, path))
    assert len(found) == len(expected) == 12 and any(len(frame.boxes) for frame in found)
    for ours, theirs in zip(found, expected):
        np.testing.assert_array_equal(ours.rows(), theirs.rows())
