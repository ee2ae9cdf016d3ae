"""A model that is no detector, taken from the manual's page alone: it trains, resumes, is tested, and streams."""

import importlib
import runpy
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.registry import METRICS, MODELS, TRANSFORMS

from mmevent import (
    ClipMetric,
    ClipTransform,
    DataWarning,
    InputError,
    Layer,
    OnnxDetector,
    OnnxStreamingModel,
    StreamingDetector,
    StreamingModel,
    build_loader,
    declare_empty_frames,
    load_config,
    open_events,
)
from mmevent.apis import export_onnx, load_streaming
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config.source_text import config_text
from mmevent.engine import run_test, run_training
from mmevent.models.lane_states import LaneStates
from tests.helpers import ROOT, as_rows, finish, named_examples, pipeline, start, untrained_checkpoint
from tests.own_modules import forgetting_imports_from

PAGE = 'docs/recipes/second_task.md'
CHECKPOINT = 'work_dirs/counting/iter_200.pth'
RECORDING = 'work_dirs/demo/data/test/simulated_000_td.dat'
SHORT_RUN = {
    'setup.max_iters': 6,
    'train_dataloader.batch_size': 2,
    'train_dataloader.sampler.mode': 'stream',
    'default_hooks.checkpoint.interval': 2,
}
KILLED_RUN = f"""
import os, signal
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmevent import load_config
from mmevent.engine import run_training

@HOOKS.register_module()
class Kill(Hook):
    def before_train_iter(self, runner, **_):
        if runner.iter == 3:
            os.kill(os.getpid(), signal.SIGKILL)

run_training(load_config('counting.py', dict({SHORT_RUN}, work_dir='killed', custom_hooks=[dict(type='Kill')])))
"""


class KeepOutputs(ClipMetric):
    def clip_result(self, sample):
        return sample['frame_times'], sample['pred_frames']

    def score_recordings(self, results):
        KeepOutputs.results = results
        return dict(recordings=len(results))


@pytest.fixture(scope='module')
def folder(simulated, tmp_path_factory):
    """The page's files beside the demo's config, with a short training's result where the page has its own."""
    folder = tmp_path_factory.mktemp('second_task')
    data = shutil.copytree(simulated, folder / 'work_dirs/demo/data')
    demo = load_config('convlstm_demo', dict(data_root=str(data), log_level='WARNING'))
    (folder / 'work_dirs/demo/config.py').write_text(config_text(demo))
    for name, source in named_examples(PAGE).items():
        (folder / name).write_text(source)
    with forgetting_imports_from(folder), pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        patch.setitem(METRICS.module_dict, 'KeepOutputs', KeepOutputs)
        run_training(load_config('counting.py', SHORT_RUN))
        shutil.copy('work_dirs/counting/iter_6.pth', CHECKPOINT)
        yield folder


def resumed_weights(name):
    shutil.copytree('killed', name)
    return run_training(load_config('counting.py', dict(SHORT_RUN, work_dir=name, resume=True))).model.state_dict()


def test_a_killed_training_resumes_bit_for_bit_with_its_state(folder, monkeypatch):
    process = start([sys.executable, '-c', KILLED_RUN], PYTHONPATH=ROOT)
    output = finish(process, succeeds=False)
    assert process.returncode == -signal.SIGKILL, output
    assert [path.name for path in Path('killed').glob('*.pth')] == ['iter_2.pth']
    whole = read_checkpoint(CHECKPOINT)['state_dict']
    torch.testing.assert_close(resumed_weights('resumed'), whole, rtol=0, atol=0, check_device=False)

    # The comparison can tell: with nothing but the first step's state lost, the weights come out differently.
    take = LaneStates.take

    def lose_first_state(states, samples, may_restart):
        state = take(states, samples, may_restart)
        if samples[0].start and not lost:
            lost.append(state)
            return None
        return state

    lost = []
    monkeypatch.setattr(LaneStates, 'take', lose_first_state)
    forgetful = resumed_weights('forgetful')
    assert lost[0] is not None and not torch.equal(forgetful['head.weight'].cpu(), whole['head.weight'])


def streamed(model):
    stream = model.stream()
    events = open_events(RECORDING).read()
    frames = []
    for first in range(0, len(events), 777):
        frames += stream.feed(events[first : first + 777])
    return frames + stream.flush()


def assert_same_outputs(frames, times, outputs):
    assert [frame.time for frame in frames] == list(times)
    for frame in frames:
        assert list(frame.outputs) == list(outputs)
        assert all(type(values) is np.ndarray for values in frame.outputs.values())
    for name, expected in outputs.items():
        np.testing.assert_allclose(np.stack([frame.outputs[name] for frame in frames]), expected, rtol=1e-4, atol=1e-7)


