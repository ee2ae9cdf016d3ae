"""A ``ConcatEventDataset`` through the commands."""

import json
import shutil
import warnings
from itertools import pairwise

import numpy as np
import pytest
import torch

from mmevent import (
    DataWarning,
    InputError,
    StreamingDetector,
    build_loader,
    build_model,
    evaluate_model,
    read_boxes,
    score_files,
    train_model,
)
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from tests.concat_cases import WIDE, wide_part, write_config
from tests.engine.lightning_runs import Detector, scores_of, trainer

PROTOCOL = dict(type='coco', parts=dict(wide=dict(type='coco', min_side=20, skip=100_000)))
ROUNDING = 1e-4


@pytest.fixture(scope='module')
def config(simulated, wide, tmp_path_factory):
    return write_config(tmp_path_factory.mktemp('parts') / 'parts.py', simulated, wide, {'setup.protocol': PROTOCOL})


@pytest.fixture(scope='module')
def tested(config, trained):
    out = config.parent / 'out'
    return out, evaluate_model(config, trained / 'model.pth', out=out, track=True)


def numbers(scores, prefix=''):
    """The scores that begin with ``prefix``, without it."""
    found = {key.removeprefix(prefix): value for key, value in scores.items() if key.startswith(prefix)}
    return {key: value for key, value in found.items() if isinstance(value, float) and key != 'score_thr'}


def test_each_part_has_the_scores_of_a_test_of_its_own(tested, simulated, wide, trained, tmp_path):
    _, scores = tested
    of_wide = {'data_root': str(wide), 'setup.sensor_size': WIDE, 'setup.protocol': PROTOCOL['parts']['wide']}
    for name, options in dict(demo={'data_root': str(simulated)}, wide=of_wide).items():
        with warnings.catch_warnings():
            warnings.simplefilter('ignore', DataWarning)  # The model knows only the demo's sensor.
            alone = evaluate_model(
                'convlstm_demo', trained / 'model.pth', cfg_options=options, work_dir=tmp_path, track=True
            )
        assert numbers(scores, f'event/{name}/') == pytest.approx(numbers(alone, 'event/'), abs=ROUNDING)
        assert alone['event/mAP'] > 0.02
    assert scores['event/demo/mAP'] != scores['event/mAP'] != scores['event/wide/mAP']


def test_saved_detections_score_the_same_by_every_route(tested, simulated, wide, tmp_path, mmevent):
    out, scores = tested
    assert len(list(out.glob('*/simulated_000_bbox.npy'))) == 2
    assert json.loads((out / 'run.json').read_text())['version'] == 2
    for name, root in dict(demo=simulated, wide=wide).items():
        shutil.copytree(root / 'test', tmp_path / 'own' / name)
    for labels in (out / 'labels', tmp_path / 'own'):
        assert score_files(labels, out, tracking=True).scores == pytest.approx(numbers(scores, 'event/'))
    of_part = score_files(wide / 'test', out / 'wide').scores
    assert of_part['mAP'] == of_part['wide/mAP'] == scores['event/wide/mAP']
    assert score_files(out / 'labels', out, 'coco').scores['wide/mAP'] != scores['event/wide/mAP']
    assert 'wide/mAP_50' in mmevent('score', out / 'labels', out).out
    mmevent('track', out, '--out', tmp_path / 'tracked')
    assert 'wide/HOTA' in score_files(out / 'labels', tmp_path / 'tracked', tracking=True).scores
    mmevent('track', out / 'wide', '--out', tmp_path / 'one')


@pytest.mark.slow
def test_the_report_has_each_part_and_finds_its_recordings(tested, wide, tmp_path, mmevent):
    out, scores = tested
    for folder, key in ((out, 'event/mAP'), (out / 'wide', 'event/wide/mAP')):
        assert 'warning' not in mmevent('report', folder, '--out', tmp_path / 'page.html').err
        page = (tmp_path / 'page.html').read_text()
        assert f'>mAP</th><td>{scores[key]:.3f}' in page
        assert f'>wide/mAP</th><td>{scores["event/wide/mAP"]:.3f}' in page
        assert 'were not found' not in page and '<figure class="frame"><figcaption>' not in page
    assert 'a folder named after each' in mmevent('report', out, '--data', wide, '--out', tmp_path / 'page.html').err


@pytest.fixture(scope='module')
def reordered(config, trained):
    """A checkpoint with a third class, whose second part is shrunk, from a run that kept the best for that part."""
    cfg = load_config(config, {'setup.classes': ['ball', 'box', 'ring'], 'setup.max_iters': 3})
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.dataset.datasets[1].pipeline.insert(1, dict(type='ClipResize', scale=(128, 96)))
    cfg.merge_from_dict(
        {'default_hooks.checkpoint.save_best': 'event/wide/mAP', 'load_from': str(trained / 'model.pth')}
    )
    cfg.model.test_cfg.score_thr = 0.001
    with pytest.warns(DataWarning, match='trained with'):
        train_model(cfg, work_dir=config.parent / 'reordered')
    return cfg, config.parent / 'reordered/iter_3.pth'


def best_scores(path):
    boxes = read_boxes(path)
    return [boxes['class_confidence'][boxes['t'] == time].max() for time in np.unique(boxes['t'])]


