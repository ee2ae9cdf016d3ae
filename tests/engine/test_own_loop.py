"""Loaders and models without a Runner."""

from itertools import islice

import pytest
import torch

from mmevent import DataWarning, InputError, build_loader, build_model, open_events, show_events


def epoch_of(loader):
    return [int(clip.sum()) + 10**9 * int(clip[..., :64].sum()) for batch in loader for clip in batch['inputs']]


def test_each_pass_is_the_next_epoch_with_any_number_of_workers(simulated):
    options = {'data_root': str(simulated), 'train_dataloader.batch_size': 2}
    loader = build_loader('convlstm_demo', options=options)
    first, second = epoch_of(loader), epoch_of(loader)
    assert first != second and len(first) == 2 * len(loader)
    workers = {'train_dataloader.num_workers': 2, 'train_dataloader.persistent_workers': True}
    resumed = build_loader('convlstm_demo', options=options | workers)
    passing = iter(resumed)  # Lightning starts a pass before it says which epoch that is.
    resumed.sampler.set_epoch(1)
    assert epoch_of(passing) == second
    resumed.set_epoch(0)
    assert epoch_of(resumed) == first


def test_a_loader_goes_on_from_its_saved_position_unless_its_batch_size_has_changed(simulated):
    options = {'data_root': str(simulated), 'train_dataloader.batch_size': 2}
    loader = build_loader('convlstm_demo', options=options)
    loader.set_epoch(2)
    passing = iter(loader)
    next(passing)
    state = loader.state_dict()
    workers = {'train_dataloader.num_workers': 2, 'train_dataloader.persistent_workers': True}
    resumed = build_loader('convlstm_demo', options=options | workers)
    resumed.load_state_dict(state)
    assert epoch_of(resumed) == epoch_of(passing) and epoch_of(resumed) == epoch_of(loader)
    other = build_loader('convlstm_demo', options=options | {'train_dataloader.batch_size': 3})
    with pytest.warns(DataWarning, match='not exact'):
        other.load_state_dict(state)
    assert len(list(other)) == len(other)


def test_the_memory_is_carried_through_whole_epochs(simulated):
    options = {'data_root': str(simulated), 'train_dataloader.batch_size': 2}
    model, loader = build_model('convlstm_demo'), build_loader('convlstm_demo', options=options)
    with torch.no_grad():  # The detector refuses a clip that does not continue its lane.
        losses = [model(**model.data_preprocessor(batch, True), mode='loss') for _ in range(2) for batch in loader]
    assert len(losses) == 2 * len(loader) and all(loss['loss_obj'] > 0 for loss in losses)


def test_a_recording_in_a_notebook(simulated):
    file = open_events(simulated / 'test/simulated_000_td.dat')
    assert f'128x96, {len(file):,} events from {file.first_time:,} to {file.last_time:,} us' in repr(file)
    picture, events = show_events(file, 100_000), file.read(100_000, 150_000)
    rows, columns = (picture.rgb[::3, ::3] < 255).any(-1).nonzero()
    assert set(zip(columns, rows)) == set(zip(events.x, events.y)) != set()
    assert picture._repr_png_().startswith(b'\x89PNG')
    with pytest.raises(InputError, match='no events at start'):
        show_events(file, 10**9)


def test_an_endless_sampler_gives_epochs_that_follow_each_other(simulated):
    options = {
        'data_root': str(simulated),
        'train_dataloader': dict(batch_size=2, batch_sampler=None, sampler=dict(_delete_=True, type='InfiniteSampler')),
    }
    loader = build_loader('convlstm_demo', options=options)

    def clips_of_a_pass():
        batches = list(islice(loader, len(loader) + 1))
        assert len(batches) == len(loader)
        return [(sample.video, sample.start) for batch in batches for sample in batch['data_samples']]

    first, second = clips_of_a_pass(), clips_of_a_pass()
    assert first != second
    loader.set_epoch(1)
    assert clips_of_a_pass() == second