def outputs_of_test(**options):
    run_test(load_config('counting.py', dict(options, test_evaluator=dict(type='KeepOutputs'))), CHECKPOINT)
    times, clips = zip(*KeepOutputs.results['simulated_000'])
    return np.concatenate(times), {name: torch.cat([clip[name] for clip in clips]).numpy() for name in clips[0]}


def test_a_stream_gives_the_outputs_of_the_test(folder):
    counts = []
    for reset in ('video', 'clip', 'frame'):
        options = {'model.reset_memory': reset}
        times, outputs = outputs_of_test(**options)
        assert outputs['density'].shape == (12, 12, 16)
        assert_same_outputs(streamed(StreamingModel('counting.py', CHECKPOINT, options=options)), times, outputs)
        counts.append(outputs['count'][4:6])
    assert len(np.unique(np.round(counts, 3), axis=0)) == 3


def test_the_metric_gives_the_error_of_the_streams(folder):
    boxes = np.load(RECORDING.replace('td.dat', 'bbox.npy'))
    errors = []
    for time, outputs in streamed(StreamingModel(CHECKPOINT)):
        errors.append(abs(outputs['count'] - np.count_nonzero(boxes['t'] == time)))
    scores = run_test(load_config('counting.py', {'test_dataloader.dataset.only': ['simulated_000']}), CHECKPOINT)
    assert scores['event/count_error'] == pytest.approx(np.mean(errors), rel=1e-4)


def test_a_stream_follows_a_camera_that_restarts(folder):
    model = StreamingModel(CHECKPOINT)
    rows = as_rows(open_events(RECORDING).read())
    stream = model.stream()
    with pytest.warns(DataWarning, match='clock'):
        frames = stream.feed(rows + np.array([10**9, 0, 0, 0])) + stream.feed(rows) + stream.flush()
    fresh = streamed(model)
    assert stream.restarts == 1 and len(frames) == 2 * len(fresh)
    counts = [frame.outputs['count'] for frame in frames]
    assert counts[len(fresh) :] == [frame.outputs['count'] for frame in fresh]


def test_the_exported_file_streams_the_same_without_torch(folder, mmevent):
    pytest.importorskip('onnxscript')
    runpy.run_path('count_live.py')
    assert_same_outputs(streamed(OnnxStreamingModel('counter.onnx')), *outputs_of_test())
    program = f"""
import sys
sys.modules.update(torch=None)
from mmevent import OnnxStreamingModel, open_events
print(OnnxStreamingModel('counter.onnx').stream().feed(open_events({RECORDING!r}).read())[5].outputs['count'])
"""
    printed = finish(start([sys.executable, '-c', program], PYTHONPATH=ROOT))
    assert float(printed) == pytest.approx(streamed(StreamingModel(CHECKPOINT))[5].outputs['count'], rel=1e-4)
    with pytest.raises(InputError, match=r'holds no detector.*OnnxStreamingModel'):
        OnnxDetector('counter.onnx')
    assert 'holds no detector' in mmevent('test', 'counting.py', 'counter.onnx', status=1).err


def test_an_export_keeps_a_state_of_whole_numbers_and_an_output_that_is_the_state(folder, monkeypatch):
    pytest.importorskip('onnxscript')

    def extract_feat(self, clips, state=None):
        age, total = state or (torch.zeros(len(clips), dtype=torch.int64), torch.zeros_like(clips[:, 0]))
        total = total + clips[:, 0] / (age + 1).view(-1, 1, 1, 1)
        return (total[:, None],), (age + 1, total)

    counter = importlib.import_module('counter').ObjectCounter
    monkeypatch.setattr(counter, 'extract_feat', extract_feat)
    monkeypatch.setattr(counter, 'frame_outputs', lambda _, features: dict(add=features[0], div=features[0] + 1))
    model = StreamingModel(CHECKPOINT, device='cpu')
    export_onnx(model, 'sum.onnx')
    times, outputs = zip(*streamed(model))
    expected = {name: np.stack([each[name] for each in outputs]) for name in ('add', 'div')}
    assert_same_outputs(streamed(OnnxStreamingModel('sum.onnx')), times, expected)

    monkeypatch.setattr(counter, 'frame_outputs', lambda _, features: dict(frame=features[0]))
    with pytest.raises(InputError, match="name 'frame'"):
        export_onnx(model, 'sum.onnx')


