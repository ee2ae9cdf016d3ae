"""The layout that simulates events from COCO's pictures and videos while they are loaded."""

import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from mmevent import ClipIndex, DataWarning, InputError, LabelRules, SimulatedCocoLayout
from mmevent.labels.boxes import corners_of, is_ignored
from mmevent.simulation.sensor_settings import SensorSettings
from tests.datasets import trees
from tests.datasets.transform_cases import ON_EVENTS, PENDING
from tests.helpers import PERIOD, as_rows, dataset, pipeline

SIZE = (64, 48)
FRAMES = 12
BLOCK = 4
RESTLESS = dict(speed=(30, 60), pause_chance=0)


def write_video(root, as_file):
    """13 pictures of 96x48 in which a bright square moves 3 pixels a picture. The sensor sees columns 16 to 80."""
    content = dict(images=[], annotations=[], categories=[dict(id=1, name='square')])
    content['videos'] = [dict(id=1, name='slide.avi' if as_file else 'slide')]
    writer = cv2.VideoWriter(str(root / 'slide.avi'), cv2.VideoWriter_fourcc(*'MJPG'), 10, (96, 48))
    for number in range(FRAMES + 1):
        left = 47 + 3 * number
        picture = np.full((48, 96, 3), 60, np.uint8)
        picture[10:30, left : left + 16] = 200
        writer.write(picture)
        cv2.imwrite(str(root / f'{number}.png'), picture)
        content['images'].append(dict(id=number, video_id=1, frame_id=number, file_name=f'{number}.png'))
        content['annotations'].append(dict(image_id=number, category_id=1, bbox=[left, 10, 16, 20], track_id=5))
    writer.release()
    (root / 'train.json').write_text(json.dumps(content))


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('coco')
    trees.coco_stills(root / 'stills', 'train')
    for name in ('video', 'video_file'):
        (root / name).mkdir()
        write_video(root / name, name == 'video_file')
    return root


def simulated(folder, layout=None, **options):
    layout = dict(type='simulated_coco', sensor_size=SIZE, still_frames=FRAMES, block_frames=BLOCK) | (layout or {})
    return dataset(folder, 'train', layout=layout, **options)


def events_of(recording, start=0, stop=FRAMES):
    return recording.source.load(start, recording.frame_times[start:stop], None).packed.unpack()


def frames_of(data, start=0, stop=FRAMES, **index):
    return data[ClipIndex(0, start, stop, **index)]['inputs']


@pytest.mark.parametrize(
    ('layout', 'representation'),
    [
        ({}, 'StackedHistogram'),
        (dict(window=330_000), 'VoxelGrid'),
        (dict(window=7_000), 'StackedHistogram'),
        (dict(window_events=1500), 'StackedHistogram'),
        ({}, 'TimeSurface'),
        ({}, 'TemporalActiveFocus'),
    ],
)
@pytest.mark.parametrize('kind', ['stills', 'video'])
def test_a_frame_is_the_same_in_any_clip_and_after_any_other(root, kind, layout, representation):
    data = simulated(root / kind, layout, pipeline=pipeline(representation=dict(type=representation)))
    whole = data[ClipIndex(0, 0, FRAMES, seed=3)]
    assert whole['inputs'][BLOCK].any()
    for start, stop in [(9, 12), (4, 5), (3, 9), (0, 3)]:
        part = data[ClipIndex(0, start, stop, first=False, seed=3, lane=1, streamed=True)]
        assert part['inputs'].equal(whole['inputs'][start:stop])
        for frame in range(start, stop):
            boxes = part['data_samples'][frame - start].gt_instances.bboxes
            assert boxes.equal(whole['data_samples'][frame].gt_instances.bboxes)


def test_a_window_of_events_reaches_back_over_blocks(root):
    recording = simulated(root / 'stills', dict(block_frames=1, motion=RESTLESS)).recordings[0]
    events = events_of(recording)
    count = len(events) * 3 // 4
    counting = simulated(root / 'stills', dict(block_frames=1, motion=RESTLESS, window_events=count)).recordings[0]
    last = counting.source.load(FRAMES - 1, counting.frame_times[-1:], None).of_frame(0)
    assert np.array_equal(as_rows(last), as_rows(events[-count:]))


def test_training_draws_a_sensor_and_a_path_for_each_seed_and_testing_does_not(root):
    training = simulated(root / 'stills')
    first, second = (training.recordings[0].for_clip(seed) for seed in (1, 2))
    assert first.source.settings != second.source.settings
    assert not np.array_equal(first.boxes['x'], second.boxes['x'])
    assert not frames_of(training, seed=1).equal(frames_of(training, seed=2))
    assert frames_of(pickle.loads(pickle.dumps(training)), seed=1).equal(frames_of(training, seed=1))

    testing = simulated(root / 'stills', test_mode=True)
    chosen = simulated(root / 'stills', test_mode=True, only=['2'])
    item = testing[ClipIndex(2, 0, FRAMES, seed=2)]
    assert item['inputs'].equal(frames_of(chosen))
    # A report opens the layout by itself, and must find the same labels.
    assert np.array_equal(item['data_samples'].sensor_boxes, testing.recordings[2].boxes)


