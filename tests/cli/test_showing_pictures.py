"""Pictures in the commands inspect, frames, labels import, browse, infer and convert."""

import json
import re

import cv2
import numpy as np
import pytest

from mmevent import (
    DataWarning,
    InputError,
    browse_data,
    export_labels,
    import_labels,
    inspect_path,
    pictures_of,
    write_frames,
)
from mmevent.labels.boxes import make_boxes, write_boxes
from mmevent.labels.exporting import WRITERS
from tests.helpers import random_events
from tests.io import writers
from tests.io.pictures.writers import aedat4, aedat4_events, aedat4_frame, images, video

START = 1_600_000_000_000_000
TIMES = [START + time for time in (20_100, 60_300, 100_200, 180_400, 220_100)]


@pytest.fixture
def davis(tmp_path):
    """Picture k is flat, with the value 100 + 20 k. Each is exposed for 8 ms."""
    events = random_events(3000, start=START, stop=START + 240_000)
    flat = [np.full((30, 40), 100 + 20 * number, np.uint8) for number in range(5)]
    frames = [aedat4_frame(pixels, time - 4000, duration=8000) for pixels, time in zip(flat, TIMES)]
    (tmp_path / 'data').mkdir()
    streams = [('davis', 'events', [aedat4_events(events)]), ('davis', 'frames', frames)]
    return aedat4(tmp_path / 'data/walk.aedat4', streams)


def numbers_shown(video_path):
    capture = cv2.VideoCapture(str(video_path))
    numbers = []
    while capture.grab():
        numbers.append(round((np.median(capture.retrieve()[1]) - 100) / 20))
    return numbers


def test_labels_drawn_on_pictures_get_their_times_and_are_drawn_on_them_again(davis, tmp_path, mmevent):
    mmevent('frames', davis, '--out', tmp_path / 'frames', '--show', 'pictures')
    written = sorted((tmp_path / 'frames').glob('*.png'))
    assert [cv2.imread(str(path))[0, 0].tolist() for path in written] == [[100 + 20 * k] * 3 for k in range(5)]
    (tmp_path / 'yolo').mkdir()
    for path in written:
        (tmp_path / 'yolo' / f'{path.stem}.txt').write_text('0 0.5 0.5 0.25 0.2\n')
    imported = import_labels(tmp_path / 'yolo', davis.with_name('walk_bbox.npy'), tmp_path / 'frames', ['car'])
    assert imported.boxes['t'].tolist() == TIMES
    mmevent('browse', davis, '--out', tmp_path / 'seen', '--show', 'pictures', '--video', '--frame-period', 40_000)
    shown = numbers_shown(tmp_path / 'seen/walk.webm')
    assert shown[:3] + shown[4:] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize('video_format', [None, 'webm'])
@pytest.mark.parametrize('tool', WRITERS)
def test_each_tools_format_keeps_the_uneven_times_of_pictures(davis, tmp_path, tool, video_format):
    write_frames(davis, tmp_path / 'frames', show='pictures', video=video_format)
    times = [TIMES[0], TIMES[1], TIMES[3]]
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes(times, [[2, 3, 12, 13]] * 3, [0] * 3, track_id=[1, 1, 2]))
    export_labels(tmp_path / 'a_bbox.npy', tmp_path / 'tool', tmp_path / 'frames', classes=['car'], format=tool)
    imported = import_labels(tmp_path / 'tool', tmp_path / 'b_bbox.npy', tmp_path / 'frames', ['car'])
    assert imported.boxes['t'].tolist() == times


def test_frames_takes_a_part_of_the_pictures(davis, tmp_path):
    assert write_frames(davis, tmp_path / 'a', show='pictures', period=75_000).table.times == TIMES[::2]
    part = write_frames(davis, tmp_path / 'b', show='pictures', start=0.05, stop=0.2, video='webm')
    assert (part.table.times, numbers_shown(part.paths[0])) == (TIMES[1:4], [1, 2, 3])
    assert 'which --show pictures writes' in write_frames(davis, tmp_path / 'c').summary[1]
    with pytest.raises(InputError, match='--window is for events'):
        write_frames(davis, tmp_path / 'd', show='pictures', window=9000)
    with pytest.raises(InputError, match="show='photos' is not known"):
        write_frames(davis, tmp_path / 'd', show='photos')


