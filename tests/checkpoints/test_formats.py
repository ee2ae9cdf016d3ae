"""What a checkpoint holds beside its weights. The keys are spelled out, because stored files have them."""

import pytest
import torch

from mmevent import InputError, load_config
from mmevent.checkpoints.meta import checkpoint_meta
from mmevent.checkpoints.resume_state import ResumeState


def test_the_meta_of_a_trained_and_of_a_converted_model():
    cfg = load_config('convlstm_demo')
    trained = checkpoint_meta(cfg, dict(version=1), dataset_meta=dict(classes=('a',)))
    description = trained.pop('mmevent_model')
    assert description['version'] == 1 and 'RecurrentDetector' in description['config']
    assert trained == dict(mmevent_frames=dict(version=1), dataset_meta=dict(classes=('a',)))
    bare = dict(converted_from='rvt', format_version=1)
    assert checkpoint_meta(None, converted_from='rvt') == bare
    described = dict(bare, mmevent_model=description, settings_from='convlstm_demo')
    assert checkpoint_meta(cfg, converted_from='rvt') == described


def test_the_batch_size_is_optional_in_version_1_of_the_resume_state():
    checkpoint = {}
    ResumeState(7, {}, [{}], batch_size=8).add_to(checkpoint)
    assert checkpoint['mmevent_resume']['version'] == 1 and ResumeState.of_checkpoint(checkpoint).batch_size == 8
    del checkpoint['mmevent_resume']['batch_size']
    assert ResumeState.of_checkpoint(checkpoint) == ResumeState(7, {}, [{}], batch_size=None)


def test_a_resume_state_is_plain_data_and_fits_any_number_of_ranks():
    ranks = [({0: (3, 5, None)}, dict(w=torch.tensor(1.0))), ({1: (4, 0, None)}, dict(w=torch.tensor(3.0)))]
    checkpoint = {}
    ResumeState.of_ranks(7, ranks).add_to(checkpoint)
    lanes = {0: (3, 5, None), 1: (4, 0, None)}
    stored = dict(version=1, steps_per_epoch=7, lanes=lanes, gradients=[dict(w=1), dict(w=3)])
    assert checkpoint == dict(mmevent_resume=stored)
    state = ResumeState.of_checkpoint(checkpoint)
    assert state.gradients_for(rank=1, num_ranks=2) == dict(w=3)
    assert state.gradients_for(rank=2, num_ranks=3) == dict(w=2)
    with pytest.raises(InputError, match='format version 2'):
        ResumeState.of_checkpoint(dict(mmevent_resume=dict(stored, version=2)))
