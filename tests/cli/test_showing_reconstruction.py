"""Reconstructions of whole recordings, from Python and with ``--show reconstruction``."""

import cv2
import numpy as np
import pytest
import torch

from mmevent import (
    Events,
    Reconstruction,
    Reconstructor,
    Sensor,
    SensorSettings,
    import_labels,
    iter_reconstructions,
    open_events,
    open_pictures,
    write_dat,
)
from mmevent.evaluation.reconstruction_metric import correlation
from mmevent.io import motion_steps
from mmevent.io.motion_steps import MotionSteps
from mmevent.visualization.backgrounds import ReconstructionBackground
from tests.helpers import assert_same_events, random_events, untrained_checkpoint

SIZE = (70, 50)
END = 300_000


def scene_at(time):
    """A dark disc and a light bar, which move to the right and down by 60 and 30 pixels a second."""
    picture = np.full((200, 280), 90, np.float32)
    left, top = 24 * time // 100_000, 12 * time // 100_000
    cv2.circle(picture, (60 + left, 70 + top), 45, 20, -1)
    cv2.rectangle(picture, (140 + left, 30 + top), (180 + left, 130 + top), 220, -1)
    return cv2.resize(picture, SIZE, interpolation=cv2.INTER_AREA)


@pytest.fixture(scope='module')
def events():
    sensor = Sensor(SensorSettings(), SIZE, quiet_start=False)
    return Events.concatenate([sensor.see(scene_at(time), time) for time in range(0, END + 1, 12_500)])


def opened(path, events, size=SIZE):
    columns = np.zeros(len(events), [('t', 'i8'), ('x', 'i4'), ('y', 'i4'), ('p', 'u1')])
    for name in 'txyp':
        columns[name] = getattr(events, name)
    np.save(path, columns)
    return open_events(path, size, time_unit='us')


def test_the_picture_shows_the_scene_at_its_time_and_mirrors_with_the_events(events, tmp_path):
    file = opened(tmp_path / 'a.npy', events)
    before, early, late = iter_reconstructions(file, [-5, 150_000, END])
    assert before.dtype == np.uint8 and before.shape == SIZE[::-1] and (before == 128).all()
    assert correlation(early, scene_at(150_000)) > 0.8 > correlation(early, scene_at(END))
    assert correlation(late, scene_at(END)) > 0.8 > correlation(late, scene_at(150_000))
    (mirrored,) = iter_reconstructions(file, [END], mirrored=True)
    assert correlation(mirrored[:, ::-1], scene_at(END)) > 0.8


def test_a_picture_depends_on_neither_other_times_nor_later_events_nor_chunks(tmp_path, monkeypatch):
    events = random_events(70_000, (16, 16), stop=3_000_000)
    file = opened(tmp_path / 'a.npy', events, (16, 16))
    assert MotionSteps(file).count_until(2_900_000) > 100  # So the memory starts afresh on the way.
    *_, on_the_way, last = iter_reconstructions(file, [40_000, 41_000, 300_000, 2_000_000, 300_000, 2_900_000])
    monkeypatch.setattr(motion_steps, 'CHUNK_EVENTS', 5000)
    np.testing.assert_array_equal(Reconstruction(file).picture_at(2_900_000), last)
    cut = opened(tmp_path / 'cut.npy', events[events.t <= 300_000], (16, 16))
    np.testing.assert_array_equal(Reconstruction(cut).picture_at(300_000), on_the_way)
    assert last.std() > 10


def test_each_event_is_in_one_step_even_if_many_share_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(motion_steps, 'CHUNK_EVENTS', 700)
    events = random_events(20_000, (20, 20))
    events.t = events.t // 50_000 * 50_000
    steps = MotionSteps(opened(tmp_path / 'a.npy', events, (20, 20)))
    count = steps.count_until(10**6)
    parts = [steps.events_of(step) for step in range(count)]
    assert count > 5
    assert_same_events(Events.concatenate([*parts, steps.events_of(count, until=10**6)]), events)


