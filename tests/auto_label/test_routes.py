"""What the other commands make of a model's labels."""

import json
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmevent import (
    DataWarning,
    InputError,
    auto_label,
    export_labels,
    import_labels,
    inspect_path,
    make_boxes,
    read_boxes,
    real_labels,
    score_files,
    simulate_recordings,
    write_boxes,
    write_frames,
    write_report,
)
from mmevent.labels.model_labels import model_labels_of, read_label_files
from mmevent.visualization.writers import video_writer
from tests.auto_label.teachers import TIMES, WEAK_TIME, WORDS, ScriptedTeacher, write_events

BOXES = Path('out/a_bbox.npy')
FORMATS = ('cvat', 'mot', 'yolo', 'coco', 'voc', 'labelme', 'label-studio', 'metavision', 'csv')


@pytest.fixture
def made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_frames(write_events(Path('data/a_td.dat')), 'frames')
    return auto_label('data', 'out', teacher=ScriptedTeacher())


def printed_commands(made):
    return [shlex.split(line)[1:] for line in made.summary if line.startswith('  mmevent')]


@pytest.mark.parametrize(('format', 'threshold'), [*((format, 0) for format in FORMATS), ('cvat', 0.845)])
def test_an_export_has_no_false_truth_and_an_unchanged_import_stays_the_models(made, format, threshold):
    exported = export_labels(BOXES, 'export', 'frames', format=format, score_threshold=threshold)
    assert WORDS in exported.summary[-1]
    import_labels('export', BOXES, 'frames', format=format, overwrite=True)
    labels = read_label_files(BOXES)
    at_weak_time = labels.boxes[labels.boxes['t'] == WEAK_TIME]
    assert not len(at_weak_time) or at_weak_time['ignore'].all()
    assert WEAK_TIME not in labels.empty.times
    assert len(labels.boxes) >= 10 and not len(real_labels(BOXES).times)


@pytest.mark.parametrize('options', [dict(format='yolo'), dict(format='voc', score_threshold=0.5)])
def test_a_frame_with_only_ignored_boxes_is_not_exported_as_background(made, options):
    export_labels(BOXES, 'export', 'frames', **options)
    numbers = sorted(int(path.stem[2:]) for path in Path('export').rglob('a_0*'))
    assert numbers == [number for number, time in enumerate(TIMES) if time != WEAK_TIME]


def corrected_export():
    """Move the second box, delete the third, accept the ignored one, and draw one on an empty frame."""
    export_labels(BOXES, 'export.json', 'frames', format='coco')
    content = json.loads(Path('export.json').read_text())
    boxes = content['annotations']
    boxes[1]['bbox'][0] += 3
    boxes[-1]['iscrowd'] = 0
    boxes.append(dict(boxes[0], id=99, image_id=content['images'][-1]['id']))
    del boxes[2]
    Path('export.json').write_text(json.dumps(content))
    return 'export.json'


@pytest.mark.parametrize(('add', 'emptied'), [(False, [150_000]), (True, [])])
def test_the_frames_that_a_person_corrected_become_theirs(made, add, emptied):
    imported = import_labels(corrected_export(), BOXES, 'frames', add=add, overwrite=True)
    assert real_labels(BOXES).times.tolist() == [100_000, *emptied, WEAK_TIME, 1_000_000]
    assert any('--checked' in line for line in imported.summary)
    with pytest.warns(DataWarning, match='never replaced'):
        auto_label('data', 'out', teacher=ScriptedTeacher(top=11), overwrite=True)


def test_checked_frames_are_a_persons(made, mmevent):
    importing = ['labels', 'import', corrected_export(), '--frames', 'frames', '--out', BOXES, '--overwrite']
    mmevent(*importing, '--add', '--only-frames', 0, 4)
    assert real_labels(BOXES).times.tolist() == TIMES[:5]
    mmevent(*importing, '--checked')
    assert not Path('out/a_labelled_by.json').exists()
    assert mmevent('score', 'out', 'out', '--protocol', 'coco').err == ''


def test_labels_from_scratch_leave_no_record_behind(made):
    Path('hand').mkdir()
    Path('hand/a_000001.txt').write_text('0 0.7 0.7 0.2 0.2\n')
    Path('hand/a_000019.txt').write_text('')
    import_labels('hand', BOXES, 'frames', ['car'], add=True, overwrite=True)
    assert real_labels(BOXES).times.tolist() == [100_000]
    with pytest.raises(InputError, match='has the classes car'):
        import_labels('hand', BOXES, 'frames', ['bus', 'car'], add=True, overwrite=True)
    import_labels('hand', BOXES, 'frames', ['car'], overwrite=True)
    assert model_labels_of(BOXES) is None and real_labels(BOXES).times.tolist() == [100_000, 1_000_000]


