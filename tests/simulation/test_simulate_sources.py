"""``mmevent simulate`` on rotated photos, MOT sequences and recordings with two clocks, and what it leaves behind."""

import json
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mmevent import (
    DataWarning,
    InputError,
    browse_data,
    import_labels,
    inspect_path,
    open_events,
    open_pictures,
    simulate_recordings,
)
from mmevent.io.formats.dat import dat_header
from mmevent.labels.boxes import corners_of
from mmevent.visualization.drawing import seconds_text
from tests.helpers import dataset
from tests.simulation import clips

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
TIMES = [50_000 * number for number in range(clips.COUNT)]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(source, out='out', **options):
    return simulate_recordings(source, out, sensor='clean', **options)


def write_photo(orientation, is_upright, size=(48, 80), states_size=True):
    """Write a photo with a bright box, and labels that were drawn on it upright or as stored."""
    pixels = np.full(size[::-1], 30, np.uint8)
    pixels[12:36, 6:26] = 220
    exif = Image.Exif()
    exif[274] = orientation
    Path('data/images').mkdir(parents=True)
    Image.fromarray(pixels).save('data/images/a.jpg', exif=exif, quality=95)
    if is_upright:
        pixels = cv2.imread('data/images/a.jpg', cv2.IMREAD_GRAYSCALE)
    x, y, width, height = cv2.boundingRect(np.uint8(pixels > 128))
    image = dict(id=1, file_name='a.jpg')
    if states_size:
        image.update(width=pixels.shape[1], height=pixels.shape[0])
    annotation = dict(id=1, image_id=1, category_id=1, bbox=[x, y, width, height])
    content = dict(images=[image], annotations=[annotation], categories=[dict(id=1, name='box')])
    Path('data/train.json').write_text(json.dumps(content))
    Path('a.xml').write_text(
        f'<annotation><filename>a.jpg</filename><size><width>{pixels.shape[1]}</width><height>{pixels.shape[0]}'
        f'</height></size><object><name>box</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + width}</xmax>'
        f'<ymax>{y + height}</ymax></bndbox></object></annotation>'
    )


def picture_and_box(route):
    if route == 'coco':
        [recording] = dataset('data', 'train', layout=dict(type='coco', grayscale=True, content='events')).recordings
        width, height = recording.size
        frames = np.zeros((1, 1, height, width), np.uint8)
        recording.source.read_into(0, frames)
        return frames[0, 0], recording.boxes
    if route == 'simulated_coco':
        layout = dict(type=route, sensor_size=(64, 64), still_frames=1)
        [recording] = dataset('data', 'train', layout=layout).recordings
        return recording.pictures.read(len(recording.pictures.times) - 1), recording.boxes_of(0, 1)[0]
    source, labels = dict(
        json=('data/train.json', None),
        photo=('data/images/a.jpg', 'data/train.json'),
        voc=('data/images/a.jpg', 'a.xml'),
    )[route]
    [path] = simulate(source, labels=labels, classes=['box'], size=(64, 64), duration=0.05, keep_pictures=20).paths
    return cv2.imread('out/a_pictures/000001.png', cv2.IMREAD_GRAYSCALE), clips.boxes_beside(path)


def assert_box_fits(route):
    picture, boxes = picture_and_box(route)
    x, y, width, height = cv2.boundingRect(np.uint8(picture > 128))
    np.testing.assert_allclose(corners_of(boxes), [[x, y, x + width, y + height]], atol=3)


@pytest.mark.parametrize('route', ['json', 'photo', 'voc', 'coco', 'simulated_coco'])
@pytest.mark.parametrize(('orientation', 'is_upright'), [(6, False), (6, True), (7, False), (1, False)])
def test_the_stated_size_tells_how_a_rotated_photo_was_labelled(route, orientation, is_upright):
    write_photo(orientation, is_upright)
    assert_box_fits(route)


@pytest.mark.parametrize('route', ['json', 'photo', 'coco', 'simulated_coco'])
@pytest.mark.parametrize('photo', [dict(orientation=3), dict(size=(64, 64)), dict(states_size=False)])
def test_cocos_boxes_are_otherwise_taken_to_be_on_the_stored_pixels(route, photo):
    write_photo(**{'orientation': 6, 'is_upright': False, **photo})
    with pytest.warns(DataWarning, match='taken to be on the stored pixels'):
        assert_box_fits(route)


def test_other_formats_are_otherwise_taken_to_be_upright():
    write_photo(3, is_upright=True)
    with pytest.warns(DataWarning, match='taken to be on the upright picture'):
        assert_box_fits('voc')


