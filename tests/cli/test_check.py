import pytest
import torch

from mmevent.config import load_config
from mmevent.models.memories.cells import RecurrentCell
from mmevent.structures import CompactClip
from mmevent.workflows.device_check import DeviceCheck


@pytest.mark.slow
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


def test_the_lstm_check_finds_one_wrong_row(mmevent, monkeypatch):
    assert '\npass  lstm' in mmevent('check', '--only', 'lstm').out
    fused = torch.lstm

    def with_wrong_last_row(pixels, *arguments, **options):
        return fused(torch.cat([pixels[:, :-1], pixels[:, :1]], 1), *arguments, **options)

    monkeypatch.setattr(torch, 'lstm', with_wrong_last_row)
    assert '\nFAIL  lstm' in mmevent('check', '--only', 'lstm', status=1).out


def test_cudnn_is_checked_at_the_size_of_1mpx(tmp_path, monkeypatch):
    cfg = load_config('rvt_base_1mpx')
    loader = cfg.train_dataloader
    rows, columns = cfg.model.backbone.partition_size
    shapes = []

    def run_out_of_memory(shape, device):
        shapes.append(shape)
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr('mmevent.workflows.lstm_check.lstm_difference', run_out_of_memory)
    monkeypatch.setattr(torch.backends.cudnn, 'is_available', lambda: True)
    check = DeviceCheck(tmp_path)
    check.on_gpu = True
    assert check.run('lstm') == ('skip', 'this GPU has too little free memory for the 368,640 rows of 1Mpx')
    channels = cfg.model.backbone.embed_dim
    assert shapes == [(loader.batch_size, loader.dataset.clip_length, channels, 16 * rows, 16 * columns)]
