"""RVT's step in mixed precision: the bytes that it moves, and that it loses no gradient to its layer scale."""

import copy
import importlib

import pytest
import torch

from mmevent import RVTBackbone
from mmevent.models.backbones import rvt
from tests.helpers import ROOT

needs_recent_torch = pytest.mark.skipif(torch.__version__ < '2.4', reason='its CPU and meta device lack operators')
SCALES = dict(
    starting=torch.full((16,), rvt.LAYER_SCALE),
    trained=torch.linspace(-3, 2, 16),
    uneven=torch.logspace(-7, 0, 16),
    zeros=torch.zeros(16),
)


def error_of(actual, expected):
    return ((actual.double() - expected).norm() / expected.norm().clamp(min=1e-30)).item()


@needs_recent_torch
@pytest.mark.parametrize('scale', SCALES)
@pytest.mark.parametrize(('half', 'limit'), [(torch.float16, 3e-3), (torch.bfloat16, 3e-2)])
def test_a_block_in_half_precision_has_the_values_and_gradients_of_float64(half, limit, scale):
    """The slopes are so small that fp16 holds them, but not their products with the starting scale."""
    torch.manual_seed(0)
    block = rvt._PartitionAttention(16, 4, is_normalised=False)
    for norm in (block.norm1, block.norm2):
        torch.nn.init.normal_(norm.weight)
        torch.nn.init.normal_(norm.bias)
    block.attention_scale.data.copy_(SCALES[scale])
    block.mlp_scale.data.copy_(SCALES[scale])
    exact = copy.deepcopy(block).double()
    tokens = torch.randn(6, 10, 16, requires_grad=True)
    slopes = torch.randn(6, 10, 16) / 100
    with torch.autocast('cpu', half):
        output = block(tokens, half)
    expected = exact(tokens.double())
    assert output.dtype == torch.float32
    # What the branches add is compared, since the tokens would hide it. float32 rounds that by 1% at the start.
    assert error_of(output - tokens, expected - tokens) < max(limit, 2e-2)
    gradients = torch.autograd.grad(output, [tokens, *block.parameters()], slopes)
    expected_gradients = torch.autograd.grad(expected, [tokens, *exact.parameters()], slopes.double())
    names = ['tokens', *dict(block.named_parameters())]
    for name, gradient, expected_gradient in zip(names, gradients, expected_gradients):
        assert error_of(gradient, expected_gradient) < limit, name


def gradients_in_bf16(backbone, clip):
    with torch.autocast('cpu', torch.bfloat16):
        features, _ = backbone(clip)
    gradients = torch.autograd.grad(sum(level.square().mean() for level in features), backbone.parameters())
    return torch.cat([gradient.flatten() for gradient in gradients])


def test_checkpointing_and_frozen_layers_in_mixed_precision(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(rvt, 'LAYER_SCALE', 0.5)
    backbone = RVTBackbone(3, 8, 4, (1, 2))
    clip = torch.rand(2, 3, 3, 64, 64)
    plain = gradients_in_bf16(backbone, clip)
    backbone.with_cp = True
    torch.testing.assert_close(gradients_in_bf16(backbone, clip), plain)

    backbone.requires_grad_(False)
    backbone.stages[1].grid.mlp_scale.requires_grad_()
    with torch.autocast('cpu', torch.bfloat16):
        features, _ = backbone(clip)
    features[-1].sum().backward()
    assert backbone.stages[1].grid.mlp_scale.grad.all()


@needs_recent_torch
@pytest.mark.slow
def test_a_stage_compiles_as_one_graph_in_mixed_precision(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(rvt, 'LAYER_SCALE', 0.5)
    backbone = RVTBackbone(3, 8, 4, (1, 2))
    clip = torch.rand(2, 3, 3, 64, 64)
    plain = gradients_in_bf16(backbone, clip)
    stage = backbone.stages[1]
    stage.encode = torch.compile(stage.encode, backend='aot_eager', fullgraph=True)
    try:
        assert error_of(gradients_in_bf16(backbone, clip), plain) < 1e-2
    finally:
        torch._dynamo.reset()


@pytest.fixture
def step_counts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / 'tools/benchmarks')
    return importlib.import_module('step_counts')


def test_traffic_is_what_is_read_and_written(step_counts):
    values = torch.ones(10, 100)
    with step_counts.Traffic() as traffic:
        halves = values.t().to(torch.bfloat16)
        values.copy_(halves.t())
        values + values[:1].expand(10, 100)
    assert traffic.moved == {'Casts': 6000, 'Copies': 6000, 'Pointwise work and sums': 8400}


@needs_recent_torch
@pytest.mark.parametrize('half', [torch.float16, torch.bfloat16])
def test_a_step_of_rvt_base_moves_at_most_110_gb(step_counts, half):
    assert 90e9 < sum(step_counts.step_traffic(half).values()) <= 110e9
