import pickle
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mmevent import ClipIndex, DataWarning, InputError, LoadPictures, make_boxes, open_events, write_boxes
from mmevent.datasets.clip_pictures import clip_pictures
from mmevent.datasets.pipeline import ClipPipeline, describe_clip
from mmevent.io.pictures import Pictures, pictures_of
from mmevent.io.pictures.source import PictureSource
from mmevent.runtime.picture_input import PictureInput
from mmevent.structures import CompactClip
from tests.datasets import trees
from tests.datasets.transform_cases import BOX, FRAMES, PENDING, SIZE, chains, seeds, write_recordings
from tests.fusion_cases import write_picture_list
from tests.helpers import PERIOD, dataset, pipeline, random_events, write_recording
from tests.io import writers
from tests.io.pictures.test_bags import NOW, bag

LOAD = dict(type='LoadPictures')
SMALL = (40, 30)
LONG = 40


def numbered(count, size=SMALL):
    """Pictures whose pixels all hold their number, counted from 1."""
    return [np.full(size[::-1], number + 1, np.uint8) for number in range(count)]


def shown(item):
    """The number of the picture in each frame, or 0 for none."""
    sample = item['data_samples']
    return item['inputs'][: sample.num_frames, sample.input_layers['pictures'].start, 0, 0].tolist()


def whole(root, step=LOAD, split='', **options):
    data = dataset(root, split, pipeline=pipeline(step), **options)
    return data[ClipIndex(0, 0, len(data.recordings[0]))]


def write(folder, picture_times, frames=6, name='a'):
    write_recording(folder, name, PERIOD * np.arange(1, frames + 1))
    if len(picture_times):
        write_picture_list(folder / f'{name}_td.dat', picture_times, numbered(len(picture_times)))
    return folder


class Exposures(PictureSource):
    def __init__(self, times, ends):
        self.stated = np.array(times, np.int64), np.array(ends, np.int64)

    def exposures(self, ledger):
        return self.stated

    def read(self, position):
        return numbered(position + 1)[-1]


@pytest.fixture(scope='module')
def recording(tmp_path_factory):
    return dataset(write(tmp_path_factory.mktemp('long'), [], LONG)).recordings[0]


def through(recording, pictures, index, **options):
    recording.pictures = pictures
    return ClipPipeline(pipeline(dict(LOAD, **options)))(describe_clip(recording, index, 1))


def test_the_channels_are_the_picture_and_its_freshness():
    picture = np.full((2, 3, 3), (255, 0, 0), np.uint8)
    colour = PictureInput(colour=True, max_age=254_000)
    assert colour.layer(picture, 0, (3, 2))[:, 1, 2].tolist() == [255, 0, 0, 255]
    assert colour.layer(picture[..., 0], 100_000, (3, 2))[:, 1, 2].tolist() == [255, 255, 255, 155]
    assert colour.layer(picture, 254_000, (3, 2))[-1, 0, 0] == 1
    assert PictureInput().layer(picture, 0, (3, 2))[:, 0, 0].tolist() == [29, 255]
    for missing in (colour.layer(picture, 254_001, (3, 2)), colour.layer(None, 0, (3, 2))):
        assert missing.shape == (4, 2, 3) and not missing.any()
    for wrong, age, size in [(picture, -1, (3, 2)), (picture, 0, (2, 3)), (picture / 255, 0, (3, 2))]:
        with pytest.raises(InputError, match='picture'):
            colour.layer(wrong, age, size)


def test_an_exposure_that_straddles_the_end_of_a_frame_waits_for_the_next(recording):
    middles = [45_000, 95_000, 149_000]
    ends = [50_001, 100_000, 210_000]
    item = through(recording, Pictures('a', Exposures(middles, ends)), ClipIndex(0, 0, 5))
    assert shown(item) == [0, 2, 2, 2, 3]
    assert item['inputs'][:, -1, 0, 0].tolist() == [0, 254, 242, 229, 230]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 90_000), st.integers(0, 70_000)), min_size=1, max_size=12), seeds)
def test_no_frame_sees_a_picture_that_was_not_complete_whatever_goes_wrong(recording, steps, seed):
    gaps, half_exposures = np.array(steps).T
    times = np.cumsum(gaps)
    ends = times + half_exposures
    pictures = Pictures('a', Exposures(times, ends))
    index = ClipIndex(0, 0, 8, seed=seed)
    plain = shown(through(recording, pictures, index))
    faulty = shown(through(recording, pictures, index, delay_prob=0.7, outage_prob=0.4, outage_duration=40_000))
    for end, latest, late in zip(recording.frame_times, plain, faulty):
        complete = [0, *(np.flatnonzero(ends <= end) + 1)]
        assert latest == complete[-1]
        assert late in complete


