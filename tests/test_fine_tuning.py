"""``mmevent init``, checkpoints that run without a config, and the way from a recording to a detector."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.runner import Runner

from mmevent import Events, InputError, StreamingDetector, open_events, read_boxes, write_boxes, write_dat
from mmevent.checkpoints.model_description import DESCRIPTION_KEY, describe_model, described_config
from mmevent.config import load_config, shipped_configs
from mmevent.engine import build_loader, build_model
from mmevent.labels.boxes import concatenate_boxes, corners_of
from mmevent.simulation.demo_scenes import simulate
from tests.datasets import trees
from tests.helpers import write_recording
from tests.test_docs import after_demo  # noqa: F401

SIZE, CLASSES = (160, 120), ('square', 'ring', 'bar')


def scenes(seeds, frames=20):
    """One simulated recording of several scenes. An oblong box is a third class."""
    events, boxes = zip(*(simulate(frames, seed, SIZE) for seed in seeds))
    for number, (each, rows) in enumerate(zip(events, boxes)):
        each.t += number * frames * 50_000
        rows['t'] += number * frames * 50_000
        rows['track_id'] += 3 * number
        rows['class_id'][np.abs(np.log(rows['w'] / rows['h'])) > 0.2] = 2
    return Events.concatenate(events), concatenate_boxes(list(boxes))


def as_cvat(boxes):
    tracks = []
    for track in np.unique(boxes['track_id']):
        rows = boxes[boxes['track_id'] == track]
        shapes = [(time // 50_000 - 1, 0, *corners) for time, corners in zip(rows['t'], corners_of(rows))]
        shapes.append((shapes[-1][0] + 1, 1, *shapes[-1][2:]))
        box = '<box frame="{}" outside="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
        inner = ''.join(box.format(*shape) for shape in shapes)
        tracks.append(f'<track id="{track}" label="{CLASSES[rows["class_id"][0]]}">{inner}</track>')
    return f'<annotations>{"".join(tracks)}</annotations>'


@pytest.mark.slow
@pytest.mark.usefixtures('after_demo')
def test_from_a_recording_to_weights_that_beat_random_ones(mmevent):
    events, boxes = scenes(range(16))
    write_dat('my_data/walk_td.dat', events, SIZE)
    Path('walk.xml').write_text(as_cvat(boxes))
    frames, classes = ('--frames', 'frames/frames.json'), ('--classes', *CLASSES)
    mmevent('frames', 'my_data/walk_td.dat', '--out', 'frames', '--window', 200_000)
    mmevent('labels', 'import', 'walk.xml', *frames, *classes, '--out', 'my_data/walk_bbox.npy')
    mmevent('init', 'my_data', '--from', 'work_dirs/demo/model.pth', *classes, '--iters', 60, '--out', 'mine.py')
    mmevent('train', 'mine.py')
    mmevent('infer', 'work_dirs/mine/iter_60.pth', 'my_data/walk_td.dat', '--out', 'found')
    mmevent('labels', 'export', 'found/walk_bbox.npy', *frames, *classes, '--format', 'cvat', '--out', 'corrected.xml')
    assert len(Path('mine.py').read_text().splitlines()) <= 40 and list(Path('work_dirs/mine').glob('best_event_mAP*'))
    assert '<name>ring</name>' in Path('corrected.xml').read_text()
    mmevent('train', 'mine.py', '--work-dir', 'work_dirs/random', '--cfg-options', 'load_from=None')
    events, boxes = scenes(range(100, 110))
    write_dat('unseen/b_td.dat', events, SIZE)
    write_boxes('unseen/b_bbox.npy', boxes)
    scores = {}
    for run in ('mine', 'random'):
        mmevent('infer', f'work_dirs/{run}/iter_60.pth', 'unseen', '--out', run, '--no-video')
        scores[run] = json.loads(mmevent('score', 'unseen', run, '--protocol', 'coco', '--json').out)['mAP']
    assert scores['mine'] > scores['random'] + 0.03


@pytest.mark.parametrize(
    ('base', 'size', 'frame'),
    [
        ('rvt_tiny_gen1', (1280, 720), (360, 640)),
        ('rvt_tiny_1mpx_preprocessed', (64, 48), (48, 64)),
        ('convlstm_dsec_det', (640, 480), (480, 640)),
    ],
)
def test_init_leaves_nothing_of_the_other_dataset(tmp_path, mmevent, base, size, frame):
    data, names = tmp_path / "it's {{$HOME}}, a b", ['a "b', '{{fileDirname}}']
    for number in range(10):
        write_recording(data, f'r{number}', [40_000, 80_000, 120_000], size, box=(5, 6, 9, 9), class_id=number // 9)
    mmevent('init', data, '--from', base, '--out', tmp_path / 'mine.py', '--classes', *names, '--iters', 7)
    cfg = load_config(tmp_path / 'mine.py', {'setup.clip_length': 1})
    train, val = (
        Runner.build_dataloader(dict(cfg[f'{name}_dataloader'], num_workers=0, persistent_workers=False), 0).dataset
        for name in ('train', 'val')
    )
    trained, held = ({recording.name for recording in each.recordings} for each in (train, val))
    assert len(held) == 2 and len(trained | held) == 10 and len(trained) == 8 and 'r9' in trained
    assert all(len(recording.boxes) == 3 for recording in train.recordings) and val.metainfo['classes'] == tuple(names)
    assert val.layout.timeline.frame_period == 40_000 and cfg.val_evaluator.protocol == 'coco'
    assert cfg.train_cfg.max_iters == cfg.param_scheduler[-1].end == 7
    model, item = build_model(cfg).eval(), val[0]
    assert item['inputs'].shape[-2:] == frame and model.num_classes == 2
    assert 'pred_instances' in model.test_step({key: [value] for key, value in item.items()})[0]


def test_init_never_validates_on_the_test_split(tmp_path, mmevent):
    for name in ('train/a', 'train/b', 'test/c'):
        write_recording(tmp_path / 'data', name, [50_000])
    mmevent('init', tmp_path / 'data', '--from', 'convlstm_demo', '--out', tmp_path / 'mine.py')
    cfg = load_config(tmp_path / 'mine.py')
    val, test = cfg.val_dataloader.dataset, cfg.test_dataloader.dataset
    assert (val.split, val.only, test.split, test.get('only')) == ('train', ['b'], 'test', None)


@pytest.mark.parametrize(('size', 'frame'), [((64, 48), (24, 32)), ((96, 64), (64, 96))])
def test_init_takes_only_the_frames_from_the_setup_of_its_base(tmp_path, mmevent, size, frame):
    setup = dict(max_iters=1000, held_out=['gone'], clip_length=2, representation=dict(bins=3), resize=(32, 24))
    setup |= dict(sensor_size=(64, 48), layout=dict(type='prophesee', label_time_unit='ms', window=20_000))
    (tmp_path / 'old.py').write_text(f"_base_ = ['mmevent::convlstm/convlstm_demo.py']\nsetup = {setup}")
    for name in ('train/a', 'val/b'):
        write_recording(tmp_path / 'data', name, [50_000, 100_000], size)
    mmevent('init', tmp_path / 'data', '--from', tmp_path / 'old.py', '--out', tmp_path / 'mine.py', '--iters', 7)
    assert load_config(tmp_path / 'mine.py').train_cfg.max_iters == 7
    dataset = build_loader(tmp_path / 'mine.py', 'val').dataset
    assert dataset.recordings[0].boxes['t'].tolist() == [50_000, 100_000] and dataset.layout.window.duration == 20_000
    assert dataset[0]['inputs'].shape == (2, 6, *frame)


def test_every_shipped_config_survives_its_description():
    for name in shipped_configs():
        cfg = load_config(name)
        described = described_config(dict(meta=describe_model(cfg)), name)
        assert described.model.to_dict() == cfg.model.to_dict(), name
        assert described.test_dataloader.dataset.pipeline == cfg.test_dataloader.dataset.pipeline, name


def test_a_checkpoint_runs_without_its_config(trained, tmp_path, mmevent):
    recording, checkpoint = trained / 'data/test/simulated_000_td.dat', trained / 'logs/iter_120.pth'
    mmevent('infer', trained / 'config.py', '--no-video', checkpoint, '--out', tmp_path / 'with', recording)
    mmevent('infer', checkpoint, recording, '--out', tmp_path / 'without', '--no-video')
    given, described = (read_boxes(tmp_path / f'{name}/simulated_000_bbox.npy') for name in ('with', 'without'))
    assert len(given) and given.tolist() == described.tolist()
    detector = StreamingDetector(trained / 'model.pth')
    assert detector.classes == ('box', 'ball') and detector.stream().feed(open_events(recording).read(0, 60_000))


@pytest.mark.parametrize(
    ('old', 'new'),
    [
        ('{"type": "LoadEventClip"}', '{"type": "os.mkdir", "path": "MARK"}'),
        ('"type": "nms"', '"type": "open(\'MARK\', \'w\')"'),
        ('{"type": "LoadEventClip"}', '{"type": "LoadEventClip", "_scope_": "planted"}'),
        ('{"type": "LoadEventClip"}', '{"type": "planted"}'),
    ],
)
def test_a_description_runs_no_code(trained, tmp_path, monkeypatch, old, new):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path('planted.py').write_text("open('MARK', 'w')")
    checkpoint = torch.load(trained / 'model.pth')
    stored = checkpoint['meta'][DESCRIPTION_KEY]
    assert old in stored['config'] and str(trained) not in stored['config']
    stored['config'] = stored['config'].replace(old, new)
    torch.save(checkpoint, 'changed.pth')
    with pytest.raises(InputError, match='may not import'):
        StreamingDetector('changed.pth')
    assert not Path('MARK').exists()


def test_init_goes_on_simulating_and_knows_cocos_splits(tmp_path, mmevent):
    trees.coco_stills(tmp_path / 'data', 'train2017')
    trees.coco_stills(tmp_path / 'data', 'val2017', size=(90, 120))
    mmevent('init', tmp_path / 'data', '--from', 'rvt_tiny_coco', '--out', tmp_path / 'mine.py', '--iters', 7)
    cfg = load_config(tmp_path / 'mine.py')
    assert (cfg.train_dataloader.dataset.split, cfg.val_dataloader.dataset.split) == ('train2017', 'val2017')
    loader = Runner.build_dataloader(dict(cfg.val_dataloader, num_workers=0, persistent_workers=False), 0)
    frames = loader.dataset[0]['inputs']
    assert frames.shape[1:] == (20, 240, 304) and frames.any()
    assert loader.dataset.metainfo['classes'] == ('egg', 'crumbs')
