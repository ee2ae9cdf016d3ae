"""What decides a step's speed on a GPU, and that the fast step computes what the plain one does."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from mmdet.models.dense_heads import YOLOXHead
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch.utils._python_dispatch import TorchDispatchMode

from mmevent import ClipDataSample, ConvGRU, ConvLSTM, RVTBackbone
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.converters.rvt import convert_rvt_weights
from mmevent.engine import run_test, run_training
from mmevent.models.backbones import rvt
from mmevent.models.heads import simota
from mmevent.models.heads.ignoring import without_ignored
from mmevent.models.heads.simota import BatchBoxes
from mmevent.models.heads.yolox import assign_cells, has_plain_loss, yolox_detections, yolox_losses
from tests.models.test_rvt import MINI, build


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not operation.is_view and operation.__name__ != '_unsafe_view.default':
            self.names.append(operation.__name__)
        return operation(*args, **(kwargs or {}))


def sample_of(frames, size, corners, labels, box_frames):
    meta = dict(video=0, start=0, stop=frames, first=True, lane=0, streamed=False, dataset=None, to_sensor=np.eye(3))
    labelled = np.isin(np.arange(frames), box_frames)
    sample = ClipDataSample(metainfo=dict(meta, num_frames=frames, labelled=labelled, img_shape=size))
    sample.gt_instances = InstanceData(
        bboxes=torch.as_tensor(corners).float(), labels=torch.as_tensor(labels), frame_inds=torch.as_tensor(box_frames)
    )
    return sample


def batch_of(size, labelled, clips=8, frames=21, channels=20, boxes=3):
    box_frames = np.arange(labelled).repeat(boxes)
    corners = np.tile([4.0, 4, 24, 28], (len(box_frames), 1)) + np.arange(len(box_frames))[:, None] % 5
    return dict(
        inputs=[torch.randint(3, (frames, channels, *size), dtype=torch.uint8) for _ in range(clips)],
        data_samples=[sample_of(frames, size, corners, box_frames % 2, box_frames) for _ in range(clips)],
    )


def train_on(model, batch):
    losses = model(**model.data_preprocessor(batch, True), mode='loss')
    model.parse_losses(losses)[0].backward()
    return losses


@pytest.mark.skipif(torch.__version__ < '2.2', reason='its meta device lacks operators')
def test_a_step_reads_nothing_back():
    """Tensors on the meta device have no values, so any read, or any shape that depends on one, raises."""
    model = build('rvt_tiny_gen1').train().to('meta')
    batch = batch_of((240, 304), 5)
    batch['data_samples'][0].ignored_instances = batch['data_samples'][0].gt_instances[:2]
    assert all(loss.is_meta for loss in train_on(model, batch).values())
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_a_step_is_at_most_2000_operations_however_many_frames_are_labelled():
    model, counts = build('rvt_tiny_gen1', {'model.backbone.partition_size': (1, 1)}).train(), []
    for labelled in (1, 20, 21):
        model.zero_grad()
        batch = batch_of((32, 32), labelled)
        with Operations() as operations:
            train_on(model, batch)
        counts.append(len(operations.names))
        assert '_local_scalar_dense.default' not in operations.names
    assert counts[0] == counts[1] and max(counts) <= 2000, counts


def test_rvts_own_loss_is_reproduced(shared):
    expected = np.load(shared / 'reference/rvt_loss/expected.npz')
    model = build('rvt_tiny_gen1', {**MINI, 'model.backbone.out_indices': (1, 2, 3)}).train()
    original = read_checkpoint(shared / 'reference/rvt_model/mini.ckpt', skip_objects=True)['state_dict']
    model.load_state_dict(convert_rvt_weights(original, ''))
    clips = torch.from_numpy(expected['frames']).transpose(0, 1).float()
    times, rows = expected['places'].T
    frames = [expected['places'].tolist().index([*place]) for place in zip(expected['box_time'], expected['box_batch'])]
    boxes = BatchBoxes(*map(torch.as_tensor, (expected['boxes'], expected['labels'].astype(np.int64), frames)))
    outputs = model.head_outputs(tuple(level[rows, times] for level in model.extract_feat(clips)[0]))
    np.testing.assert_array_equal(assign_cells(model.bbox_head, outputs, boxes), expected['assigned'])

    columns = expected['boxes'], expected['labels'], expected['box_time'].astype(np.int64)
    samples = [sample_of(3, (128, 192), *(c[expected['box_batch'] == row] for c in columns)) for row in range(2)]
    losses = train_on(model, dict(inputs=list(clips), data_samples=samples))
    for ours, theirs in dict(loss_bbox='iou_loss', loss_obj='conf_loss', loss_cls='cls_loss').items():
        assert losses[ours].item() == pytest.approx(float(expected[theirs]), rel=1e-4)
    gradients = {key: torch.zeros_like(value) for key, value in original.items()}
    gradients |= {key[5:]: torch.from_numpy(expected[key]) for key in expected if key.startswith('grad/')}
    wanted = {key: value for key, value in convert_rvt_weights(gradients, '').items() if value.any()}
    assert len(wanted) >= 8
    for name, value in wanted.items():
        torch.testing.assert_close(model.get_parameter(name).grad, value, rtol=0, atol=1e-3 * value.abs().max())


def head_with(assigner, **options):
    train_cfg = ConfigDict(assigner=assigner)
    test_cfg = ConfigDict(score_thr=0.2, nms=dict(type='nms', iou_threshold=0.45))
    return YOLOXHead(3, 4, 4, stacked_convs=1, train_cfg=train_cfg, test_cfg=test_cfg, **options)


def scene(seed, counts, sides, is_accurate):
    """Outputs for frames of 64x96, and their boxes. Accurate outputs overlap much, which makes the dynamic k large."""
    torch.manual_seed(seed)
    targets = []
    for count in counts:
        centres, sizes = torch.rand(count, 2) * torch.tensor([96, 64]), torch.empty(count, 2).uniform_(*sides)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        targets.append(InstanceData(bboxes=corners, labels=torch.randint(3, (count,))))
    outputs = [[torch.randn(len(counts), c, 64 // s, 96 // s) for s in (8, 16, 32)] for c in (3, 4, 1)]
    for level, stride in zip(outputs[1], (8, 16, 32)) if is_accurate else ():
        level[:, 2:] = np.log(sum(sides) / 2 / stride) + level[:, 2:] / 20
    return [[level.requires_grad_() for level in levels] for levels in outputs], targets


def as_batch(targets):
    frames = torch.arange(len(targets)).repeat_interleave(torch.tensor([len(target) for target in targets]))
    return BatchBoxes(torch.cat([t.bboxes for t in targets]), torch.cat([t.labels for t in targets]), frames)


def skip_ties(assigner):
    """MMDetection adds 1e5 to some costs in float32, which makes ties that either side may break in its own way."""
    match = assigner.dynamic_k_matching

    def checked(costs, overlaps, *args):
        wanted = overlaps.topk(min(assigner.candidate_topk, len(costs)), 0).values.sum(0).int().clamp(min=1)
        ranked = torch.cat([costs.sort(0).values, costs[:1] + torch.inf])
        last, following = (ranked.gather(0, wanted[None].long() + offset)[0] for offset in (-1, 0))
        assume((following - last > 2e-7 * last).all())
        is_contested = (costs <= last).sum(1) > 1
        if is_contested.any():
            best = costs[is_contested].sort(1).values
            assume((best[:, 1] - best[:, 0] > 2e-7 * best[:, 0]).all())
        return match(costs, overlaps, *args)

    assigner.dynamic_k_matching = checked


@given(
    seed=st.integers(0, 10**6),
    counts=st.lists(st.sampled_from([0, 1, 3, 25]), min_size=1, max_size=4),
    sides=st.sampled_from([(0.5, 3), (4, 40), (70, 80)]),
    is_accurate=st.booleans(),
    kind=st.sampled_from(['SimOTAAssigner', 'CenterSimOTAAssigner']),
    topk=st.sampled_from([10, 40, 500]),
    max_pairs=st.sampled_from([300, 2**23]),
    use_l1=st.booleans(),
)
def test_the_batched_loss_equals_mmdetections(seed, counts, sides, is_accurate, kind, topk, max_pairs, use_l1):
    head = head_with(dict(type=kind, candidate_topk=topk))
    head.use_l1 = use_l1
    assert has_plain_loss(head)
    skip_ties(head.assigner)
    outputs, targets = scene(seed, counts, sides, is_accurate)
    assigned, assign = [], head.assigner.assign
    head.assigner.assign = lambda **kwargs: assigned.append(assign(**kwargs)) or assigned[-1]
    stock = head.loss_by_feat(*outputs, targets, [{}] * len(counts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simota, 'MAX_PAIRS', max_pairs)
        rows = assign_cells(head, outputs, as_batch(targets))
        ours = yolox_losses(head, outputs, as_batch(targets), None)
    for found, first, count in zip(rows, np.cumsum([0, *counts]), counts):
        expected = assigned.pop(0).gt_inds if count else torch.zeros_like(found)
        assert torch.equal(found, torch.where(expected > 0, expected - 1 + first, -1))
    torch.testing.assert_close(ours, stock, rtol=1e-4, atol=1e-5)
    leaves = [level for levels in outputs for level in levels]
    torch.testing.assert_close(*(torch.autograd.grad(sum(losses.values()), leaves) for losses in (ours, stock)))


def test_ignored_boxes_boxes_without_a_frame_and_overflowing_background():
    head = head_with(dict(type='SimOTAAssigner'))
    outputs, targets = scene(0, [2, 0, 1], (10, 30), True)
    regions = scene(1, [1, 2, 0], (20, 50), False)[1]
    stock = head.loss_by_feat(*without_ignored(head, outputs, targets, regions), targets, [{}] * 3)
    boxes = as_batch([*targets, regions[1]])
    boxes.frames[-2:] = -1
    outputs[1][0].data[1] = 1e3
    torch.testing.assert_close(yolox_losses(head, outputs, boxes, as_batch(regions)), stock)
    assert yolox_losses(head, outputs, boxes, None)['loss_obj'] > stock['loss_obj']


def test_a_head_with_other_parts_keeps_its_own_loss():
    assert not has_plain_loss(head_with(dict(type='DynamicSoftLabelAssigner')))
    assert not has_plain_loss(head_with(dict(type='SimOTAAssigner'), loss_bbox=dict(type='GIoULoss')))


def test_detections_equal_mmdetections():
    head, outputs = head_with(dict(type='SimOTAAssigner')), scene(0, [0, 0], (20, 30), True)[0]
    with torch.no_grad():
        stock, ours = head.predict_by_feat(*outputs, [{}, {}]), yolox_detections(head, outputs, head.test_cfg)
    for expected, found in zip(stock, ours, strict=True):
        assert len(expected) > 10
        torch.testing.assert_close({name: found[name] for name in expected.keys()}, expected.to_dict())  # noqa: SIM118


@pytest.mark.parametrize('cell', [ConvLSTM, ConvGRU])
def test_the_fused_cell_equals_its_steps_and_gradients(cell):
    torch.manual_seed(0)
    memory, clip, results = cell(6), torch.randn(2, 5, 6, 3, 4, requires_grad=True), []
    for steps in (3, 1):
        state, outputs = None, []
        for part in clip.split(steps, 1):
            output, state = memory(part, state)
            outputs.append(output)
        whole = torch.cat(outputs, 1)
        results.append((whole, state, torch.autograd.grad(whole.sin().sum(), [clip, *memory.parameters()])))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_working_in_parts_changes_nothing(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(rvt, 'LAYER_SCALE', 0.5)
    backbone, clip, results = RVTBackbone(3, 8, 4, (1, 2)), torch.rand(2, 5, 3, 64, 64), []
    for backbone.with_cp, large in ((False, 2**16), (False, 1), (True, 1)):
        for name, value in dict(LARGE_FRAME=large, CPU_VALUES=2**12, CHECKPOINT_VALUES=2**13).items():
            monkeypatch.setattr(rvt, name, value)
        features, state = backbone(clip)
        loss = sum(level.square().mean() for level in features)
        results.append((features, state, torch.autograd.grad(loss, backbone.parameters())))
    for other in results[1:]:
        torch.testing.assert_close(other, results[0], rtol=1e-3, atol=1e-5)


@pytest.fixture
def graphs():
    """A backend for ``torch.compile`` that counts. Inductor itself is run by ``mmevent check``."""
    torch._dynamo.reset()
    seen = []
    yield seen, lambda graph, inputs: seen.append(graph) or torch._dynamo.lookup_backend('aot_eager')(graph, inputs)
    torch._dynamo.reset()


@pytest.mark.skipif(torch.__version__ < '2.2', reason='its compiler cannot trace these layers')
@pytest.mark.slow
def test_compiling_happens_once_whatever_the_labels(graphs):
    seen, backend = graphs
    plain, compiled = (MODELS.build(load_config('convlstm_demo').model) for _ in range(2))
    compiled.load_state_dict(plain.state_dict())
    compiled.compile_parts(backend=backend)
    counts = []
    for labelled, boxes, keeps in ((2, 1, 3), (1, 7, 3), (4, 2, 3), (1, 1, 1), (3, 0, 3)):
        batch = batch_of((96, 128), labelled, 3, 4, 4, boxes)
        for sample in batch['data_samples'][keeps:]:
            sample.labelled[:] = False
        torch.testing.assert_close(train_on(compiled, batch), train_on(plain, batch), rtol=1e-3, atol=1e-4)
        counts.append(len(seen))
    assert counts == [5] * 5


@pytest.mark.skipif(torch.__version__ < '2.2', reason='its compiler cannot trace these layers')
@pytest.mark.slow
def test_compile_in_a_config_trains_and_tests(simulated, trained, tmp_path, graphs):
    options = {'data_root': str(simulated), 'work_dir': str(tmp_path), 'setup.max_iters': 2}
    compiling = dict(options, compile=dict(backend='eager'))
    torch._dynamo.utils.counters.clear()
    run_training(load_config('convlstm_demo', dict(compiling, val_dataloader=None)))
    assert torch._dynamo.utils.counters['stats']['unique_graphs'] == 5
    plain, fast = (run_test(load_config('convlstm_demo', o), trained / 'model.pth') for o in (options, compiling))
    assert torch._dynamo.utils.counters['stats']['unique_graphs'] > 5
    assert fast['event/mAP'] == pytest.approx(plain['event/mAP'], abs=1e-4) and plain['event/mAP'] > 0.05