def test_inspect_and_browse_find_the_labels_and_say_whose_they_are(made, mmevent):
    assert inspect_path(BOXES)['labels'] == WORDS
    printed = mmevent('inspect', 'data', '--label-root', 'out').out
    assert WORDS in printed and "label_root='out'" in printed and 'car: 13' in printed
    assert '--label-root' in mmevent('browse', 'out', '--out', 'lost', status=1).err
    assert WORDS in mmevent(*printed_commands(made)[0]).err
    shutil.copy('data/a_td.dat', 'out')
    mmevent('browse', 'data/a_td.dat', '--label-root', 'out', '--out', 'single')
    mmevent('browse', 'out', '--out', 'beside')
    assert len({Path(folder, 'a.png').read_bytes() for folder in ('sheets', 'single', 'beside')}) == 1
    Path('out/a_labelled_by.json').unlink()
    mmevent('browse', 'out', '--out', 'uncaptioned')
    assert Path('uncaptioned/a.png').read_bytes() != Path('sheets/a.png').read_bytes()


@pytest.mark.parametrize('source', ['walk.mp4', 'walk', pytest.param('videos', marks=pytest.mark.slow)])
def test_the_printed_command_simulates_a_plain_video_on_the_labels_clock(tmp_path, monkeypatch, mmevent, source):
    monkeypatch.chdir(tmp_path)
    pictures = [np.roll(np.eye(48, 64, dtype=np.uint8) * 255, k, 1)[..., None].repeat(3, 2) for k in range(18)]
    if source == 'walk':
        Path('walk').mkdir()
        for number, picture in enumerate(pictures):
            cv2.imwrite(f'walk/{number:03d}.png', picture)
    else:
        with video_writer(Path(source.replace('videos', 'videos/walk.mp4')), 25) as append:
            for picture in pictures:
                append(picture)
    write_boxes(Path('videos' if source == 'videos' else '.', 'walk_bbox.npy'), make_boxes(200_000, [[1, 1, 9, 9]], 1))
    made = auto_label(source, 'out', teacher=ScriptedTeacher(['car', 'bus']), fps=10)
    assert WORDS in mmevent(*printed_commands(made)[0], '--steps', 1).out
    simulated = Path('simulated/walk_bbox.npy')
    assert read_boxes(simulated)['t'].tolist() == [100_000 * k for k in (*range(12), 15)]
    assert real_labels(simulated).times.tolist() == [200_000]
    assert Path('simulated/classes.txt').read_text() == 'car\nbus\n'
    if source == 'walk.mp4':
        with pytest.raises(InputError, match='Give --fps 10'):
            simulate_recordings(source, 'wrong', labels='out/walk_bbox.npy')
        simulate_recordings(source, 'half', fps=10, labels='out/walk_bbox.npy', classes=['bus', 'car'], size=(32, 24))
        assert read_boxes('half/walk_bbox.npy')[['class_id', 'y']][1:3].tolist() == [(1, 5), (0, 0.5)]
        assert real_labels('half/walk_bbox.npy').times.tolist() == [200_000]
        simulate_recordings(source, 'half', fps=10, labels='walk_bbox.npy', steps=1)
        assert not Path('half/walk_labelled_by.json').exists()


@pytest.mark.slow
def test_a_report_warns_and_says_so(made):
    with pytest.warns(DataWarning, match=WORDS):
        assert WORDS in write_report('out', 'page.html', labels='out', data='data').read_text()


@pytest.mark.slow
def test_every_route_that_scores_warns_once(tmp_path, monkeypatch, mmevent):
    monkeypatch.chdir(tmp_path)
    for seed, split in enumerate(('train', 'val')):
        write_events(Path(f'data/{split}/a_td.dat'), seed)
    made = auto_label('data', 'out', teacher=ScriptedTeacher())
    mmevent(*printed_commands(made)[1], '--iters', 2)
    options = ['--cfg-options', 'train_cfg.val_interval=1', 'train_dataloader.num_workers=0']
    lines = [
        ['train', 'mine.py', '--work-dir', 'work', *options],
        ['test', 'mine.py', 'work/iter_2.pth', '--out', 'found', '--work-dir', 'tested'],
        ['score', 'found/labels', 'found'],
        ['score', 'found/labels', 'found', '--protocol', 'coco', '--ignore-run'],
        ['track', 'found', '--out', 'tracked', '--tracker', 'high_score=0.001', 'low_score=0.001'],
        ['score', 'tracked/labels', 'tracked', '--tracking'],
        ['score', 'out/val', 'found'],
        ['report', 'found', '--out', 'page.html'],
    ]
    for line in lines:
        assert mmevent(*line).err.count(WORDS) == (line[0] != 'track'), line
    assert WORDS in Path('page.html').read_text()
    write_boxes('hand/a_bbox.npy', make_boxes(50_000, [[1, 1, 9, 9]], 0))
    with pytest.warns(DataWarning, match='not the file'):
        assert 'labels' not in score_files('hand', 'found').provenance