def test_the_seam_between_blocks_does_not_show(root):
    counts = []
    for block_frames in (BLOCK, FRAMES):
        layout = dict(block_frames=block_frames, motion=RESTLESS, sensor=dict(noise=0))
        recording = simulated(root / 'stills', layout).recordings[0]
        times = np.concatenate([events_of(recording.for_clip(seed)).t for seed in range(8)])
        counts.append(np.histogram(times % (BLOCK * PERIOD), bins=8, range=(0, BLOCK * PERIOD))[0])
    assert not np.array_equal(*counts)
    assert counts[0] == pytest.approx(counts[1], rel=0.04)


def test_the_blocks_share_their_hot_pixels_but_not_their_noise(tmp_path):
    trees.coco_stills(tmp_path, 'train', 1)
    cv2.imwrite(str(tmp_path / 'train/0.png'), np.zeros((90, 120), np.uint8))
    sensor = dict(hot_pixel_share=0.002, hot_pixel_rate=400, shot_noise_rate=0.1, leak_rate=0)
    motion = dict(pause_chance=0)
    events = events_of(simulated(tmp_path, dict(sensor=sensor, motion=motion)).recordings[0])
    hot = []
    noisy = []
    for block in range(3):
        own = events[events.t // (BLOCK * PERIOD) == block]
        pixels, counts = np.unique(own.y * SIZE[0] + own.x, return_counts=True)
        hot.append(set(pixels[counts > 10]))
        noisy.append(set(pixels[counts <= 10]))
    assert hot[0] and hot[0] == hot[1] == hot[2]
    assert len(noisy[0]) > 30 and len(noisy[0] & noisy[1]) + len(noisy[1] & noisy[2]) < 12


@pytest.mark.parametrize('kind', ['stills', 'video'])
def test_the_events_lead_from_one_frames_picture_to_the_next(root, kind):
    recording = simulated(root / kind, dict(sensor='clean', motion=RESTLESS)).recordings[0].for_clip(5)
    settings = SensorSettings.load('clean')
    pictures = recording.pictures
    numbers = pictures.latest_at(recording.frame_times[[4, 7]])
    assert np.array_equal(pictures.times[numbers], recording.frame_times[[4, 7]])
    earlier, later = (np.log(pictures.read(number) + settings.log_offset) for number in numbers)
    events = events_of(recording, 5, 8)
    summed = np.zeros(SIZE[::-1])
    np.add.at(summed, (events.y, events.x), (2.0 * events.p - 1) * settings.on_threshold)
    assert np.abs(later - earlier).max() > 1
    assert np.percentile(np.abs(later - earlier - summed), 99.5) < 2 * settings.on_threshold


def test_the_boxes_follow_the_pictures_through_the_pipeline(root):
    steps = pipeline(dict(type='LoadPictures'), dict(type='ClipRandomFlip', prob=1))
    data = simulated(root / 'stills', dict(motion=dict(RESTLESS, zoom=(1, 1.2))), pipeline=steps)
    for seed in range(3):
        item = data[ClipIndex(1, 0, FRAMES, seed=seed)]
        for frame, grey in enumerate(item['inputs'][:, 4].numpy()):
            left, top, width, height = cv2.boundingRect((grey > 150).astype(np.uint8))
            labels = item['data_samples'][frame].gt_instances
            assert labels.bboxes[0].tolist() == pytest.approx([left, top, left + width, top + height], abs=1.6)
            assert labels.instances_ids.tolist() == [1] and labels.labels.tolist() == [0]
        assert item['data_samples'].ignored_instances.labels.unique().tolist() == [1]


@pytest.mark.parametrize('step', PENDING + ON_EVENTS, ids=lambda step: step['type'])
def test_each_transform_gives_the_same_on_the_device(root, step):
    index = ClipIndex(0, 1, 3, seed=4)
    on_host = simulated(root / 'stills', pipeline=pipeline(step))[index]['inputs']
    on_device = simulated(root / 'stills', pipeline=pipeline(step), render_on_device=True)[index]['inputs']
    assert on_host.any()
    torch.testing.assert_close(on_device.render(), on_host, check_dtype=False)


@pytest.mark.parametrize(
    ('kind', 'layout', 'period'),
    [('video', {}, PERIOD), ('video', dict(fps=10), 100_000), ('video_file', {}, 100_000)],
)
def test_a_video_keeps_its_clock_and_its_boxes_leave_the_view(root, kind, layout, period):
    rules = LabelRules()
    (recording,) = SimulatedCocoLayout(sensor_size=SIZE, sensor='clean', **layout).recordings(
        root / kind, 'train', rules
    )
    assert np.array_equal(recording.frame_times, np.arange(PERIOD, FRAMES * period + 1, PERIOD))
    assert np.array_equal(recording.frame_times[recording.labelled], period * np.arange(1, FRAMES + 1))
    boxes = recording.boxes
    assert np.array_equal(boxes['t'], period * np.arange(1, 11)) and set(boxes['track_id']) == {5}
    assert corners_of(boxes)[[0, -1]].tolist() == [[34, 10, 50, 30], [61, 10, 64, 30]]
    assert is_ignored(boxes).tolist() == [False] * 9 + [True]
    assert rules.census.ledger.counts('boxes', 'dropped') == {
        'at dropped label times': 1,
        "outside the sensor's view of a video": 2,
    }
    assert rules.census.boxes.read == FRAMES + 1

    events = events_of(recording, 0, len(recording))
    brighter = events[(events.t > 2 * period) & (events.t <= 3 * period) & (events.p == 1)]
    assert np.median(brighter.x) == 54  # The right edge goes from 53 to 56.


def test_a_scene_cut_gives_a_warning_and_no_events(tmp_path):
    write_video(tmp_path, as_file=False)
    for number in range(FRAMES + 1):
        texture = np.random.default_rng(number // 7).integers(256, size=(8, 16), dtype=np.uint8)
        cv2.imwrite(str(tmp_path / f'{number}.png'), cv2.resize(texture, (96, 48)))
    recording = simulated(tmp_path, dict(sensor='clean')).recordings[0]
    with pytest.warns(DataWarning, match='at a scene cut'):
        assert not len(events_of(recording))


def test_labels_that_come_faster_than_the_frames_are_counted(root):
    rules = LabelRules()
    (recording,) = SimulatedCocoLayout(sensor_size=(96, 48), fps=40).recordings(root / 'video', 'train', rules)
    assert set(np.diff(recording.frame_times[:-1])) == {PERIOD}
    dropped = rules.census.ledger.counts('label times', 'dropped')
    assert sum(dropped.values()) + recording.labelled.sum() == FRAMES + 1
    with pytest.warns(DataWarning, match='Frames come at 15 Hz'):
        simulated(root / 'video', dict(fps=15))


def test_the_label_filter_goes_by_the_sensors_pixels(root):
    def widths(**label_filter):
        options = dict(metainfo=dict(classes=('egg',)), label_filter=dict(label_filter, class_map=[0, None]))
        return simulated(root / 'stills', **options).recordings[0].boxes['w']

    limit = float(np.median(widths()))
    assert limit < 30  # That is its width in the picture.
    assert np.array_equal(widths(max_width=limit), widths()[widths() <= limit])


def test_opening_reads_no_picture_and_a_damaged_one_is_named(tmp_path):
    content = trees.coco_stills(tmp_path, 'train')
    content['annotations'] = content['annotations'][:4]
    (tmp_path / 'annotations/instances_train.json').write_text(json.dumps(content))
    (tmp_path / 'train/0.png').write_bytes(b'no picture')
    data = simulated(tmp_path, pipeline=pipeline(dict(type='LoadPictures')))
    assert [len(recording.stated_boxes) for recording in data.recordings] == [2, 2, 0]
    assert not any('boxes' in vars(recording) for recording in data.recordings)
    assert tmp_path / 'train/1.png' in data.input_files()
    assert data[ClipIndex(2, 0, 2)]['data_samples'].labelled.all()
    with pytest.raises(InputError, match=r'0\.png is truncated'):
        frames_of(data)


def test_a_fitted_sensor_is_read_only_with_the_data(root, tmp_path):
    layout = dict(sensor=str(tmp_path / 'sensor.json'))
    SimulatedCocoLayout(**layout)
    with pytest.raises(InputError, match=r'sensor\.json'):
        simulated(root / 'stills', layout)
    fitted = replace(SensorSettings(), on_threshold=0.4)
    fitted.save(layout['sensor'])
    assert simulated(root / 'stills', layout).recordings[0].for_clip(1).source.settings == fitted


@pytest.mark.parametrize(
    ('layout', 'message'),
    [
        (dict(motion=dict(sped=(1, 2))), "motion='sped' is not known"),
        (dict(sensor=dict(threshold=0.2)), "'threshold' is not known"),
        (dict(still_frames=0), 'still_frames=0'),
        (dict(fps=0), 'fps=0'),
        (dict(sensor_size=None), 'sensor_size=None|the size None'),
    ],
)
def test_a_wrong_option_is_named(root, layout, message):
    with pytest.raises(InputError, match=message):
        simulated(root / 'stills', layout)
