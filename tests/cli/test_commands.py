import json
import shutil

import cv2
import numpy as np
import pytest
from mmdet.registry import DATASETS
from mmengine.config import Config
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmevent import Events, read_boxes, write_boxes
from mmevent.config import load_config
from mmevent.engine import run_test, run_training
from mmevent.visualization.drawing import LABEL_COLOUR
from tests.datasets import trees
from tests.helpers import random_events, spoil_the_middle, untrained_checkpoint, write_recording
from tests.io import writers


def test_the_demo_leaves_its_files(trained):
    metrics = json.loads((trained / 'metrics.json').read_text())
    assert metrics['mAP'] > metrics['mAP_without_memory'] > 0 and metrics['data'] == 'simulated'
    assert cv2.imread(str(trained / 'detections.png')).shape == (580, 1544, 3)
    assert cv2.VideoCapture(str(trained / 'detections.webm')).get(cv2.CAP_PROP_FRAME_COUNT) == 48


@pytest.mark.parametrize('protocol', ['coco', 'gen1'])
def test_rescoring_gives_the_score_of_the_run(mmevent, trained, tmp_path, protocol):
    labels = shutil.copytree(trained / 'data/test', tmp_path / 'test')
    for path in labels.glob('*_bbox.npy'):  # Labels that the dataset clips and thins.
        boxes = read_boxes(path).repeat(2)
        boxes['t'][1::2] += 10_000
        boxes['w'][::6] += 200
        write_boxes(path, boxes)
    options = [
        f'data_root={tmp_path}',
        f'test_evaluator.protocol={protocol}',
        'test_dataloader.dataset.label_filter.min_side=23',
    ]
    outputs = ['--out', tmp_path / 'out', '--metrics', tmp_path / 'm.json', '--work-dir', tmp_path]
    mmevent('test', trained / 'config.py', trained / 'model.pth', *outputs, '--cfg-options', *options)
    expected = {
        key.removeprefix('event/'): value for key, value in json.loads((tmp_path / 'm.json').read_text()).items()
    }
    assert expected['mAP'] > 0.01 and expected['protocol'] == protocol
    for folder in (labels, tmp_path / 'out/labels'):
        assert json.loads(mmevent('score', folder, tmp_path / 'out', '--protocol', protocol, '--json').out) == expected
    raw = mmevent('score', labels, tmp_path / 'out', '--protocol', protocol, '--json', '--ignore-run').out
    assert json.loads(raw)['mAP'] < expected['mAP']


@pytest.mark.slow
def test_a_small_model_fits_the_four_real_pedro_samples(shared, tmp_path):
    """A check of the plumbing, not a result: it is scored on what it was trained on."""
    small = load_config('convlstm_demo').model
    small.backbone.in_channels, small.bbox_head.num_classes = 20, 1
    options = {
        'data_root': str(shared / 'samples/pedro'),
        'work_dir': str(tmp_path),
        'log_level': 'WARNING',
        'model': dict(small, _delete_=True),
        'train_cfg': dict(_delete_=True, by_epoch=False, max_iters=150, val_interval=150),
        'optim_wrapper.optimizer.lr': 4e-3,
        'param_scheduler': [dict(type='CosineAnnealingLR', by_epoch=False, end=150)],
        'default_hooks.checkpoint': dict(by_epoch=False, interval=150),
        'train_dataloader': dict(batch_size=4, num_workers=0, sampler=dict(mode='random')),
        'train_dataloader.dataset': dict(split='test', clip_length=1, pipeline=load_config('pedro').test_pipeline),
    }
    cfg = load_config('convlstm_pedro', options)
    run_training(load_config(cfg))
    assert run_test(cfg, tmp_path / 'iter_150.pth')['event/mAP_50'] >= 0.9


def test_mistakes_end_in_one_line(mmevent, trained, simulated, tmp_path):
    data = ['--work-dir', tmp_path, '--cfg-options', f'data_root={simulated}']
    (tmp_path / 'broken.py').write_text('model = dict(')
    other = untrained_checkpoint('convlstm_pedro', tmp_path / 'other.pth')
    damaged = shutil.copytree(simulated, tmp_path / 'damaged') / 'test/simulated_000_td.dat'
    spoil_the_middle(damaged)
    test = ['test', 'convlstm_demo', trained / 'model.pth']
    for arguments, message in [
        (['train', 'rvt_huge'], 'rvt_huge is neither a file nor a shipped config'),
        (['train', tmp_path / 'broken.py'], 'broken.py cannot be loaded'),
        (['train', 'gen1'], 'has no model'),
        (['train', 'convlstm_demo', *data, 'data_root=nowhere'], 'nowhere does not exist'),
        (['train', 'convlstm_demo', *data, 'model.neck.type=Nek'], 'Nek is not in the'),
        (['train', 'convlstm_demo', *data, 'model.backbone.width=3'], "'width'"),
        (['train', 'convlstm_demo', *data, 'train_dataloader.batch_sampler=None'], 'LaneBatchSampler'),
        (['train', 'convlstm_demo', '--resume', 'gone.pth', *data], 'gone.pth does not exist'),
        (['train', 'convlstm_demo', '--launcher', 'pytorch', *data], 'dist_train.sh'),
        (['test', 'convlstm_demo', other, *data], 'other.pth does not fit'),
        ([*test, *data, 'test_dataloader.batch_sampler=None'], 'LaneBatchSampler'),
        ([*test, '--out', simulated / 'test', *data], 'overwrite the input'),
        ([*test, *data, f'data_root={damaged.parents[1]}', 'test_dataloader.num_workers=1'], 'simulated_000_td.npy'),
        (['train', 'convlstm_demo', '--resume', trained / 'model.pth', *data], 'only weights'),
        (['train', 'convlstm_demo', *data, 'train_dataloader.dataset.pipeline=[]'], 'PackClipInputs'),
        ([*test, *data, 'model.skip_unlabelled=True', 'test_evaluator.time_tolerance=9'], 'skip_unlabelled'),
        (['demo', *data], '--work-dir'),
        (['inspect', tmp_path / 'nothing'], 'nothing does not exist'),
    ]:
        (line,) = mmevent(*arguments, status=1).err.splitlines()
        assert message in line and len(line) < 450


