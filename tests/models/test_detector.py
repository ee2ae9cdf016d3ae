import copy

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.runner import Runner
from mmengine.runner.checkpoint import load_state_dict

from mmevent import ClipIndex, InputError
from mmevent.config import load_config
from tests.helpers import collate, dataset, pipeline, write_recording

WRAPPED = ['yolox_lstm_demo', 'rtmdet_gru_demo', 'retinanet_lstm_demo']


def build(name='convlstm_demo', **options):
    torch.manual_seed(0)
    return MODELS.build(load_config(name, {f'model.{key}': value for key, value in options.items()}).model)


@pytest.fixture(scope='module')
def data(simulated):
    return dataset(simulated, 'train', clip_length=3)


def streamed(data, *rows):
    """Rows of (lane, video, start)."""
    return collate([data[ClipIndex(video, start, start + 3, start == 0, 0, lane, True)] for lane, video, start in rows])


def losses(model, batch):
    return model(**model.data_preprocessor(batch), mode='loss')


@pytest.mark.parametrize('name', ['convlstm_demo', 'rvt_tiny_demo', *WRAPPED])
def test_a_clip_equals_its_steps_and_zeros_are_a_fresh_state(name):
    backbone = build(name).backbone.eval()
    for projection in getattr(backbone, 'projections', ()):
        torch.nn.init.normal_(projection.weight, std=0.1)
    for name, parameter in backbone.named_parameters():
        if name.endswith('_scale'):  # RVT's attention starts at 1e-5, below the tolerance.
            torch.nn.init.constant_(parameter, 0.5)
    clip = torch.rand(2, 3, 4, 96, 128)
    with torch.no_grad():
        features, state = backbone(clip)
        assert [level.shape[-1] for level in features] == [16, 8, 4]
        state = [[torch.zeros_like(tensor) for tensor in cell] for cell in state]
        for step in range(3):
            stepped, state = backbone(clip[:, step : step + 1], state)
            torch.testing.assert_close(
                [level[:, 0] for level in stepped], [level[:, step] for level in features], atol=1e-5, rtol=1e-4
            )
        assert not torch.allclose(backbone(clip[:, 2:])[0][0], stepped[0], atol=1e-6, rtol=0)


def test_state_follows_its_lane_whatever_the_row(data):
    together, alone = build(), build()
    for rows in ([(0, 0, 0), (1, 1, 0)], [(1, 1, 3), (0, 2, 0)], [(1, 1, 6)]):
        losses(together, streamed(data, *rows))
    for start in (0, 3, 6):
        losses(alone, streamed(data, (5, 1, start)))
    torch.testing.assert_close(together.states['loss'].entries[1], alone.states['loss'].entries[5])
    assert copy.deepcopy(together).state_dict().keys() == build().state_dict().keys()


def test_validation_leaves_the_training_state_alone(data):
    model = build()
    losses(model, streamed(data, (0, 0, 0)))
    before = copy.deepcopy(model.states['loss'].entries)
    model.eval().val_step(streamed(data, (0, 1, 0)))
    torch.testing.assert_close(model.states['loss'].entries, before, rtol=0, atol=0)


def test_a_break_names_the_setting(data):
    model = build().eval()
    with pytest.raises(InputError, match=r'consecutive clips.*LaneBatchSampler'):
        model.test_step(streamed(data, (0, 0, 0), (0, 0, 3)))
    model.test_step(streamed(data, (0, 0, 0)))
    with pytest.raises(InputError, match=r'expected frame 3 of video 0, but got frame 6.*VideoSampler'):
        model.test_step(streamed(data, (0, 0, 6)))


def test_a_state_that_saw_padding_is_not_carried(data):
    model = build().eval()
    short = data[ClipIndex(0, 0, 2, True, 0, 0, True)]
    model.test_step(collate([short, data[ClipIndex(1, 0, 3, True, 0, 1, True)]]))
    assert list(model.states['predict'].entries) == [1]


def test_only_labelled_frames_give_a_loss(tmp_path):
    write_recording(tmp_path, 'a', [200_000], (128, 96))
    data, model = dataset(tmp_path, clip_length=6), build().eval()
    unlabelled = losses(model, collate([data[ClipIndex(0, 0, 3)]]))
    sum(unlabelled.values()).backward()
    assert all(value == 0 for value in unlabelled.values())
    assert all(parameter.grad is not None for parameter in model.parameters())  # DDP waits for each.
    alone = losses(model, collate([data[ClipIndex(0, 0, 4)]]))
    torch.testing.assert_close(losses(model, collate([data[ClipIndex(0, 0, 3)], data[ClipIndex(0, 0, 4)]])), alone)
    assert all(value > 0 for value in alone.values())


