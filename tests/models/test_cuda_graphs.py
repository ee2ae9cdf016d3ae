"""Models under ``mode='reduce-overhead'``, with a simulation of how CUDA graphs reuse the memory of their outputs."""

import copy

import pytest
import torch
from torch import nn

from mmevent import ClipModel
from mmevent.models.clip_frames import per_frame
from mmevent.models.compiling import uses_cuda_graphs
from tests.models.test_step import batch_of, train_on

pytestmark = pytest.mark.skipif(torch.__version__ < '2.2', reason='its compiler cannot trace these layers')


class Echo(ClipModel):
    """Two compiled parts. The state is a view of the first one's output."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(2, 3, 1)
        self.second = nn.Conv2d(3, 3, 1)

    def frame_parts(self):
        return [(self.first, 'forward'), (self.second, 'forward')]

    def extract_feat(self, clips, state=None):
        early = per_frame(self.first, clips)
        late = per_frame(self.second, early) + early
        if state is not None:
            late = late + state[:, None]
        return (late,), early[:, -1]

    def frame_outputs(self, features):
        return dict(maps=self.second(features[0]))

    def frame_losses(self, features, frames, guard):
        return dict(loss=self.frame_outputs(features)['maps'].square().mean())


class SimulatedGraphs:
    """A backend that spoils all earlier outputs and gradients when torch's own count says that a step has begun."""

    def __init__(self, manager):
        self.manager = manager
        self.generation = None
        self.outputs = []

    def __call__(self, graph, inputs, mode):
        def run(*arguments):
            if self.generation != self.manager.get_curr_generation():
                self.generation = self.manager.get_curr_generation()
                while self.outputs:
                    self.outputs.pop().data.fill_(torch.nan)
            outputs = graph(*arguments)
            self.outputs += outputs
            return outputs

        return run


@pytest.fixture
def models(monkeypatch):
    """A plain model, the same one with simulated graphs, and those graphs."""
    from torch._inductor import cudagraph_trees

    monkeypatch.setattr(cudagraph_trees.MarkStepBox, 'mark_step_counter', 0)
    torch.manual_seed(0)
    plain = Echo()
    compiled = copy.deepcopy(plain)
    graphs = SimulatedGraphs(cudagraph_trees.CUDAGraphTreeManager)
    compiled.compile_parts(backend=graphs, mode='reduce-overhead')
    yield plain, compiled, graphs
    torch._dynamo.reset()


def streamed_batch(step):
    batch = batch_of((4, 4), 1, clips=1, frames=2, channels=2)
    batch['data_samples'][0].set_metainfo(dict(streamed=True, first=step == 0, start=2 * step, stop=2 * step + 2))
    return batch


@torch.no_grad()
def test_outputs_last_through_a_step_and_states_beyond_it(models):
    results = []
    clips = torch.rand(3, 2, 1, 2, 4, 4)
    for model in models[:2]:
        kept = [model(clips[0])]
        state = None
        for step, frame in enumerate(clips):
            features, state = model.step_features(frame, state)
            kept.append((features[0].clone(), state))
            torch.manual_seed(step)
            kept.append(model.test_step(streamed_batch(step))[0].pred_frames)
        results.append(kept)
    torch.testing.assert_close(*results)


def test_gradients_accumulate_over_steps(models):
    plain, compiled, graphs = models
    for step in range(3):
        batch = streamed_batch(step)
        torch.testing.assert_close(train_on(compiled, batch), train_on(plain, batch))
        graphs.outputs += [parameter.grad for parameter in compiled.parameters()]
    torch.testing.assert_close(compiled.first.weight.grad, plain.first.weight.grad)


def test_only_cuda_graphs_have_their_steps_marked():
    for options in (dict(mode='max-autotune'), dict(backend='cudagraphs'), dict(options={'triton.cudagraphs': True})):
        assert uses_cuda_graphs(options)
    for options in ({}, dict(mode='max-autotune-no-cudagraphs'), dict(options=None)):
        assert not uses_cuda_graphs(options)
