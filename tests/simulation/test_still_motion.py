"""A still picture and its boxes under a moving camera."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmevent.simulation.camera_path import CameraPath, MotionSettings
from mmevent.simulation.still_motion import StillMotion
from mmevent.utils.errors import InputError

SIZE = (96, 64)
sizes = st.tuples(st.integers(8, 900), st.integers(8, 900))


def view_corners(path, time):
    width, height = path.size
    return np.array([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]]) @ path.to_picture(time).T


@settings(max_examples=25, derandomize=True, deadline=None)
@given(sizes, sizes, st.integers(0, 2**62), st.floats(0, 45))
def test_the_view_stays_inside_and_moves_about_a_pixel_a_step(picture_size, size, seed, turn):
    path = CameraPath(picture_size, size, seed, MotionSettings(turn=turn))
    times = path.step_times(0, 1_500_000)
    assert times[0] == 0 and times[-1] == 1_500_000 and (np.diff(times) > 0).all()
    corners = np.array([view_corners(path, time) for time in times])
    assert corners.min() > -1e-6 and (corners < np.add(picture_size, 1e-6)).all()
    scales = np.linalg.norm(corners[1:, 1] - corners[1:, 0], axis=1) / size[0]
    assert (np.linalg.norm(np.diff(corners, axis=0), axis=2).max(axis=1) / scales).max() < 1.1


@pytest.mark.parametrize('picture_size', [(400, 300), (60, 80)])
def test_a_box_stays_tight_around_its_object(picture_size):
    width, height = picture_size
    box = np.array([0.42 * width, 0.4 * height, 0.58 * width, 0.6 * height])
    y, x = np.mgrid[:height, :width] + 0.5
    is_inside = np.hypot((x - width / 2) / (0.08 * width), (y - height / 2) / (0.1 * height)) < 1
    for seed in range(4):
        motion = StillMotion(
            is_inside.astype(np.uint8) * 255, [box], SIZE, seed, MotionSettings(turn=25, zoom=(1, 1.1))
        )
        for time in range(0, 3_000_000, 400_000):
            corners, visible = motion.boxes_at(time)
            left, top, across, down = cv2.boundingRect((motion.picture_at(time) > 127).astype(np.uint8))
            if visible[0] and 0 < top < SIZE[1] - down:
                assert corners[0] == pytest.approx([left, top, left + across, top + down], abs=1.5)


def test_the_pixels_follow_the_path_to_a_fraction_of_a_pixel():
    ramp = np.tile(np.arange(400, dtype=np.float32) + 0.5, (300, 1))
    motion = StillMotion(ramp, [], SIZE, 1)
    expected = motion.path.to_picture(70_000) @ [40.5, 30.5, 1]
    assert motion.picture_at(70_000)[30, 40] == pytest.approx(expected[0], abs=0.2)


def test_fine_detail_does_not_flicker():
    chequers = (np.indices((600, 800)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert np.ptp(StillMotion(chequers, [], SIZE, 0).picture_at(0)) < 12


def test_a_box_leaves_the_view():
    motion = StillMotion(
        np.zeros((100, 600), np.uint8), [[280, 35, 320, 65]], SIZE, 0, MotionSettings(speed=(200, 300))
    )
    seen = set()
    for time in range(0, 20_000_000, 50_000):
        (corners,), (visible,) = motion.boxes_at(time)
        assert (corners >= 0).all() and (corners <= SIZE * 2).all()
        width, height = corners[2:] - corners[:2]
        if 0.2 < width / height * 30 / 40 < 0.3:
            continue
        assert visible == (width / height * 30 / 40 > 0.25)
        seen.add((bool(visible), bool(width > 0)))
    assert seen == {(True, True), (False, True), (False, False)}


def test_it_begins_by_moving_and_later_pauses():
    picture = np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)
    motion = StillMotion(picture, [], SIZE, 3, MotionSettings(pause_chance=1, pause=(400_000, 400_000)))
    assert (motion.picture_at(0) != motion.picture_at(20_000)).any()
    times = motion.step_times(0, 3_000_000)
    start = times[np.diff(times).argmax()]
    assert np.diff(times).max() == 400_000
    assert np.array_equal(motion.picture_at(start), motion.picture_at(start + 399_999))


def test_the_order_of_the_questions_does_not_matter():
    forwards = CameraPath((200, 100), SIZE, 5)
    backwards = CameraPath((200, 100), SIZE, 5)
    times = range(0, 5_000_000, 700_000)
    late_first = [backwards.to_picture(time) for time in reversed(times)]
    assert np.array_equal([forwards.to_picture(time) for time in times], late_first[::-1])
    halves = {*backwards.step_times(0, 777_777), *backwards.step_times(777_777, 2_000_000)}
    assert halves == {*forwards.step_times(0, 2_000_000), 777_777}
    assert not np.array_equal(CameraPath((200, 100), SIZE, 6).to_picture(0), forwards.to_picture(0))


@pytest.mark.parametrize(
    'wrong', [dict(speed=50), dict(speed=(90, 10)), dict(zoom=(0.5, 2)), dict(zoom=(1, 1)), dict(pause=(0.1, 0.5))]
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        MotionSettings(**wrong)