def test_pictures_that_are_absent_or_do_not_fit_are_refused_before_writing(tmp_path):
    events = writers.dat(tmp_path / 'a_td.dat', random_events(3000, start=0, stop=200_000))
    with pytest.raises(InputError, match='has no pictures for --show pictures'):
        write_frames(events, tmp_path / 'out', show='pictures')
    video(tmp_path / 'a.mp4', 3)
    for offset, message in ((0, 'State the homography'), (10**6, 'as "time_offset"')):
        (tmp_path / 'a_pictures.json').write_text(json.dumps(dict(source='a.mp4', time_offset=offset)))
        with pytest.raises(InputError, match=message):
            write_frames(events, tmp_path / 'out', show='pictures')
        assert any(message in line for line in inspect_path(events)['warnings'])
    assert not (tmp_path / 'out').exists()


def test_frames_never_replaces_the_pictures_that_it_reads(tmp_path):
    events = writers.dat(tmp_path / 'a_td.dat', random_events(3000, start=0, stop=200_000))
    images(tmp_path / 'out', ['first.png', 'a_000000.png'])
    (tmp_path / 'a_pictures.txt').write_text('0.05 out/first.png\n0.1 out/a_000000.png')
    with pytest.raises(InputError, match='would overwrite the input'):
        write_frames(events, tmp_path / 'out', show='pictures', overwrite=True)


def test_events_are_drawn_where_the_pictures_have_stopped(tmp_path):
    events = writers.dat(tmp_path / 'a_td.dat', random_events(300, start=0, stop=600_000))
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes([50_000, 600_000], [[1, 1, 9, 9]] * 2, [0, 0]))
    images(tmp_path, ['0.png', '1.png'])
    (tmp_path / 'a_pictures.txt').write_text('0.05 0.png\n0.1 1.png')
    with pytest.warns(DataWarning, match='frames from events, as no picture is near'):
        [path] = browse_data(events, tmp_path / 'out', show='pictures', video=True)
    assert numbers_shown(path)[2:] == [numbers_shown(path)[1]] + [8] * 9


def test_inspect_reports_pictures(davis, tmp_path):
    report = inspect_path(davis)
    assert (report['pictures'], report['picture_size'], report['picture_kind']) == (5, '40x30', 'grey')
    assert (report['first_picture_us'], report['exposure_us'], report['warnings']) == (TIMES[0], 8000, [])
    assert inspect_path(davis.parent)['splits']['']['scanned_with_pictures'] == 1
    report = inspect_path(video(tmp_path / 'a.mp4', 5))
    assert (report['kind'], report['pictures'], report['pictures_per_s']) == ('pictures', 5, 25)
    folder = images(tmp_path / 'stills', ['0.png', '1.png', '2.png'])
    assert 'have no times' in inspect_path(folder)['warnings'][0]
    assert inspect_path(folder, fps=4)['last_picture_us'] == 500_000
    (folder / 'images.txt').write_text('0.1 0.png\n0.2 1.png\n0.3 2.png')
    (folder / '1.png').write_bytes(b'\x89PNG')
    for path in (folder, folder / 'images.txt'):
        report = inspect_path(path)
        assert (report['pictures'], report['pictures_per_s']) == (3, 10)
        assert '1.png is truncated' in report['errors'][0]


@pytest.mark.parametrize('folder', ['data', 'elsewhere'])
def test_convert_says_how_to_keep_the_pictures_that_it_leaves(davis, tmp_path, mmevent, folder):
    target = tmp_path / folder / 'walk_td.dat'
    printed = mmevent('convert', 'events', davis, target).out
    assert 'Pictures dropped: 5 that DAT cannot hold.' in printed
    settings, place = re.search(r'write (\{.*\}) into (.*)\.\n', printed).groups()
    (tmp_path / place).write_text(settings)
    assert pictures_of(target).times.tolist() == [time - START for time in TIMES]
    assert pictures_of(davis).times.tolist() == TIMES
    assert 'ictures' not in mmevent('convert', 'events', davis, target).out.replace(str(target), '')


@pytest.mark.slow
def test_infer_draws_on_pictures_and_finds_the_same_boxes(trained, tmp_path, mmevent):
    source = next((trained / 'data').rglob('*_td.dat'))
    events = tmp_path / 'a_td.dat'
    events.symlink_to(source)
    report = inspect_path(events)
    for number in range(2):
        flat = np.full((report['height'], report['width']), 100 + 20 * number, np.uint8)
        cv2.imwrite(str(tmp_path / f'{number}.png'), flat)
    (tmp_path / 'a_pictures.txt').write_text('0.05 0.png\n0.2 1.png')
    for show in ('events', 'pictures'):
        mmevent('infer', trained / 'model.pth', events, '--out', tmp_path / show, '--show', show, '--stop', 0.19)
    assert numbers_shown(tmp_path / 'pictures/a.webm') == [0, 0, 1, 1]
    assert (tmp_path / 'pictures/a_bbox.npy').read_bytes() == (tmp_path / 'events/a_bbox.npy').read_bytes()