def has_label(path):
    return (cv2.imread(str(path)) == LABEL_COLOUR).all(axis=2).any()


def test_browse(mmevent, simulated, tmp_path):
    browse = ['browse', 'convlstm_demo', '--num-clips', 3, '--cfg-options', f'data_root={simulated}']
    mmevent(*browse, '--out', tmp_path / 'cpu')
    mmevent(*browse, 'train_dataloader.dataset.render_on_device=True', '--out', tmp_path / 'device')
    mmevent(*browse, '--out', tmp_path / 'video', '--video', '--split', 'test')
    sheets = sorted(tmp_path.glob('cpu/*.png'))
    assert len(sheets) == len(list(tmp_path.glob('video/*.webm'))) == 3
    assert all(
        has_label(path) and path.read_bytes() == (tmp_path / 'device' / path.name).read_bytes() for path in sheets
    )


def test_show_dir_draws_every_frame(mmevent, trained, simulated, tmp_path):
    arguments = ['--work-dir', tmp_path, '--show-dir', 'shown', '--cfg-options', f'data_root={simulated}']
    mmevent('test', trained / 'config.py', trained / 'model.pth', *arguments)
    pictures = list(tmp_path.glob('*/shown/*.png'))
    assert len(pictures) == 18 and all(map(has_label, pictures))


def test_validation_draws_through_the_back_ends(simulated, tmp_path):
    options = {
        'data_root': str(simulated),
        'work_dir': str(tmp_path),
        'train_cfg.max_iters': 1,
        'default_hooks.visualization.draw': True,
        'visualizer': dict(
            name='drawing', vis_backends=[dict(type='LocalVisBackend'), dict(type='TensorboardVisBackend')]
        ),
    }
    run_training(load_config('convlstm_demo', options)).visualizer.close()
    (folder,) = tmp_path.glob('*/vis_data')
    assert has_label(folder / 'vis_image/val_simulated_000_000000_1.png')
    assert 'val_simulated_000_000000' in EventAccumulator(str(folder)).Reload().Tags()['images']


def test_inspect_a_dirty_file(mmevent, tmp_path):
    events = random_events(3000, start=1000)
    events.x[::10], events.y[::10] = 3, 4
    events.x[1:4], events.t[999] = 77, events.t[998] - 5
    report = json.loads(mmevent('inspect', writers.dat(tmp_path / 'a_td.dat', events), '--json').out)
    expected = dict(width=40, events=2997, outside_sensor=3, backward_steps=1, hot_pixels=1, errors=[])
    assert {key: report[key] for key in expected} == expected and len(report['warnings']) == 3
    assert '--sensor-size' in mmevent('inspect', writers.text(tmp_path / 'a.txt', events)).out
    assert 'no events' in mmevent('inspect', writers.dat(tmp_path / 'b.dat', Events.empty())).out


def test_inspect_lists_every_bad_recording(mmevent, tmp_path):
    for name in 'abcd':
        write_recording(tmp_path / 'train', name, 250_000 * np.arange(1, 5), class_id=1)
    (tmp_path / 'train.txt').write_text('a b c d')
    for name in ('b_td.dat', 'c_bbox.npy'):
        (tmp_path / 'train' / name).write_bytes((tmp_path / 'train' / name).read_bytes()[:-1])
    report = json.loads(mmevent('inspect', tmp_path, '--json', status=1).out)
    split = report['splits']['train']
    assert ['b_td.dat' in report['errors'][0], 'c_bbox.npy' in report['errors'][1]] == [True, True]
    assert (split['recordings'], split['label_rate_hz'], split['boxes_per_class']) == (2, 4, dict(class_0=0, class_1=8))
    assert (split['duration_s'], split['events_per_s']) == pytest.approx((2, 3000), rel=0.01)


@pytest.mark.parametrize('layout', ['prophesee', 'pedro', 'rvt', 'chimera', 'dsec', 'coco'])
def test_inspect_suggests_a_config_that_works(mmevent, tmp_path, layout):
    root = tmp_path / """it's "mine" """.strip()
    if layout == 'coco':
        trees.coco(root, trees.coco_content())
    else:
        getattr(trees, layout)(root, *dict(prophesee=['train', (304, 240)], dsec=['train/a']).get(layout, ['train']))
    assert json.loads(mmevent('inspect', root, '--json').out)['layout'] == layout
    (tmp_path / 'suggested.py').write_text(mmevent('inspect', root).out.partition('# Suggested config')[2])
    item = DATASETS.build(Config.fromfile(tmp_path / 'suggested.py').dataset)[0]
    assert item['inputs'].any() and len(item['data_samples'].gt_instances)
