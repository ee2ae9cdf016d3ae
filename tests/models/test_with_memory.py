import copy

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.runner.checkpoint import load_checkpoint

from mmevent import ClipIndex, InputError, StreamingDetector, open_events, read_boxes
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.engine import run_test, run_training
from tests.compat.test_compat import IS_COMPILED
from tests.helpers import collate, dataset, pipeline
from tests.models.stock import stock_detector

DETECTORS = ['YOLOX', 'RTMDet', 'FCOS', 'CenterNet', 'DETR', 'DINO', *(['FasterRCNN'] if IS_COMPILED else [])]
THREE_CHANNELS = dict(type='VTEI', bins=3)


def wrapped(name, after='backbone', **options):
    return dict(type='DetectorWithMemory', detector=stock_detector(name), memory='ConvGRU', after=after, **options)


@pytest.mark.parametrize('after', ['backbone', 'neck'])
@pytest.mark.parametrize('name', DETECTORS)
def test_it_starts_as_the_bare_detector_whose_checkpoint_it_loads(simulated, tmp_path, name, after):
    torch.manual_seed(0)
    bare, model = MODELS.build(stock_detector(name)).eval(), MODELS.build(wrapped(name, after)).eval()
    for each in (bare, model):
        each.init_weights()
    torch.save(bare.state_dict(), tmp_path / 'bare.pth')
    load_checkpoint(model, str(tmp_path / 'bare.pth'), strict=True)
    frames = dataset(simulated, 'test', pipeline=pipeline(representation=THREE_CHANNELS, pack='PackFrameInputs'))
    clips = dataset(simulated, 'test', pipeline=pipeline(representation=THREE_CHANNELS))
    with torch.no_grad():
        expected = bare.test_step(collate([frames[ClipIndex(0, n, n + 1)] for n in range(3)]))
        (found,) = model.test_step(collate([clips[ClipIndex(0, 0, 3)]]))
    for frame, reference in zip(found, expected, strict=True):
        assert len(reference.pred_instances)
        corners = reference.pred_instances.bboxes.view(-1, 2, 2)  # An untrained CenterNet turns boxes inside out.
        reference.pred_instances.bboxes = torch.cat([corners.amin(1), corners.amax(1)], 1)
        for key in ('bboxes', 'scores', 'labels'):
            torch.testing.assert_close(frame.pred_instances.get(key), reference.pred_instances.get(key))


@pytest.mark.parametrize(('name', 'after'), list(zip(DETECTORS, ['backbone', 'neck'] * 4)))
def test_it_trains_tests_and_streams_through_the_runner(simulated, tmp_path, name, after):
    options = {'data_root': str(simulated), 'work_dir': str(tmp_path), 'log_level': 'WARNING', 'train_cfg.max_iters': 2}
    options.update(
        {'model': dict(wrapped(name, after, in_channels=4), _delete_=True), 'train_dataloader.batch_size': 2}
    )
    cfg = load_config('convlstm_demo', options)
    model = run_training(load_config(cfg)).model
    assert all(projection.weight.any() for projection in model.projections)
    run_test(load_config(cfg), tmp_path / 'iter_2.pth', tmp_path / 'out')
    tested = read_boxes(tmp_path / 'out/simulated_000_bbox.npy')
    stream = StreamingDetector(cfg, tmp_path / 'iter_2.pth').stream()
    frames = stream.feed(open_events(simulated / 'test/simulated_000_td.dat').read()) + stream.flush()
    best = [tested['class_confidence'][tested['t'] == frame.time].max() for frame in frames]
    np.testing.assert_allclose([frame.scores.max() for frame in frames], best, rtol=1e-3)
    assert len(best) == 12


def test_it_resumes_exactly(simulated, tmp_path):
    options = {
        'data_root': str(simulated),
        'log_level': 'WARNING',
        'train_cfg.max_iters': 3,
        'default_hooks.checkpoint.interval': 1,
    }
    cfg = load_config(
        'yolox_with_memory_demo',
        options | {'train_dataloader.batch_size': 2, 'randomness.deterministic': torch.cuda.is_available()},
    )
    whole = run_training(load_config(cfg, dict(work_dir=str(tmp_path / 'a')))).model
    resume = dict(work_dir=str(tmp_path / 'b'), resume=True, load_from=str(tmp_path / 'a/iter_1.pth'))
    assert read_checkpoint(resume['load_from'])['mmevent_resume']['lanes']
    torch.testing.assert_close(
        run_training(load_config(cfg, resume)).model.state_dict(), whole.state_dict(), rtol=0, atol=0
    )


def test_colour_frames_are_normalised_as_the_detector_would():
    preprocessor = dict(type='DetDataPreprocessor', mean=[1, 2, 3], std=[4, 5, 6], bgr_to_rgb=True, pad_size_divisor=16)
    detector, clip = dict(stock_detector('FCOS'), data_preprocessor=preprocessor), torch.rand(2, 3, 20, 30)
    model = MODELS.build(dict(type='DetectorWithMemory', detector=detector, memory='ConvGRU'))
    expected = model.detector.data_preprocessor(dict(inputs=list(clip)))['inputs']
    torch.testing.assert_close(model.data_preprocessor(dict(inputs=[clip]))['inputs'][0], expected)
    with pytest.warns(UserWarning, match='not normalised'):
        MODELS.build(dict(type='DetectorWithMemory', detector=detector, memory='ConvGRU', in_channels=20))


def test_infer_and_export_take_a_detector_without_a_memory(mmevent, simulated, tmp_path):
    frames = dict(clip_length=1, pipeline=pipeline(representation=THREE_CHANNELS, pack='PackFrameInputs'))
    options = {'data_root': str(simulated), 'work_dir': str(tmp_path), 'test_dataloader.dataset': frames}
    cfg = load_config('convlstm_demo', options | dict(model=dict(stock_detector('RTMDet'), _delete_=True)))
    cfg.dump(tmp_path / 'stock.py')
    torch.save(MODELS.build(copy.deepcopy(cfg.model)).state_dict(), tmp_path / 'a.pth')
    model = tmp_path / 'stock.py', tmp_path / 'a.pth'
    mmevent('test', *model, '--out', tmp_path / 'tested')
    mmevent('infer', *model, simulated / 'test', '--out', tmp_path / 'inferred', '--no-video')
    tested, inferred = (read_boxes(tmp_path / f'{name}/simulated_000_bbox.npy') for name in ('tested', 'inferred'))
    assert len(tested) == len(inferred) > 0
    np.testing.assert_allclose(inferred['class_confidence'], tested['class_confidence'], rtol=1e-3)
    if not IS_COMPILED:  # The classic stack is installed without the extra for export.
        mmevent('export', *model, tmp_path / 'a.onnx')


def test_recurrent_detector_takes_centernets_head_and_sends_detr_on(simulated):
    backbone, stock = (
        dict(type='RecurrentBackbone', backbone=stock_detector('CenterNet').backbone, in_channels=4),
        stock_detector('CenterNet'),
    )
    model = MODELS.build(
        dict(
            type='RecurrentDetector',
            backbone=backbone,
            **{key: stock[key] for key in ('neck', 'bbox_head', 'test_cfg')},
        )
    )
    batch = collate([dataset(simulated, 'test', clip_length=2)[0]])
    assert model(**model.data_preprocessor(batch), mode='loss')['loss_center_heatmap'] > 0
    assert len(model.eval().test_step(batch)[0].pred_instances) == 40
    with pytest.raises(InputError, match='DetectorWithMemory'):
        MODELS.build(dict(type='RecurrentDetector', backbone=backbone, bbox_head=stock_detector('DETR').bbox_head))
