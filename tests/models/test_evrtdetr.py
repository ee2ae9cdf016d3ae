"""EvRT-DETR against the outputs of its authors' code."""

import json
import shutil
import zlib

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from mmevent import ClipIndex, DataWarning, StreamingDetector, open_events, write_dat
from mmevent.cli import main
from mmevent.config import load_config
from mmevent.converters.evrtdetr import _memory_weights, _renamed
from mmevent.engine import build_model, run_test
from mmevent.models.heads.rtdetr_head import RTDETRHead
from mmevent.models.heads.rtdetr_losses import NoisyQueries, Targets, match, matched_pairs, set_losses

SIZE = (96, 416)


def drawn_weight(key, shape, seed, gain):
    z = np.random.RandomState((zlib.crc32(key.encode()) + seed) % 2**32).standard_normal(shape)
    if key.endswith(('num_batches_tracked', 'running_var')):
        return 0.75 + 0.25 * z**2 if key.endswith('var') else 0 * z
    if key.endswith(('gate_to_cell', 'sampling_offsets.bias')):
        return z
    if key.endswith(('running_mean', 'bias')) or len(shape) == 1:
        return 0.1 * z + key.endswith('weight')
    return (z - z.mean((1, 2, 3), keepdims=True) if len(shape) == 4 else z) * gain / np.sqrt(np.prod(shape[1:]))


@pytest.fixture(scope='module')
def reference(shared):
    return shared / 'reference/evrtdetr_model'


