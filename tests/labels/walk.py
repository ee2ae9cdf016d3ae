"""A video of 40 frames of 128x96, and small files in the shape of each tool's own."""

import json
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmevent import read_boxes
from mmevent.labels.boxes import corners_of
from mmevent.labels.frame_table import FrameTable
from mmevent.labels.importing import import_labels

TIMES = [50_000 * frame for frame in range(1, 41)]
CLASSES = ['car', 'person']
BOX = 'xtl="10" ytl="20" xbr="40" ybr="30"'


def walk_table(video='walk.mp4', name='walk'):
    return FrameTable(name, (128, 96), 50_000, 50_000, TIMES, video=video)


class Result(NamedTuple):
    """``found`` has the frame and the corners of each box in the file that was written."""

    boxes: np.ndarray
    found: list
    empty: list
    warnings: str
    summary: str


def imported(source, out='out/walk_bbox.npy', **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        summary = import_labels(source, out, 'frames.json', CLASSES, overwrite=True, **options).summary
    boxes, side_file = read_boxes(out), Path(out).with_name('walk_empty.json')
    corners = corners_of(boxes).astype(float).round(2).tolist()
    found = [(TIMES.index(time), *each) for time, each in zip(boxes['t'], corners)]
    empty = json.loads(side_file.read_text())['times'] if side_file.exists() else []
    if empty != 'all':
        empty = list(map(TIMES.index, empty))
    return Result(boxes, found, empty, ' '.join(str(each.message) for each in caught), '\n'.join(summary))


def written(files, folder='export'):
    """Write files by their names, and give their folder. What is not text is written as JSON."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def cvat_picture(shapes):
    image = f'<image id="0" name="frame_000000" width="128" height="96">{shapes}</image>'
    return {'a.xml': f'<annotations>{image}</annotations>'}


def cvat_video(tracks, meta=''):
    return {'a.xml': f'<annotations><meta>{meta}</meta>{tracks}</annotations>'}


def cvat_track(track, frames, shape='box', geometry=BOX, more=''):
    shapes = ''.join(f'<{shape} frame="{frame}" outside="0" {geometry}/>' for frame in frames)
    return f'<track id="{track}" label="car" {more}>{shapes}</track>'


def coco(*annotations, name='frame_000000.png', size=(128, 96)):
    return dict(
        categories=[dict(id=1, name='car')],
        images=[dict(id=1, file_name=name, width=size[0], height=size[1])],
        annotations=[dict(image_id=1, category_id=1, **each) for each in annotations],
    )


def studio(*results, source='/data/upload/1/0a1b2c3d-walk_000000.png'):
    return {'a.json': [dict(data=dict(media=source), annotations=[dict(result=list(results))])]}


def region(kind, name='a', **value):
    return dict(id=name, type=kind, original_width=128, original_height=96, value=value)


def labelme(*shapes, **about):
    content = dict(shapes=[dict(label='car', **each) for each in shapes], imageWidth=128, imageHeight=96, **about)
    return {'walk_000000.json': content}


def voc(more='', size=(128, 96), corners=(30, 40, 90, 50)):
    sides = '<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>'.format(*corners)
    about = '<filename>x.jpg</filename><size><width>{}</width><height>{}</height></size>'.format(*size)
    item = f'<object><name>car</name><bndbox>{sides}</bndbox>{more}</object>'
    return {'walk_000000.xml': f'<annotation>{about}{item}</annotation>'}