def test_a_lost_picture_is_not_replaced_by_one_that_is_still_being_exposed(recording):
    pictures = Pictures('a', Exposures([10_000, 40_000, 45_000], [10_000, 200_000, 46_000]))
    faults = dict(outage_prob=0.5, outage_duration=1000)
    seen = {shown(through(recording, pictures, ClipIndex(0, 0, 1, seed=seed), **faults))[0] for seed in range(30)}
    assert seen == {0, 1, 3}


def test_faults_come_from_the_seed_and_hold_along_a_lane(recording):
    times = 25_000 + PERIOD * np.arange(LONG)
    pictures = Pictures('a', Exposures(times, times))
    faults = dict(max_age=200_000, delay_prob=0.7, absent_prob=0.25, outage_prob=0.3, outage_duration=400_000)
    runs = []
    for seed in range(24):
        run = through(recording, pictures, ClipIndex(0, 0, LONG, seed=seed, streamed=True), **faults)
        parts = [
            through(recording, pictures, ClipIndex(0, start, stop, start == 0, seed, streamed=True), **faults)['inputs']
            for start, stop in [(0, 13), (13, 14), (14, LONG)]
        ]
        assert torch.equal(torch.cat(parts), run['inputs'])
        runs.append(shown(run))
    runs = np.array(runs)
    served = runs[runs.any(axis=1)]
    assert 2 <= len(runs) - len(served) <= 11
    lateness = np.where(served > 0, np.arange(1, LONG + 1) - served, LONG)
    assert set(lateness.min(axis=1)) == {0, 1, 2}  # The delays.
    assert (lateness == 3).any()  # An outage leaves a stale picture,
    assert 0.05 < (served[:, 3:] == 0).mean() < 0.4  # and then none.


def test_frames_go_on_when_pictures_stop(tmp_path):
    item = whole(write(tmp_path, [60_000, 100_000]), dict(LOAD, max_age=150_000), clip_length=8)
    assert shown(item) == [0, 2, 2, 2, 2, 0]
    assert item['inputs'][5, :4].any() and not item['inputs'][5:, 4:].any()


@pytest.fixture(scope='module')
def pictured(tmp_path_factory):
    """The picture is bright just where the events are."""
    root = write_recordings(tmp_path_factory.mktemp('pictured'))
    picture = np.full(SIZE[::-1], 7, np.uint8)
    picture[BOX[1] : BOX[3], BOX[0] : BOX[2]] = 200
    write_picture_list(root / 'filled/a_td.dat', [0], [picture])
    return root


@settings(max_examples=25)
@given(chains([step for step in PENDING if 'Suppression' not in step['type']]), st.integers(0, 4), seeds, st.booleans())
def test_the_picture_follows_the_geometry_and_not_the_polarity(pictured, steps, place, seed, on_device):
    steps = [*steps[:place], LOAD, *steps[place:]]
    item = dataset(pictured, 'filled', pipeline=pipeline(*steps), render_on_device=on_device)[
        ClipIndex(0, 0, FRAMES, seed=seed)
    ]
    inputs = item['inputs']
    if isinstance(inputs, CompactClip):
        inputs = inputs.render()
    assert torch.equal(inputs[:, 4] == 200, inputs[:, :4].any(1))
    assert torch.equal(inputs[:, 4] > 0, inputs[:, 5] > 0)


@pytest.mark.parametrize('kind', ['VTEI', 'VoxelGrid', 'TimeSurface', 'MixedDensityStack', 'TemporalActiveFocus'])
def test_each_representation_keeps_its_values_and_the_pictures(pictured, kind):
    def inputs(*steps):
        after = [dict(type='ClipResize', scale=SIZE, interpolation='bilinear')]
        steps = pipeline(*steps, representation=dict(type=kind), after=after)
        return dataset(pictured, 'filled', pipeline=steps)[0]['inputs'].float()

    fused = inputs(LOAD)
    assert torch.equal(fused[:, :-2], inputs())
    assert fused[0, -2:, BOX[1], BOX[0]].tolist() == [200, 243]


def test_a_clip_is_drawn_with_its_picture_beside_the_events(pictured):
    item = whole(pictured, split='filled')
    events, picture = np.hsplit(clip_pictures(item['inputs'], item['data_samples'])[0], 2)
    assert picture[-1, -1].tolist() == [7, 7, 7] and events[-1, -1].tolist() != [7, 7, 7]


def test_pictures_are_not_opened_unless_they_are_used(tmp_path):
    write(tmp_path, [])
    (tmp_path / 'a_pictures.json').write_text('broken')
    data = dataset(tmp_path)
    assert 'input_layers' not in data[0]['data_samples']
    with pytest.raises(InputError, match=r'a_pictures\.json'):
        whole(tmp_path)


def test_a_dataset_with_pictures_can_go_to_a_spawned_worker(tmp_path):
    data = dataset(write(tmp_path, [0, 120_000]), pipeline=pipeline(LOAD), clip_length=4)
    assert shown(data[0]) == shown(pickle.loads(pickle.dumps(data))[0]) == [1, 1, 2, 2]