@pytest.fixture(scope='module')
def published(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp('published')
    shutil.copy(reference / 'config.json', folder)
    for name, network in json.loads((reference / 'keys.json').read_text()).items():
        weights = {
            key: torch.tensor(drawn_weight(key, each['shape'], network['seed'], network['gain'])).to(
                getattr(torch, each['dtype'].removeprefix('torch.'))
            )
            for key, each in network['tensors'].items()
        }
        torch.save(weights, folder / f'net_{name}.pth')
    return folder


@pytest.fixture(scope='module')
def detector(published):
    assert main(['convert', 'evrtdetr', str(published), str(published / 'ours.pth')]) == 0
    return StreamingDetector(published / 'ours.pth', device='cpu')


def samples_of(*boxes_and_labels):
    return [
        DetDataSample(
            metainfo=dict(batch_input_shape=SIZE, seed=number),
            gt_instances=InstanceData(
                bboxes=torch.tensor(boxes).float().view(-1, 4), labels=torch.tensor(labels).long()
            ),
        )
        for number, (boxes, labels) in enumerate(boxes_and_labels)
    ]


def nearest_rows(actual, expected):
    """Their order is not safe from rounding."""
    return actual[torch.cdist(torch.as_tensor(expected), actual).argmin(1)]


@torch.no_grad()
def test_features_logits_boxes_and_detections(reference, detector):
    expected, model = np.load(reference / 'expected.npz'), detector.model
    frames, stock, state = torch.from_numpy(expected['frames']).float(), model.detector, None
    assert detector.classes == ('car', 'pedestrian') and detector.stream().frames.blank.shape[-3:] == (20, *SIZE)
    for step, frame in enumerate(frames):
        features, state = model.extract_feat(frame[:, None], state)
        features = tuple(level[:, 0] for level in features)
        for name, levels in dict(
            backbone=stock.backbone(frame), encoder=stock.extract_feat(frame), memory=features
        ).items():
            for number, level in enumerate(levels):
                np.testing.assert_allclose(level[:, ::17], expected[f'{name}{number}'][step], rtol=1e-3, atol=1e-3)
        logits, boxes, *_ = stock.bbox_head(features)
        found = stock.bbox_head.predict(features, samples_of(([], []), ([], [])))
        for row in range(2):
            queries = np.c_[expected['logits'][step, row], expected['boxes'][step, row] * 4]
            errors = (
                nearest_rows(torch.cat([logits[-1, row], boxes[-1, row] * 4], 1), queries) - torch.tensor(queries)
            ).abs()
            assert errors.max() < 2e-2 and errors[:, :2].median() < 2e-4
            wanted = np.c_[
                expected['det_boxes'][step, row],
                expected['det_scores'][step, row] * 400,
                expected['det_labels'][step, row] * 9,
            ]
            ours = torch.column_stack([found[row].bboxes, found[row].scores * 400, found[row].labels * 9])
            np.testing.assert_allclose(nearest_rows(ours, wanted.astype('f4')), wanted, rtol=0, atol=2)
    for number, parts in enumerate(state):
        for name, part in zip(('hidden', 'cell'), parts):
            np.testing.assert_allclose(part[:, ::17], expected[f'{name}{number}'], rtol=1e-3, atol=1e-3)


def test_losses_and_their_gradients(reference, detector):
    expected = np.load(reference / 'loss.npz')
    samples = samples_of(
        *(
            (expected['target_xyxy'][own], expected['target_labels'][own])
            for own in expected['target_image'] == np.arange(3)[:, None]
        )
    )
    logits, boxes = (torch.tensor(expected[name], requires_grad=True) for name in ('logits', 'boxes'))
    targets = Targets.of(samples)
    assert match(logits, boxes, targets).tolist() == expected['matched_query'].tolist()
    losses = {
        name: loss / 9
        for name, loss in set_losses(logits, boxes, targets, matched_pairs(logits, boxes, targets)).items()
    }
    for ours, theirs in dict(loss_cls='loss_vfl', loss_bbox='loss_bbox', loss_iou='loss_giou').items():
        assert losses[ours].item() == pytest.approx(
            sum(expected[key] for key in expected if key.startswith(theirs)), 1e-4
        )
    sum(losses.values()).backward()
    np.testing.assert_allclose(logits.grad, expected['grad_logits'], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(boxes.grad, expected['grad_boxes'], rtol=1e-4, atol=1e-4)

    with torch.no_grad():
        frames = torch.from_numpy(np.load(reference / 'expected.npz')['frames']).float().transpose(0, 1)
        times, rows = expected['places'].T
        features = [level[rows, times] for level in detector.model.extract_feat(frames)[0]]
        head = RTDETRHead(2, num_layers=3, num_denoising=0)
        head.load_state_dict(detector.model.detector.bbox_head.state_dict())
        assert sum(head.loss(features, samples).values()).item() == pytest.approx(expected['total'], 2e-3)


@pytest.mark.parametrize('split', ['train', 'test'])
def test_preprocessing(shared, reference, tmp_path, split):
    expected = np.load(reference / 'preprocess.npz')
    events = open_events(shared / 'samples/dat/gen1_street_td.dat').read(0, 300_000)
    write_dat(tmp_path / split / 'a_td.dat', events, (304, 240))
    shutil.copy(reference / 'preprocess_bbox.npy', tmp_path / split / 'a_bbox.npy')
    cfg = load_config('evrtdetr_r18_gen1', dict(data_root=str(tmp_path)))
    loader = cfg[f'{split}_dataloader']
    loader.dataset.update(pipeline=cfg.test_dataloader.dataset.pipeline, clip_length=6)
    data = Runner.build_dataloader(loader, 0).dataset
    item = data[ClipIndex(0, 0, count := len(data.recordings[0]))]
    sample = item['data_samples']
    assert count == expected[f'{split}_frame'].max() + 1 >= 5
    np.testing.assert_array_equal(item['inputs'][:count], expected['frames'].reshape(6, 20, 240, 304)[:count])
    assert sample.gt_instances.frame_inds.tolist() == expected[f'{split}_frame'].tolist()
    assert sample.sensor_boxes['t'].tolist() == expected[f'{split}_time'].tolist()
    assert sample.gt_instances.labels.tolist() == expected[f'{split}_labels'].tolist()
    np.testing.assert_array_equal(sample.gt_instances.bboxes, expected[f'{split}_boxes'])


def test_a_stream_makes_the_frames_of_the_grid(shared, reference, published, detector):
    grid = StreamingDetector(published / 'ours.pth', device='cpu', options={'setup.sensor_size': (304, 240)})
    stream, made = grid.stream(), []
    extract = grid.model.extract_feat
    grid.model.extract_feat = lambda clip, state: made.append(clip[0, 0, :, :240, :304]) or extract(clip, state)
    stream.feed(open_events(shared / 'samples/dat/gen1_street_td.dat').read(0, 100_100))
    np.testing.assert_array_equal(
        torch.stack(made), np.load(reference / 'preprocess.npz')['frames'][:2].reshape(2, 20, 240, 304)
    )


def test_a_frame_model_takes_the_averaged_weights(published, tmp_path, mmevent):
    stated = json.loads((published / 'config.json').read_text())
    stated['model'].update(name='frame-detection-rtdetr', frame_shape=None)
    stated['data']['train'] = stated['data']['eval']['frame']
    (tmp_path / 'config.json').write_text(json.dumps(stated))
    for name in ('backbone', 'encoder', 'decoder'):
        (tmp_path / f'net_ema_{name}.pth').symlink_to(published / f'net_{name}.pth')
        (tmp_path / f'net_{name}.pth').write_text('not these')
    assert 'single frames' in mmevent('convert', 'evrtdetr', tmp_path, tmp_path / 'ours.pth').out
    assert not len(StreamingDetector(tmp_path / 'ours.pth').model.memories)


@pytest.mark.parametrize(('depth', 'count'), [(18, 34_447_736), (50, 57_147_754)])
def test_every_published_weight_has_its_place(shared, depth, count):
    shapes = json.loads((shared / f'reference/shapes/evrtdetr_r{depth}_gen1.json').read_text())
    nets = {name: {key: torch.empty(shape) for key, shape in each.items()} for name, each in shapes.items()}
    weights = _memory_weights(nets.pop('temp_enc'), 3)
    for name, each in nets.items():
        weights |= _renamed(name, each)
    model = build_model(load_config(f'evrtdetr_r{depth}_gen1', dict(load_from=None)))
    assert {key: value.shape for key, value in model.state_dict().items()} == {
        key: value.shape for key, value in weights.items()
    }
    assert sum(p.numel() for p in model.parameters()) == count
    assert sum(p.numel() for p in model.parameters() if p.requires_grad) == 14_358_528


def test_noisy_queries():
    samples = samples_of(([[100, 30, 140, 50], [200, 40, 220, 56]], [0, 1]), ([[300, 30, 340, 50]], [1]))
    targets = Targets.of(samples)
    noisy = NoisyQueries.of(targets, samples, 2, 400)
    assert noisy.groups == 200 and noisy.boxes.equal(NoisyQueries.of(targets, samples, 2, 400).boxes)
    labels, boxes = noisy.labels.view(2, 200, 2, 2), noisy.boxes.view(2, 200, 2, 2, 4)
    assert (labels[1, :, :, 1] == 2).all() and not boxes[1, :, :, 1].any()
    assert (labels[0] != targets.labels[0]).float().mean() == pytest.approx(0.125, abs=0.03)
    left_moves = ((boxes[0, :, :, 0, 0] - boxes[0, :, :, 0, 2] / 2) * 416 - 100).abs() / 40
    assert left_moves[:, 0].max() <= 0.501 and 0.499 <= left_moves[:, 1].min() < left_moves[:, 1].max() <= 1.001
    visible = noisy.visible(3)
    assert visible[0].nonzero()[:, 0].tolist() == [0, 1, 2, 3, 800, 801, 802] and visible[801].sum() == 3
    assert noisy.pairs(1, targets)[1:, 3:6].T.tolist() == [[0, 4, 0], [0, 5, 1], [1, 4, 0]]


def test_a_query_in_an_ignored_box_is_not_background():
    logits = torch.zeros(1, 1, 2, 1, requires_grad=True)
    boxes = torch.tensor([[[[0.1, 0.5, 0.1, 0.1], [0.8, 0.5, 0.1, 0.1]]]])
    none, region = Targets.of(samples_of(([], []))), Targets.of(samples_of(([[0, 0, 200, 96]], [0])))
    sum(set_losses(logits, boxes, none, matched_pairs(logits, boxes, none), region).values()).backward()
    assert logits.grad.flatten().bool().tolist() == [False, True]


@pytest.mark.parametrize('config', ['evrtdetr_demo', 's5_demo'])
@torch.no_grad()
def test_a_clip_equals_its_frames_one_by_one(config):
    torch.manual_seed(0)
    model, clip, state = build_model(load_config(config)).eval(), torch.rand(2, 5, 4, 96, 128) * 9, None
    for parameter in getattr(model, 'projections', torch.nn.Identity()).parameters():
        parameter.normal_()
    whole, _ = model.extract_feat(clip)
    for step in range(5):
        levels, state = model.extract_feat(clip[:, step : step + 1], state)
        torch.testing.assert_close(
            [each[:, 0] for each in levels], [each[:, step] for each in whole], rtol=1e-4, atol=1e-4
        )
    assert (model.extract_feat(clip[:, 4:])[0][0] - levels[0]).abs().max() > 0.01


def test_scores_say_that_the_frames_see_past_their_label(trained, simulated, tmp_path):
    options = {'data_root': str(simulated), 'work_dir': str(tmp_path), 'setup.layout.frames': 'grid'}
    with pytest.warns(DataWarning, match='frames=causal, not grid'):
        scores = run_test(load_config('convlstm_demo', options), trained / 'model.pth')
    assert scores['event/frames'] == 'grid, with events up to 50 ms after the label' and scores['event/mAP'] > 0
