import pytest
import torch

from mmevent.models.memories.cells import RecurrentCell
from mmevent.structures import CompactClip


def test_a_sound_machine_passes_and_a_faulty_one_fails(mmevent, monkeypatch):
    monkeypatch.setattr('mmevent.workflows.device_check.STEPS', 12)
    printed = mmevent('check', '--only', 'loss', 'gradients', 'rendering', 'speed').out
    assert printed.count('\npass ') == 4 and f'torch {torch.__version__}' in printed and 'steps a second' in printed

    fused, render = RecurrentCell._fused, CompactClip.render
    monkeypatch.setattr(RecurrentCell, '_fused', lambda self, clip, state: fused(self, clip.flip(1), state))
    monkeypatch.setattr(CompactClip, 'render', lambda self: render(self).flip(-1))
    printed = mmevent('check', '--only', 'gradients', 'detections', 'rendering', status=1)
    assert printed.out.count('\nFAIL ') == 3 and 'gradients, detections, rendering' in printed.err
    assert 'is not there' in mmevent('check', '--device', 'cuda:99', status=1).err


@pytest.mark.slow
def test_the_long_checks(mmevent):
    ranks = [] if torch.cuda.is_available() else ['ranks', '--ranks', 2]
    printed = mmevent('check', '--only', 'detections', 'bf16', 'compile', 'resume', *ranks).out
    assert printed.count('\npass ') == 4 + bool(ranks)