def write_sequence(rate='20'):
    clips.write_pictures('mot/img1', [f'{number + 1:06d}.png' for number in range(clips.COUNT)])
    clips.write_mot('mot/gt/gt.txt')
    Path('mot/seqinfo.ini').write_text(f'[Sequence]\r\nimDir=img1\r\nframeRate = {rate}\r\n')


@pytest.mark.parametrize(('source', 'labels'), [('mot', 'mot/gt/gt.txt'), ('mot', None), ('mot/img1', 'mot/gt/gt.txt')])
def test_a_mot_sequence(source, labels):
    write_sequence()
    [path] = simulate(source, labels=labels, classes=['box'], steps=1).paths
    assert clips.boxes_beside(path)['t'].tolist() == TIMES
    clips.assert_boxes_hold_their_events(path)
    assert inspect_path(source)['pictures_per_s'] == 20


def test_a_mot_sequence_with_a_wrong_rate_needs_fps():
    write_sequence('fast')
    with pytest.raises(InputError, match='frameRate=fast'):
        simulate('mot')
    assert open_pictures('mot', fps=10).times[1] == 100_000


def write_table(times):
    rows = [','.join(map(str, [time, *clips.xywh(number)])) for number, time in enumerate(times)]
    Path('cars.csv').write_text('\n'.join(['t,x,y,w,h', *rows]))
    return 'cars.csv'


def with_second_clock(origin):
    [path] = simulate(clips.write_video('walk.avi'), 'real', steps=1, keep_pictures=20).paths
    path.write_bytes(dat_header(clips.SIZE, -origin) + path.read_bytes().removeprefix(dat_header(clips.SIZE)))
    assert open_events(path).time_shift == -origin
    return path


@pytest.mark.parametrize('added', [0, 1_600_000_000_000_000])
def test_labels_may_be_on_either_clock_of_a_recording(added):
    source = with_second_clock(1_600_000_000_000_000)
    options = dict(labels=write_table(np.add(TIMES, added)), classes=['car'], steps=1)
    [path] = simulate(source, **options).paths
    assert clips.boxes_beside(path)['t'].tolist() == TIMES
    clips.assert_boxes_hold_their_events(path)
    with pytest.raises(InputError, match=r'No box of cars\.csv is left: 12 lie before the first picture'):
        simulate(source, 'wrong', clock='file' if added else 'shifted', **options)
    assert not Path('wrong').exists()


def test_metavisions_tracks_are_filled_in_on_the_second_clock():
    Path('drawn.txt').write_text('9050000 1 BB_CREATE 0 2 2 8 8\n9200000 1 BB_MOVE 8 2\n')
    [path] = simulate(with_second_clock(9_000_000), labels='drawn.txt', steps=1).paths
    assert clips.boxes_beside(path)['t'].tolist() == TIMES[1:5]


def test_a_table_without_classes_needs_a_single_name():
    table = write_table(TIMES)
    assert import_labels(table, 'a_bbox.npy', classes=['car']).boxes['class_id'].tolist() == [0] * clips.COUNT
    with pytest.raises(InputError, match='give --classes a single name'):
        simulate(clips.write_video('walk.avi'), labels=table, classes=['car', 'van'])


def test_a_second_run_names_all_stale_parts_and_removes_emptied_folders():
    video = clips.write_video('walk.avi')
    parts = simulate(video, steps=1, split=0.2, keep_pictures=20).paths
    Path('out/walk_000004_pictures/notes.txt').write_text('mine')
    simulate(video, steps=1, split=0.2)
    assert [path.name for path in Path('out').glob('*_pictures*')] == ['walk_000004_pictures']
    with pytest.warns(DataWarning, match='all 3') as caught:
        simulate(video, steps=1)
    assert all(str(path) in str(caught[0].message) for path in parts)


def test_browse_and_inspect_take_the_names_of_the_classes():
    [path] = simulate(clips.write_video('walk.avi'), labels=clips.write_mot('gt.txt'), classes=['car'], steps=1).paths
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', DataWarning)
        [named] = browse_data(path, 'named', classes=['car'])
        for source in (path, 'out'):
            assert browse_data(source, 'listed')[0].read_bytes() == named.read_bytes()
    assert list(inspect_path('out')['splits']['']['boxes_per_class']) == ['car']
    assert list(inspect_path('out/walk_bbox.npy')['boxes_per_class']) == ['car']


def test_a_caption_has_no_negative_zero():
    assert [seconds_text(seconds) for seconds in (-0.001, -0.02, 1.5)] == ['0.00 s', '-0.02 s', '1.50 s']