@pytest.mark.slow
def test_a_checkpoint_knows_the_joined_classes_and_runs_each_sensor_as_its_test_does(
    reordered, wide, mmevent, tmp_path
):
    cfg, checkpoint = reordered
    assert list(checkpoint.parent.glob('best_event_wide_mAP_iter_3.pth'))
    assert read_checkpoint(checkpoint)['meta']['mmevent_frames']['sensor_sizes'] == [(128, 96), WIDE]
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        assert tuple(StreamingDetector(checkpoint).classes) == ('ball', 'box', 'ring')
        scores = evaluate_model(cfg, checkpoint, out=tmp_path / 'tested')
    expected = best_scores(tmp_path / 'tested/wide/simulated_000_bbox.npy')
    mmevent('export', checkpoint, tmp_path / 'wide.onnx', '--sensor-size', '160x96')
    for number, model in enumerate((checkpoint, tmp_path / 'wide.onnx')):
        mmevent('infer', model, wide / 'test/simulated_000_td.dat', '--out', tmp_path / str(number))
        found = best_scores(tmp_path / f'{number}/simulated_000_bbox.npy')
        np.testing.assert_allclose(found[: len(expected)], expected, atol=1e-5)
    with warnings.catch_warnings():
        warnings.filterwarnings('error', '.*was trained with')
        exported = evaluate_model(cfg, tmp_path / 'wide.onnx')
    assert numbers(exported, 'event/wide/') == pytest.approx(numbers(scores, 'event/wide/'), abs=1e-3)
    assert 'event/demo/mAP' in exported
    with pytest.warns(DataWarning, match='datasets.1 makes its frames otherwise than the first part.*20000'):
        StreamingDetector(checkpoint, options={'test_dataloader.dataset.datasets.1.layout.window': 20_000})


@pytest.mark.slow
def test_other_commands_work_on_parts_or_say_why_not(config, wide, trained, tmp_path, mmevent):
    mmevent('browse', config, '--out', tmp_path / 'sheets', '--num-clips', 6)
    assert {path.name.split('_')[1] for path in tmp_path.glob('sheets/*.png')} == {'demo', 'wide'}
    assert 'parameters' in mmevent('benchmark', config, '--frames', 1).out.lower()
    labels = wide / 'test/simulated_001_bbox.npy'
    arguments = ('test', config, trained / 'model.pth', '--overwrite')
    assert 'All parts' in mmevent(*arguments, '--cfg-options', 'log_level=INFO').out
    assert 'would overwrite the input' in mmevent(*arguments, '--metrics', labels, status=1).err
    for command in (
        ('self-train', config, '--work-dir', tmp_path / 'rounds'),
        ('init', wide, '--from', config, '--out', tmp_path / 'new.py'),
    ):
        assert 'cannot work on the ConcatEventDataset' in mmevent(*command, status=1).err


def test_a_lane_carries_its_state_while_the_sensors_beside_it_change(config):
    options = {'train_dataloader': dict(batch_size=2, sampler=dict(mode='stream')), 'setup.clip_length': 6}
    model = build_model(config)
    batches = list(build_loader(config, options=options))
    for batch in batches:
        with torch.no_grad():
            losses = model(**model.data_preprocessor(batch, training=True), mode='loss')
        assert all(loss.isfinite() for loss in losses.values())
    widths = [max(clip.shape[-1] for clip in batch['inputs']) for batch in batches]
    carries = [any(not sample.first for sample in batch['data_samples']) for batch in batches]
    assert any(before != now and carried for (before, now), carried in zip(pairwise(widths), carries[1:]))


@pytest.mark.filterwarnings('ignore:.*trained with 128x96')
def test_a_part_may_use_a_share_of_its_labels_or_a_stretch_of_time(config, simulated, trained, tmp_path):
    def labelled_frames(dataset):
        return sum(int(recording.labelled.sum()) for recording in dataset.recordings)

    loader = build_loader(config, options={'train_dataloader.dataset.datasets.0.label_fraction': 0.25})
    assert [labelled_frames(part) for part in loader.dataset.datasets] == [20, 21]
    assert all(sample.labelled.any() for batch in loader for sample in batch['data_samples'])
    stretch = {'seconds': (0.1, None), 'indices': 2}
    options = {f'test_dataloader.dataset.datasets.0.{key}': value for key, value in stretch.items()}
    scores = evaluate_model(config, trained / 'model.pth', cfg_options=options, out=tmp_path / 'out')
    options = {'data_root': str(simulated), 'test_dataloader.dataset': stretch, 'work_dir': str(tmp_path)}
    alone = evaluate_model('convlstm_demo', trained / 'model.pth', cfg_options=options)
    assert numbers(scores, 'event/demo/') == pytest.approx(numbers(alone, 'event/'), abs=ROUNDING)
    assert read_boxes(tmp_path / 'out/demo/simulated_000_bbox.npy')['t'].min() > 100_000
    saved = score_files(tmp_path / 'out/labels', tmp_path / 'out').scores
    assert saved == pytest.approx(numbers(scores, 'event/'))


def test_validation_with_other_class_ids_is_refused_before_training(config, wide, tmp_path):
    cfg = load_config(config)
    cfg.val_dataloader.dataset = wide_part(cfg.val_dataloader.dataset.datasets[0], wide)
    with pytest.raises(InputError, match=r"Training has the classes \('box', 'ball'\), and validation \('ball', 'box"):
        train_model(cfg, work_dir=tmp_path)


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_lightning_trains_on_parts_and_logs_their_scores(config, tested, trained, tmp_path):
    module = Detector(config, {'load_from': str(trained / 'model.pth')})
    run = trainer(tmp_path, max_epochs=1)
    run.test(module, verbose=False)
    assert scores_of(run)['event/wide/mAP'] == pytest.approx(tested[1]['event/wide/mAP'], abs=ROUNDING)
    run.fit(module)
    assert 'event/wide/mAP' in scores_of(run)
