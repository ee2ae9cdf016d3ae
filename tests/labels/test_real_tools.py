"""Both directions against the tools' own libraries: Datumaro, on which CVAT builds, and Label Studio's SDK."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mmevent import declare_empty_frames, make_boxes, write_boxes
from mmevent.labels.exporting import export_labels
from tests.helpers import ROOT
from tests.labels.walk import CLASSES, TIMES, imported, region, studio, walk_table, written

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures('walk')]

# Frame, corners, class and track. Frame 2 is empty.
ROWS = [
    [0, 8, 24, 40, 48, 'car', 1],
    [0, 64, 12, 96, 72, 'person', 2],
    [1, 16, 24, 48, 48, 'car', 1],
    [3, 32, 36, 64, 60, 'car', 1],
]
OURS_IN_DATUMARO = dict(cvat='cvat', mot='mot_seq', yolo='yolo', coco='coco', voc='voc', labelme='label_me')
DATUMAROS_OWN = {
    'cvat_images': ('cvat', {}),
    'cvat_video': ('cvat', dict(use_track=True)),
    'mot': ('mot_seq_gt', {}),
    'yolo': ('yolo', {}),
    'yolo_ultralytics_split': ('yolo_ultralytics', dict(save_media=True)),
    'coco_split': ('coco', {}),
    'voc': ('voc', dict(label_map='source')),
    'labelme': ('label_me', {}),
}


def run_tool(library, script, job=None):
    python = ROOT / '.venv-label-tools' / library / 'bin/python'
    if not python.exists():
        reason = f'{python} is absent; `make test-slow` installs it'
        if os.environ.get('MMEVENT_EXPECT_LABEL_TOOLS'):
            pytest.fail(reason)
        pytest.skip(reason)
    command = [python, '-I', Path(__file__).parent / 'tools' / script]
    finished = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr[-3000:]
    return json.loads(Path('found.json').read_text())


def export(out, format, video=None, has_tracks=True):
    frames, *sides, names, tracks = zip(*ROWS)
    class_ids, track_ids = list(map(CLASSES.index, names)), np.multiply(tracks, has_tracks)
    write_boxes('a_bbox.npy', make_boxes(np.take(TIMES, frames), np.transpose(sides), class_ids, track_id=track_ids))
    declare_empty_frames('a_bbox.npy', [TIMES[2]])
    walk_table(video).write(Path('frames.json'))
    export_labels('a_bbox.npy', out, 'frames.json', CLASSES, format=format)


def rows_of(result):
    rest = result.boxes[['class_id', 'track_id']].tolist()
    return sorted([*found, CLASSES[class_id], track] for found, (class_id, track) in zip(result.found, rest))


def expected(has_tracks):
    return [[*row[:-1], row[-1] * has_tracks] for row in ROWS]


def test_datumaro_reads_our_exports_and_we_read_its_own():
    to_read = {}
    for format, name_in_datumaro in OURS_IN_DATUMARO.items():
        for kind in ('tracks', 'loose'):
            export(f'ours/{format}-{kind}', format, 'walk.mp4' if kind == 'tracks' else None, kind == 'tracks')
            to_read[f'ours/{format}-{kind}'] = name_in_datumaro
    # Datumaro reads CVAT's XML for images only if the pictures are there.
    written({f'walk_{frame:06d}.png': '' for frame in range(4)}, 'ours/cvat-loose/images')
    job = dict(read=to_read, write=DATUMAROS_OWN, rows=ROWS, classes=CLASSES, frame_count=4)
    found = run_tool('datumaro', 'with_datumaro.py', job)
    assert found.keys() == to_read.keys()
    assert not {folder: error for folder, error in found.items() if isinstance(error, str)}
    for folder, rows in found.items():
        first = 1 if 'mot' in folder else 0
        for row in rows:
            row[:5] = int(re.search(r'\d+$', str(row[0]))[0]) - first, *np.round(row[1:5], 2).tolist()
        assert sorted(rows) == expected('tracks' in folder and 'yolo' not in folder), folder
    for folder in DATUMAROS_OWN:
        result = imported(folder, f'back/{folder}/walk_bbox.npy', first_frame=0)
        rows = rows_of(result)
        if folder == 'cvat_video':  # Datumaro does not end a track at a gap, so CVAT too would fill it.
            rows.remove([2, 24, 30, 56, 54, 'car', 1])
        elif folder != 'voc':  # It writes no VOC file for an empty picture.
            assert 2 in result.empty, folder
        has_tracks = 'yolo' not in folder and folder != 'cvat_images'
        assert (rows, result.warnings) == (expected(has_tracks), ''), folder


def test_label_studio_accepts_our_tasks_and_we_read_its_conversions():
    export('video.json', 'label-studio', 'walk.mp4')
    export('pictures.json', 'label-studio')
    found = run_tool('label-studio-sdk', 'with_label_studio.py')
    assert found['video'] == [True] * 4 and found['pictures'] == [True] * 12
    for format in ('COCO', 'YOLO', 'YOLO_OBB', 'VOC'):
        result = imported(f'studio_{format}', f'back/{format}/walk_bbox.npy')
        assert (rows_of(result), result.warnings) == (expected(False), ''), format
        assert result.empty == ([] if format == 'VOC' else [2])  # It writes no VOC file for an empty picture.
    painted = studio(region('brushlabels', format='rle', rle=found['brush'], brushlabels=['car']))
    assert imported(written(painted)).found == [(0, 10, 20, 40, 41)]
