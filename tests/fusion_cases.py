"""A tiny model of events and pictures, and pictures for simulated recordings."""

from pathlib import Path

import cv2
import numpy as np

from mmevent.config import load_config
from mmevent.labels.boxes import read_boxes


def fusion_config(root=None, colour=False, **faults):
    """Give ``convlstm_demo`` with ``LoadPictures`` and ``FusionBackbone``. The ``faults`` are those of training."""
    cfg = load_config('convlstm_demo', {} if root is None else dict(data_root=str(root)))
    picture_channels = 4 if colour else 2
    cfg.model.backbone.update(
        type='FusionBackbone', in_channels=4 + picture_channels, picture_channels=picture_channels
    )
    for loader, options in dict(train_dataloader=faults, val_dataloader={}, test_dataloader={}).items():
        first, *others = cfg[loader].dataset.pipeline
        cfg[loader].dataset.pipeline = [first, dict(type='LoadPictures', colour=colour, **options), *others]
    return cfg


def write_picture_list(event_path, times, pictures):
    """Write ``<name>_pictures.txt`` and its folder beside ``<name>_td.dat``. The times are microseconds."""
    event_path = Path(event_path)
    name = event_path.stem.removesuffix('_td') + '_pictures'
    (event_path.parent / name).mkdir(exist_ok=True)
    lines = []
    for number, (time, picture) in enumerate(zip(times, pictures)):
        cv2.imwrite(str(event_path.parent / name / f'{number:06d}.png'), picture)
        lines.append(f'{time // 10**6}.{time % 10**6:06d} {name}/{number:06d}.png\n')
    (event_path.parent / f'{name}.txt').write_text(''.join(lines))


def add_pictures(root, every=3, size=(128, 96)):
    """Give each recording below ``root`` a picture of its boxes, at every so many label times."""
    for box_path in Path(root).rglob('*_bbox.npy'):
        boxes = read_boxes(box_path)
        times = np.unique(boxes['t'])[::every].tolist()
        pictures = []
        for time in times:
            picture = np.full(size[::-1], 60, np.uint8)
            for box in boxes[boxes['t'] == time]:
                rows = slice(int(box['y']), int(box['y'] + box['h']))
                picture[rows, int(box['x']) : int(box['x'] + box['w'])] = 150 + 90 * int(box['class_id'])
            pictures.append(picture)
        write_picture_list(box_path.with_name(box_path.name.replace('_bbox.npy', '_td.dat')), times, pictures)
