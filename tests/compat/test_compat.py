import sys

import mmcv.ops
import mmdet.registry
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss
from mmdet.structures.bbox import bbox_overlaps
from mmengine.logging import HistoryBuffer
from mmengine.registry import Registry

import mmevent
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.compat import mmcv_ops
from tests.helpers import run

IS_COMPILED = hasattr(sys.modules['mmcv._ext'], '__file__')
DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'


def greedy_nms(boxes, scores, iou_threshold, offset):
    grown = boxes + torch.tensor([0, 0, offset, offset])
    overlaps, kept = bbox_overlaps(grown, grown), []
    for index in scores.argsort(descending=True).tolist():
        if not (overlaps[index, kept] > iou_threshold).any():
            kept.append(index)
    return torch.tensor(kept, dtype=torch.int64)


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 300]), st.sampled_from([0.0, 0.25, 0.5]), st.integers(0, 1))
def test_nms_equals_the_compiled_operator_or_else_its_definition(seed, count, threshold, offset):
    generator = torch.Generator().manual_seed(seed)
    corners, sizes = torch.randint(0, 24, (2, count, 2), generator=generator).float()  # With exact ties and flat boxes.
    boxes, scores = torch.cat([corners, corners + sizes], 1), torch.randperm(count, generator=generator).float()
    oracle = sys.modules['mmcv._ext'].nms if IS_COMPILED else greedy_nms
    expected = oracle(boxes, scores, iou_threshold=threshold, offset=offset)
    assert torch.equal(mmcv_ops.nms(boxes.to(DEVICE), scores.to(DEVICE), threshold, offset).cpu(), expected)


def test_focal_loss_equals_mmdetections():
    """The compiled one exists for CUDA only."""
    logits, target = (5 * torch.randn(50, 3, device=DEVICE)).requires_grad_(), torch.arange(50, device=DEVICE) % 4
    expected = py_sigmoid_focal_loss(logits, torch.nn.functional.one_hot(target)[:, :3], reduction='none')
    loss, gradient = torch.zeros(2, 50, 3, device=DEVICE)
    with torch.no_grad():
        mmcv_ops.sigmoid_focal_loss_forward(logits, target, logits.new_empty(0), loss, gamma=2.0, alpha=0.25)
        mmcv_ops.sigmoid_focal_loss_backward(logits, target, logits.new_empty(0), gradient, gamma=2.0, alpha=0.25)
    torch.testing.assert_close([loss, gradient], [expected, *torch.autograd.grad(expected.sum(), logits)])


def test_another_operator_works_or_says_what_to_install():
    arguments = torch.ones(1, 1, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2
    if IS_COMPILED:
        assert mmcv.ops.roi_align(*arguments).tolist() == [[[[1, 1], [1, 1]]]]
    else:
        with pytest.raises(mmevent.InputError, match=r'roi_align_forward.*full mmcv'):
            mmcv.ops.roi_align(*arguments)


def test_without_any_mmcv_the_error_gives_the_command():
    output = run(
        [sys.executable, '-c', 'import sys; sys.modules["mmcv"] = None; from mmevent import RVTHead'], succeeds=False
    )
    assert 'pip install "mmcv-lite' in output.splitlines()[-1]


def test_the_allowed_getattr_reaches_only_known_methods(tmp_path):
    class Reach:
        def __reduce__(self):
            return getattr, (HistoryBuffer, '__init__')

    torch.save(dict(history=HistoryBuffer([1.5], [1]), meta=dict(config='code')), tmp_path / 'good.pth')
    checkpoint = read_checkpoint(tmp_path / 'good.pth')
    assert (checkpoint['history'].mean(), checkpoint['meta']) == (1.5, {})
    torch.save(dict(history=Reach()), tmp_path / 'bad.pth')
    with pytest.raises(mmevent.InputError, match=r'bad\.pth'):
        read_checkpoint(tmp_path / 'bad.pth')


def test_registered_names_resolve_bare_and_prefixed():
    registries = [value for value in vars(mmdet.registry).values() if isinstance(value, Registry)]
    registries += [registry.parent for registry in registries if registry.parent]
    ours = [
        (r, name, kind)
        for r in registries
        for name, kind in r.module_dict.items()
        if kind.__module__.startswith('mmevent')
    ]
    assert len(ours) > 30
    for registry, name, kind in ours:
        assert registry.get(name) is registry.get(f'mmevent.{name}') is kind
