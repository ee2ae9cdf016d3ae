"""Runs in Datumaro's environment. It reads our exports in the working folder, and writes exports of its own."""

import json
import sys
from pathlib import Path

import datumaro
import numpy as np


def boxes_in(folder, format):
    dataset = datumaro.Dataset.import_from(folder, format)
    names = dataset.categories()[datumaro.AnnotationType.label]
    rows = []
    for item in dataset:
        for box in item.annotations:
            if not box.attributes.get('outside'):
                track = int(float(box.attributes.get('track_id', 0)))
                rows.append([item.id, *map(float, box.points), names[box.label].name, track])
    return rows


def dataset_of(rows, classes, frame_count, is_split):
    items = []
    for frame in range(frame_count):
        boxes = []
        for position, (at, left, top, right, bottom, name, track) in enumerate(rows, 1):
            if at == frame:
                about = dict(label=classes.index(name), id=position, attributes=dict(track_id=track, keyframe=True))
                boxes.append(datumaro.Bbox(left, top, right - left, bottom - top, **about))
        picture = datumaro.Image.from_numpy(np.zeros((96, 128, 3), np.uint8), ext='.png')
        subset = 'val' if is_split and frame % 2 else 'train'
        about = dict(subset=subset, media=picture, annotations=boxes, attributes=dict(frame=frame))
        items.append(datumaro.DatasetItem(f'walk_{frame:06d}', **about))
    return datumaro.Dataset.from_iterable(items, categories=classes)


def main():
    job = json.load(sys.stdin)
    found = {}
    for folder, format in job['read'].items():
        try:
            found[folder] = boxes_in(folder, format)
        except Exception as error:
            found[folder] = f'{error!r} from {error.__cause__!r}'
    for folder, (format, options) in job['write'].items():
        dataset = dataset_of(job['rows'], job['classes'], job['frame_count'], 'split' in folder)
        if format == 'mot_seq_gt':
            for item in dataset:
                item.attributes['frame'] += 1
                item.id = str(item.attributes['frame'])
        dataset.export(folder, format, **options)
    Path('found.json').write_text(json.dumps(found))


if __name__ == '__main__':
    main()
