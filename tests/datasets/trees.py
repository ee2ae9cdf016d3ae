"""Small datasets in each layout, written from the formats' descriptions."""

import json

import cv2
import h5py
import hdf5plugin
import numpy as np

from mmevent import write_boxes
from mmevent.labels.boxes import make_boxes
from tests.helpers import as_rows, random_events, write_recording
from tests.io import writers

UNIX = 1_672_932_172_785_744
BOX = (20, 10, 120, 90)
VOC = (
    '<annotation><object><name>person</name><bndbox>'
    '<xmin>173</xmin><ymin>65</ymin><xmax>346</xmax><ymax>195</ymax></bndbox></object></annotation>'
)
YOLO = '0 0.75 0.5 0.5 0.5\n'


def prophesee(root, split, size, class_id=0):
    write_recording(root / split, 'a', [600_000, 1_100_000], size, box=BOX, class_id=class_id)


def pedro(root, split, starts=(0, 40_000, 80_000)):
    for kind in ('numpy', 'yolo', 'xml'):
        (root / kind / split).mkdir(parents=True)
    samples = [random_events(300, (346, 260), UNIX + start, UNIX + start + 40_001, start) for start in starts]
    for number, events in enumerate(samples, 8):
        np.save(root / 'numpy' / split / f'frame{number}.npy', np.asfortranarray(as_rows(events)))
        (root / 'yolo' / split / f'frame{number}.txt').write_text(YOLO)
        (root / 'xml' / split / f'frame{number}.xml').write_text(VOC)
    return samples


def _store(path, key, frames):
    path.parent.mkdir(parents=True)
    with h5py.File(path, 'w') as file:
        file.create_dataset(key, data=frames, chunks=(1, *frames.shape[1:]), **hdf5plugin.Blosc('zstd', 1))


def rvt(root, split, size=(304, 240), halved=False):
    folder = root / split / 'a/event_representations_v2/stacked_histogram_dt=50_nbins=10'
    frames = np.zeros((3, 20, size[1], size[0]), np.uint8)
    frames[:, :, 30, 25] = np.arange(1, 4)[:, None]
    _store(folder / f'event_representations{"_ds2_nearest" if halved else ""}.h5', 'data', frames)
    np.save(folder / 'timestamps_us.npy', [600_000, 650_000, 700_000])
    np.save(folder / 'objframe_idx_2_repr_idx.npy', [0, 2])
    (root / split / 'a/labels_v2').mkdir()
    boxes = make_boxes([600_000, 700_000, 700_000], [BOX] * 3, [0, 0, 1])
    np.savez(root / split / 'a/labels_v2/labels.npz', labels=boxes, objframe_idx_2_label_idx=[0, 1])
    return folder


def chimera(root, split, size=(304, 240)):
    frames = np.random.default_rng(0).integers(-1, 2, (4, 5, size[1], size[0]), np.int8)
    _store(root / 'images' / split / f'a_{split}.h5', '1mp', frames)
    folder = root / 'labels' / split
    folder.mkdir(parents=True)
    row = np.array([[0, 0.75, 0.5, 0.5, 0.5]])
    np.save(folder / 'sequence_00_subseq_0000000.npy', np.array([row, np.repeat(row, 2, 0)], object))
    np.save(folder / 'sequence_00_subseq_0000004.npy', np.array([row, row], object))  # The 3-D kind.
    return frames


def dsec(root, sequence, zero=50_000_000_000):
    folder = root / sequence
    events = random_events(2000, (640, 480), zero, zero + 200_000)
    writers.dsec(folder / 'events/left/events.h5', events)
    (folder / 'images').mkdir()
    times = zero + 50_001 * np.arange(1, 4)
    np.savetxt(folder / 'images/timestamps.txt', times, '%d')
    write_boxes(folder / 'object_detections/left/tracks.npy', make_boxes(times[[0, 0, 2]], [BOX] * 3, [0, 1, 4]))
    return events


def dsec_pictures(root, sequence):
    folder = root / sequence / 'images/left/distorted'
    folder.mkdir(parents=True)
    for number in range(3):
        cv2.imwrite(str(folder / f'{number:06d}.png'), np.full((480, 640, 3), (number, 100, 200), np.uint8))


def coco_content():
    return dict(
        videos=[dict(id=1, name='walk')],
        images=[
            dict(id=10 + n, video_id=1, frame_id=n, file_name=f'walk\\{n}.png', width=64, height=48) for n in (2, 0, 1)
        ],
        annotations=[
            dict(image_id=12, category_id=7, bbox=[4, 5, 10, 20]),
            dict(image_id='10', category_id=3, bbox=[1, 1, 5, 5], iscrowd=1),
        ],
        categories=[dict(id=7, name='Dog'), dict(id=3, name='cat')],
    )


def coco(root, content):
    (root / 'train/walk').mkdir(parents=True, exist_ok=True)
    for number in range(3):
        cv2.imwrite(str(root / f'train/walk/{number}.png'), np.full((48, 64, 3), (number, 100, 200), np.uint8))
    (root / 'train.json').write_text(json.dumps(content), encoding='utf-8-sig')


def coco_stills(root, split, count=3, size=(120, 90)):
    """Faintly textured pictures, each with a bright ellipse in the middle that has a box, and a crowd in a corner."""
    (root / split).mkdir(parents=True)
    (root / 'annotations').mkdir(exist_ok=True)
    width, height = size
    content = dict(images=[], annotations=[], categories=[dict(id=1, name='egg'), dict(id=2, name='crumbs')])
    for number in range(count):
        texture = np.random.default_rng(number).integers(40, 90, (height // 6, width // 6), np.uint8)
        picture = cv2.resize(texture, size)
        cv2.ellipse(picture, (width // 2, height // 2), (width // 8, height // 6), 0, 0, 360, 230, -1)
        cv2.imwrite(str(root / split / f'{number}.png'), picture)
        content['images'].append(dict(id=number, file_name=f'{number}.png', width=width, height=height))
        egg = [width * 3 / 8, height / 3, width / 4 + 1, height / 3 + 1]
        content['annotations'].append(dict(image_id=number, category_id=1, bbox=egg))
        content['annotations'].append(dict(image_id=number, category_id=2, bbox=[0, 0, 40, 30], iscrowd=1))
    (root / f'annotations/instances_{split}.json').write_text(json.dumps(content))
    return content