@pytest.mark.parametrize('clock', ['file', 'shifted'])
def test_pictures_stay_with_the_events_whichever_clock_the_labels_are_on(tmp_path, clock):
    writers.evt2(tmp_path / 'a.raw', random_events(3000, start=320_000, stop=700_000))
    shift = dict(file=0, shifted=open_events(tmp_path / 'a.raw').time_shift)[clock]
    assert (shift > 300_000) == (clock == 'shifted')
    on_file = np.array([400_000, 450_000, 500_000])
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes(on_file - shift, [(5, 6, 25, 20)] * 3, 0))
    write_picture_list(tmp_path / 'a.raw', [400_000, 460_000, 500_001], numbered(3))
    item = whole(tmp_path, layout=dict(type='prophesee', clock=clock, sensor_size=SMALL))
    assert shown(item)[-3:] == [1, 1, 2]
    assert item['inputs'][-3:, -1, 0, 0].tolist() == [255, 243, 245]


def test_a_frame_on_a_grid_ends_with_its_cell(tmp_path):
    write_recording(tmp_path, 'a', [10_000, 60_000], events=random_events(900, stop=100_000))
    write_picture_list(tmp_path / 'a_td.dat', [49_999, 100_000], numbered(2))
    assert shown(whole(tmp_path, layout=dict(type='prophesee', frames='grid'))) == [1, 1]


def test_dsec_gives_each_frame_the_picture_of_its_labels(tmp_path):
    trees.dsec(tmp_path, 'test/a')
    trees.dsec_pictures(tmp_path, 'test/a')
    item = whole(tmp_path, dict(LOAD, colour=True), 'test', layout='dsec')
    assert item['inputs'][:, 4:, 0, 0].tolist() == [[number, 100, 200, 255] for number in range(3)]


@pytest.mark.parametrize(('camera', 'grey'), [('left', 10), ('right', 20)])
def test_a_bag_gives_the_pictures_of_the_camera_whose_events_are_used(tmp_path, camera, grey):
    with bag(tmp_path / 'a.bag') as topics:
        for side, value in dict(left=10, right=20).items():
            topics.events(f'/davis/{side}/events', NOW, NOW)
            topics.image(f'/davis/{side}/image_raw', NOW, np.full(SMALL[::-1], value, np.uint8))
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes([NOW + 20_000], [(5, 6, 25, 20)], 0))
    assert shown(whole(tmp_path, layout=dict(type='prophesee', camera=camera))) == [grey]


def test_a_davis_file_gives_its_own_pictures(shared, tmp_path):
    (source,) = (shared / 'samples/road').glob('*.aedat4')
    (tmp_path / 'road.aedat4').symlink_to(source)
    pictures = pictures_of(source)
    assert (pictures.ends > pictures.times).all()
    label_times = [pictures.ends[10] - 1, pictures.ends[12]]
    write_boxes(tmp_path / 'road_bbox.npy', make_boxes(label_times, [(5, 6, 25, 20)] * 2, 0))
    item = whole(tmp_path, layout=dict(type='prophesee', frame_period=40_000))
    labelled = item['inputs'][item['data_samples'].labelled, 4].numpy()
    np.testing.assert_array_equal(labelled, [pictures.read(9), pictures.read(12)])
    assert labelled.shape[:0:-1] == open_events(source).size


def test_a_recording_without_pictures_is_never_passed_in_silence(tmp_path):
    write(tmp_path, [], name='b')
    with pytest.raises(InputError, match=r'finds no picture for any frame.*b has no pictures'):
        whole(tmp_path)
    with pytest.warns(DataWarning, match='1 of 1 recordings have no picture'):
        assert not any(shown(whole(tmp_path, test_mode=True)))
    with pytest.warns(DataWarning, match='b has no pictures'):  # The dataset cannot see a step inside another.
        whole(tmp_path, lambda clip: LoadPictures()(clip))
    write(tmp_path, [0])
    with pytest.warns(DataWarning, match='1 of 2 recordings.*b has no pictures'):
        whole(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        whole(tmp_path, only=['a'])
        whole(tmp_path, dict(LOAD, absent_prob=1), only=['b'])


def test_pictures_on_another_clock_or_of_another_size_are_reported(tmp_path):
    with pytest.raises(InputError, match=r'pictures from 9,000,000 .* one clock'):
        whole(write(tmp_path, [9_000_000]))
    with pytest.warns(DataWarning, match='made up 4 of 6 pictures as blanks'):
        whole(write(tmp_path, [250_000]))
    write_picture_list(tmp_path / 'a_td.dat', [0], numbered(1, (80, 60)))
    with pytest.raises(InputError, match=r'80x60.*homography'):
        dataset(tmp_path, pipeline=pipeline(LOAD))