def test_a_non_finite_state_does_not_outlive_its_step(data):
    model, batch = build(), streamed(data, (0, 0, 0))
    batch['inputs'] = [batch['inputs'][0] * float('nan')]
    model._carry(*model.data_preprocessor(batch).values(), 'loss')
    assert all(tensor.isfinite().all() for cell in model.states['loss'].entries[0][2] for tensor in cell)


@pytest.mark.parametrize('name', ['rvt_tiny_demo', *WRAPPED])
def test_mixed_precision_keeps_the_state_finite_and_in_float32(data, name):
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    model = build(name).to(device)
    for start in range(0, 9, 3):
        with torch.autocast(device, torch.float16 if device == 'cuda' else torch.bfloat16):
            loss, _ = model.parse_losses(losses(model, streamed(data, (0, 0, start), (1, 2, start))))
        assert loss.isfinite()
    state = [tensor for cell in model.states['loss'].entries[1][2] for tensor in cell]
    assert all(tensor.dtype == torch.float32 and tensor.isfinite().all() and tensor.any() for tensor in state)


def test_predictions_map_back_to_sensor_pixels(simulated):
    model = build(**{'test_cfg.score_thr': 0}).eval()
    steps = pipeline(dict(type='ClipResize', scale_factor=0.5), dict(type='ClipRandomFlip', prob=1))
    item = dataset(simulated, 'test', test_mode=True, pipeline=steps)[0]
    mapped = model.test_step(collate([item]))[0].pred_instances.bboxes
    item['data_samples'].set_metainfo(dict(to_sensor=torch.eye(3).numpy()))
    x1, y1, x2, y2 = 2 * model.test_step(collate([item]))[0].pred_instances.bboxes.T
    assert len(mapped)
    torch.testing.assert_close(mapped, torch.stack([128 - x2, y1, 128 - x1, y2], 1))


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'backbone.in_channels': 20}, "4 channels, but the backbone's in_channels is 20"),
        ({'bbox_head.num_classes': 1}, 'num_classes'),
        (dict(freeze=['head']), 'bbox_head'),
    ],
)
def test_mismatches_are_named(data, options, message):
    with pytest.raises(InputError, match=message):
        losses(build(**options), streamed(data, (0, 0, 0)))


@pytest.mark.parametrize(('name', 'stock_type'), list(zip(WRAPPED, ['YOLOX', 'RTMDet', 'RetinaNet'])))
def test_a_single_frame_detector_loads_and_is_unchanged_by_its_new_memory(name, stock_type):
    cfg = load_config(name).model
    cfg.backbone.pop('in_channels', None)
    cfg.backbone.backbone.pop('in_channels', None)
    parts = {key: cfg[key] for key in ('neck', 'bbox_head', 'train_cfg', 'test_cfg')}
    stock = MODELS.build(dict(type=stock_type, backbone=cfg.backbone.backbone, **copy.deepcopy(parts))).eval()
    model = MODELS.build(dict(cfg, freeze=['backbone.backbone', 'neck']))
    model.init_weights()
    load_state_dict(model, stock.state_dict())
    clip = torch.rand(1, 3, 3, 64, 64)
    torch.testing.assert_close(model.eval()(clip), stock(clip[0]))

    before = copy.deepcopy(model.state_dict())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    sum(level.sum() for level in model.train()(clip)[0]).backward()
    optimizer.step()
    changed = {
        '.'.join(key.split('.')[:2]) for key, value in model.state_dict().items() if not torch.equal(value, before[key])
    }
    assert {name for name in changed if not name.startswith('bbox_head')} == {'backbone.projections'}


def test_a_recurrent_model_behind_the_default_sampler_says_so(simulated, capsys, tmp_path):
    options = {'data_root': str(simulated), 'work_dir': str(tmp_path), 'model.reset_memory': 'video'}
    Runner.from_cfg(load_config('independent_clips', options)).test()
    assert capsys.readouterr().out.count("cannot carry the model's memory") == 1


def test_a_test_batch_of_several_sizes_is_refused(simulated, data):
    larger = dataset(simulated, 'train', clip_length=3, pipeline=pipeline(dict(type='ClipPad', size=(160, 96))))
    with pytest.raises(InputError, match='several sizes'):
        build().eval().test_step(collate([data[0], larger[0]]))
