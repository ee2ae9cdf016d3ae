"""Holds the count of memory traffic, which imitates CUDA's autocast, to torch's own autocast on the stand-in."""

import importlib

import pytest
import torch

from tests.helpers import ROOT


@pytest.mark.parametrize('half', [torch.float16, torch.bfloat16])
def test_the_meta_device_moves_what_cudas_autocast_does(monkeypatch, half):
    monkeypatch.syspath_prepend(ROOT / 'tools/benchmarks')
    counts = importlib.import_module('step_counts')
    # The stand-in cannot move weights to the meta device in place, and has no flash kernel.
    monkeypatch.setattr(torch.__future__, '_overwrite_module_params_on_conversion', True)
    monkeypatch.setattr(torch.ops.aten, '_scaled_dot_product_flash_attention', lambda q, k, v: [q + k + v])
    monkeypatch.setattr(torch, 'lstm', torch._VF.lstm)  # The stand-in's own would copy to the host.
    options = {'model.backbone.partition_size': (2, 2), 'setup.clip_length': 3}
    moved = []
    for device, autocast in (('meta', 'cpu'), ('cuda', 'cuda')):
        model, batch = counts.model_and_batch('rvt_tiny_gen1', options, device, 2, (128, 128), 2, 3)
        with counts.Traffic() as traffic:
            with counts.CudaKernels(traffic), torch.autocast(autocast, half):
                loss = counts.loss_of(model, batch)
            loss.backward()
        moved.append(dict(traffic.moved))
    # The host keeps a norm's statistics in half precision, and CUDA in float32.
    assert moved[0].pop('Norms') == pytest.approx(moved[1].pop('Norms'), rel=1e-2)
    assert moved[0] == pytest.approx(moved[1], rel=1e-3)