def test_the_picture_outlasts_hours_of_pause_with_a_hot_pixel_on_a_unix_clock(events, tmp_path):
    hot = np.arange(END + 1, 10**10, 2_000_000)
    both = Events.concatenate([events, Events(hot, hot * 0 + 3, hot * 0 + 3, hot * 0 + 1)])
    both.t += 1_600_000_000_000_000
    picture = Reconstruction(opened(tmp_path / 'a.npy', both)).picture_at(both.t[-1] + 10**9)
    assert correlation(picture, scene_at(END)) > 0.8


@pytest.mark.parametrize('size', [(1, 1), (3, 41), pytest.param((1280, 720), marks=pytest.mark.slow)])
def test_any_sensor_size_and_a_burst_of_events(tmp_path, size):
    file = opened(tmp_path / 'a.npy', random_events(20_000, size, stop=3), size)
    assert Reconstruction(file).picture_at(3).shape == size[::-1]


def test_labels_on_reconstructed_frames_get_their_times(events, tmp_path, mmevent):
    recording = tmp_path / 'walk_td.dat'
    write_dat(recording, events, SIZE)
    mmevent('frames', recording, '--out', tmp_path / 'frames', '--show', 'reconstruction', '--start', 0.16)
    times = [200_000, 250_000, END]
    (tmp_path / 'yolo').mkdir()
    written = sorted((tmp_path / 'frames').glob('*.png'))
    for path, picture in zip(written, iter_reconstructions(recording, times), strict=True):
        np.testing.assert_array_equal(cv2.imread(str(path))[..., 0], picture)
        (tmp_path / 'yolo' / f'{path.stem}.txt').write_text('0 0.5 0.5 0.25 0.2\n')
    imported = import_labels(tmp_path / 'yolo', tmp_path / 'walk_bbox.npy', tmp_path / 'frames', ['car'])
    assert imported.boxes['t'].tolist() == times


@pytest.mark.parametrize('command', ['frames', 'browse', pytest.param('infer', marks=pytest.mark.slow)])
def test_each_command_draws_the_same_pictures_with_the_users_weights(events, tmp_path, mmevent, monkeypatch, command):
    recording = tmp_path / 'walk_td.dat'
    write_dat(recording, events, SIZE)
    weights = tmp_path / 'own.pth'
    torch.save(Reconstructor(widths=(2, 2, 2)).state_dict(), weights)
    drawn = {}
    draw = ReconstructionBackground.draw

    def draw_and_keep(self, time, window):
        drawn[time] = draw(self, time, window)
        return drawn[time].copy()

    monkeypatch.setattr(ReconstructionBackground, 'draw', draw_and_keep)
    arguments = [recording, '--out', tmp_path / 'out', '--reconstruction-weights', weights]
    if command == 'infer':
        untrained_checkpoint('convlstm_demo', tmp_path / 'model.pth')
        arguments = ['convlstm_demo', tmp_path / 'model.pth', *arguments]
    assert 'is for --show reconstruction' in mmevent(command, *arguments, status=1).err
    mmevent(command, *arguments, '--show', 'reconstruction')
    np.testing.assert_array_equal(
        drawn[200_000][..., 0], Reconstruction(recording, weights=weights).picture_at(200_000)
    )
    assert (drawn[200_000][..., 0] != Reconstruction(recording).picture_at(200_000)).any()


def test_a_window_is_refused(tmp_path, mmevent):
    arguments = ['--out', tmp_path, '--show', 'reconstruction', '--window', 90_000]
    assert '--window is for events' in mmevent('frames', tmp_path / 'a.dat', *arguments, status=1).err


@pytest.mark.slow
def test_the_real_mug_is_recognisable(shared):
    camera = open_pictures(shared / 'samples/mug/images.txt')
    made = iter_reconstructions(shared / 'samples/mug/events.h5', camera.times[8:])
    assert min(correlation(picture, camera.read(number)) for number, picture in enumerate(made, 8)) > 0.6