def test_each_class_names_the_one_for_the_other_kind_of_model(folder, mmevent):
    detector = untrained_checkpoint('convlstm_demo', 'detector.pth')
    with pytest.raises(InputError, match=r'^RecurrentDetector is a detector. Run it with StreamingDetector.$'):
        StreamingModel('convlstm_demo', detector)
    with pytest.raises(InputError, match=r'^ObjectCounter is no detector.*StreamingModel.$'):
        StreamingDetector(CHECKPOINT)
    assert 'is no detector' in mmevent('infer', 'counting.py', CHECKPOINT, RECORDING, '--out', 'found', status=1).err
    assert type(load_streaming(CHECKPOINT)) is StreamingModel
    assert type(load_streaming('convlstm_demo', detector)) is StreamingDetector
    with pytest.raises(InputError, match='threshold'):
        load_streaming(CHECKPOINT, score_threshold=0.5)


@pytest.mark.parametrize(
    ('method', 'mistake', 'message'),
    [
        ('extract_feat', lambda _, clips, state: (clips, ()), 'even if there is only one'),
        ('extract_feat', lambda _, clips, state: (clips,), r'must return \(features, state\)'),
        ('frame_outputs', lambda _, features: features[0], 'a dict of tensors'),
        ('frame_outputs', lambda _, features: dict(count=features[0].sum()), "'count' as a tensor whose first axis"),
    ],
)
def test_a_method_that_breaks_its_contract_is_told_so(folder, monkeypatch, method, mistake, message):
    monkeypatch.setattr(importlib.import_module('counter').ObjectCounter, method, mistake)
    with pytest.raises(InputError, match=message):
        streamed(StreamingModel(CHECKPOINT))


@TRANSFORMS.register_module()
class AddFrameLayer(ClipTransform):
    """Fills a layer with each frame's time or number."""

    def __init__(self, by='time', as_input=False):
        self.by, self.as_input = by, as_input

    def transform(self, clip):
        frames = slice(clip['index'].start, clip['index'].stop)
        values = clip['recording'].frame_times[frames] if self.by == 'time' else np.arange(frames.start, frames.stop)
        values = np.broadcast_to(values[:, None, None], (len(values), 96, 128)).astype(np.float32)
        clip['layers'] = {**clip['layers'], 'own': Layer(values, as_input=self.as_input)}
        return clip


class CountLayerFrames(ClipMetric):
    def clip_result(self, sample):
        return len(sample['layers']['own'])

    def score_recordings(self, results):
        return dict(frames=sum(map(sum, results.values())))


def test_a_metric_gets_a_layer_without_padding_and_needs_no_boxes(folder, tmp_path):
    for split in ('train', 'test'):
        (tmp_path / split).mkdir()
        shutil.copy(RECORDING, tmp_path / split / 'a_td.dat')
        declare_empty_frames(tmp_path / split / 'a_bbox.npy')
    steps = {'test_dataloader.dataset.pipeline': pipeline(dict(type='AddFrameLayer'))}
    cfg = load_config('counting.py', {'data_root': str(tmp_path), 'setup.clip_length': 5, **steps})
    assert len(build_loader(cfg).dataset.recordings[0]) == 12
    cfg.test_evaluator = dict(type=CountLayerFrames, prefix='own')
    assert run_test(cfg, CHECKPOINT)['own/frames'] == 12


@pytest.mark.parametrize('by', ['time', 'number'])
def test_a_stream_questions_an_input_layer_that_it_cannot_make(tmp_path, recwarn, by):
    steps = pipeline(dict(type='AddFrameLayer', by=by, as_input=True))
    options = {'test_dataloader.dataset.pipeline': steps, 'model.backbone.in_channels': 5}
    weights = untrained_checkpoint('convlstm_demo', tmp_path / 'a.pth', options)
    StreamingDetector('convlstm_demo', weights, 'cpu', options=options).stream()
    assert any("frame's number" in str(each.message) for each in recwarn) == (by == 'number')


def test_what_needs_boxes_or_a_loss_is_refused_in_one_line(folder, mmevent, monkeypatch):
    assert (
        'only for detectors'
        in mmevent('export', 'counting.py', CHECKPOINT, 'a.onnx', '--int8', RECORDING, status=1).err
    )
    train = ['train', 'counting.py', '--work-dir', 'refused', '--cfg-options']
    assert 'scores boxes' in mmevent(*train, 'val_evaluator.type=EventDetMetric', status=1).err
    test = ['test', 'counting.py', CHECKPOINT, '--cfg-options', 'test_evaluator.type=EventDetMetric']
    assert 'scores boxes' in mmevent(*test, status=1).err
    monkeypatch.setattr(MODELS.get('ObjectCounter'), 'frame_losses', lambda self, features, *_: features[0].mean())
    assert "'loss' in at least one name" in mmevent(*train, 'setup.max_iters=1', status=1).err
