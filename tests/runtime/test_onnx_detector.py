"""Exported files from events to boxes, against the same model in torch."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from mmevent import DataWarning, Events, InputError, OnnxStreamingModel, StreamingDetector, open_events, read_boxes
from mmevent.apis import export_onnx
from mmevent.runtime import OnnxDetector
from tests.helpers import ROOT, pipeline, run, untrained_checkpoint

SMOOTH = dict(type='ClipResize', scale=(80, 60), interpolation='bilinear', antialias=True)
OTHER_FRAMES = {
    'test_dataloader.dataset.pipeline': pipeline(
        dict(type='ClipCrop', size=(120, 90)),
        representation=dict(type='OnFirstHistogram', bins=2),
        after=[SMOOTH, dict(type='ClipPad', size=(90, 64))],
    ),
    'test_dataloader.dataset.layout.frames': 'grid',
    'model.data_preprocessor': dict(mean=[0.1], std=[0.5], pad_value=1),
    'model.reset_memory': 'clip',
}


@pytest.fixture(scope='module')
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp('exported') / 'model.onnx'
    export_onnx(StreamingDetector(trained / 'model.pth', device='cpu'), path)
    return path


@pytest.fixture(scope='module')
def recording(trained):
    return trained / 'data/test/simulated_001_td.dat'


def assert_same_frames(actual, expected, share=1.0):
    """Rounding may swap near ties. Where they are many, as with random weights, it also decides which are kept."""
    assert [frame.time for frame in actual] == [frame.time for frame in expected]
    distances = []
    for frames in zip(actual, expected):
        ours, theirs = (np.c_[each.boxes, each.labels, each.scores * 100, each.confidences * 100] for each in frames)
        assert abs(len(ours) - len(theirs)) <= (1 - share) * len(theirs)
        distances += np.abs(ours[:, None] - theirs).max(2).min(0, initial=9).tolist()
    assert len(distances) > len(expected) and np.mean(np.array(distances) < 0.01) >= share


def frames_of(detector, events, size=None, **options):
    stream = detector.stream(size, **options)
    return [
        frame for low in range(0, len(events), 999) for frame in stream.feed(events[low : low + 999])
    ] + stream.flush()


@pytest.mark.parametrize('factor', [1, 3])
def test_the_demo_on_its_own_sensor_and_on_another(trained, exported, recording, factor):
    events = open_events(recording).read()
    events, size = (
        Events(events.t, events.x * factor + 1, events.y * factor + 1, events.p),
        (128 * factor, 110 * factor - 14),
    )
    detectors = OnnxDetector(exported), StreamingDetector(trained / 'model.pth', device='cpu')
    assert_same_frames(*(frames_of(each, events, size) for each in detectors))


@pytest.mark.slow
@pytest.mark.parametrize(
    ('config', 'options'),
    [
        ('convlstm_demo', OTHER_FRAMES),
        ('evrtdetr_demo', {}),
        ('s5_demo', {}),
        ('retinanet_lstm_demo', {'model.test_cfg.nms_pre': 30}),
    ],
)
def test_other_frames_and_heads_over_20_steps(trained, recording, tmp_path, config, options):
    weights = torch.load(untrained_checkpoint(config, tmp_path / 'a.pth', options))['state_dict']
    for key, value in weights.items():  # These start at zero, which would hide the memory and the attention.
        if key.endswith('_scale') or (value.is_floating_point() and not value.any() and 'running' not in key):
            value.uniform_(-0.3, 0.3)
    torch.save(weights, tmp_path / 'a.pth')
    checkpoint = trained / 'model.pth' if config == 'convlstm_demo' else tmp_path / 'a.pth'
    in_torch = StreamingDetector(config, checkpoint, 'cpu', options=options)
    export_onnx(in_torch, tmp_path / 'a.onnx')
    events = open_events(recording).read(0, 1_000_000)
    assert_same_frames(frames_of(OnnxDetector(tmp_path / 'a.onnx'), events), frames_of(in_torch, events), 0.97)


def test_infer_and_tracking_need_neither_torch_nor_openmmlab(trained, exported, recording, tmp_path, mmevent):
    blocked = 'import sys; sys.modules.update(dict.fromkeys(["torch", "mmengine", "mmcv", "mmdet", "yaml"]))'
    command = [sys.executable, '-c', f'{blocked}; from mmevent.cli import main; sys.exit(main())', 'infer']
    assert 'frames a second' in run(
        [*command, exported, recording, '--out', tmp_path / 'onnx', '--track', '--tracker', 'high_score=0.2']
    )
    mmevent('infer', trained / 'model.pth', recording, '--out', tmp_path / 'torch', '--tracker', 'high_score=0.2')
    ours, theirs = (read_boxes(tmp_path / f'{name}/simulated_001_bbox.csv') for name in ('onnx', 'torch'))
    assert len(ours) > 20 and ours['track_id'].min() == 1 and (tmp_path / 'onnx/simulated_001.webm').exists()
    np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=0, atol=0.01)
    assert 'needs torch' in run([*command, trained / 'model.pth', recording, '--out', tmp_path], succeeds=False)


@pytest.mark.slow
def test_the_deployed_model_is_scored_on_two_ranks(trained, exported, tmp_path, mmevent):
    options = '--track', '--work-dir', tmp_path, '--metrics'
    mmevent('test', trained / 'config.py', trained / 'model.pth', *options, tmp_path / 'torch.json')
    command = [ROOT / 'tools/dist_test.sh', trained / 'config.py', exported, 2, *options, tmp_path / 'onnx.json']
    run([*command, '--cfg-options', 'test_dataloader.batch_size=2', 'setup.clip_length=7'], on_cpu=True)
    ours, theirs = (json.loads((tmp_path / f'{name}.json').read_text()) for name in ('onnx', 'torch'))
    assert (
        ours.pop('event/checkpoint') == 'model.onnx' and theirs.pop('event/checkpoint') and theirs['event/HOTA'] > 0.05
    )
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_tracking_is_refused_without_our_metric(mmevent):
    options = '--cfg-options', 'test_evaluator.type=CocoMetric'
    assert '--track needs' in mmevent('test', 'convlstm_demo', 'model.pth', '--track', *options, status=1).err


@pytest.mark.slow
def test_int8_is_smaller_and_scores_about_the_same(trained, exported, tmp_path, mmevent):
    mmevent('export', trained / 'model.pth', tmp_path / 'a.onnx', '--int8', trained / 'data/val')
    scores = []
    for path in (exported, tmp_path / 'a.onnx'):
        mmevent('infer', path, trained / 'data/test', '--out', tmp_path / 'out', '--no-video')
        scores.append(
            json.loads(mmevent('score', trained / 'data/test', tmp_path / 'out', '--protocol', 'coco', '--json').out)[
                'mAP'
            ]
        )
    assert 0 < abs(scores[0] - scores[1]) < 0.02 < scores[1]
    assert (tmp_path / 'a.onnx').stat().st_size < 0.6 * exported.stat().st_size


def test_a_stream_that_falls_behind_runs_the_last_frames(exported, recording):
    stream, file = OnnxDetector(exported).stream(max_backlog=2), open_events(recording)
    assert [frame.time for frame in stream.feed(file.read(0, 120_000))] == [50_000, 100_000]
    assert [frame.time for frame in stream.feed(file.read(120_000, 420_000))] == [350_000, 400_000]
    assert stream.skipped_frames == 4 and stream.late_events == 0


def with_description(exported, target, change):
    model = onnx.load(exported)
    (entry,) = (each for each in model.metadata_props if each.key == 'mmevent')
    entry.value = json.dumps(change(json.loads(entry.value)))
    onnx.save(model, target)
    return target


def test_version_1_opens_and_says_what_it_lacks(exported, tmp_path):
    kept = ('classes', 'sensor_size', 'frame_period', 'to_sensor')
    old = with_description(
        exported, tmp_path / 'a.onnx', lambda stated: dict({key: stated[key] for key in kept}, version=1)
    )
    with pytest.warns(DataWarning, match='version 1.*representation'):
        detector = OnnxDetector(old)
    assert detector.classes == ('box', 'ball') and len(detector.network(np.zeros((1, 4, 96, 128), 'f4'), None)[0]) == 3
    with pytest.raises(InputError, match='export its checkpoint again'):
        detector.stream()


def test_refusals(trained, exported, tmp_path):
    with pytest.raises(InputError, match='CPUExecutionProvider'):
        OnnxDetector(exported, 'QuantumProvider')
    with pytest.raises(InputError, match=r'holds a detector.*OnnxDetector'):
        OnnxStreamingModel(exported)
    with pytest.raises(InputError, match='not ONNX'):
        OnnxDetector(trained / 'model.pth')
    planted = with_description(
        exported, tmp_path / 'a.onnx', lambda stated: dict(stated, representation=dict(type='os.getpid'))
    )
    with pytest.raises(InputError, match='Import its module first'):
        OnnxDetector(planted).stream()
    noisy = {'test_dataloader.dataset.pipeline': pipeline(dict(type='EventRandomDrop'))}
    with pytest.warns(DataWarning, match='EventRandomDrop'):
        export_onnx(StreamingDetector(trained / 'model.pth', device='cpu', options=noisy), tmp_path / 'b.onnx')
    with pytest.raises(InputError, match='needs torch for the step EventRandomDrop'):
        OnnxDetector(tmp_path / 'b.onnx').stream()


@pytest.mark.filterwarnings('ignore:Specified provider')
def test_a_provider_that_is_listed_but_does_not_start_is_not_replaced_in_silence(exported, monkeypatch):
    listed = ['CUDAExecutionProvider', 'CPUExecutionProvider']  # As onnxruntime-gpu lists them, with or without CUDA.
    if listed[0] in onnxruntime.get_available_providers():
        pytest.skip('this build of ONNX Runtime may start CUDA')
    monkeypatch.setattr(onnxruntime, 'get_available_providers', lambda: listed)
    with pytest.raises(InputError, match='could not start CUDAExecutionProvider'):
        OnnxDetector(exported, listed[0])
    with pytest.warns(DataWarning, match='runs on CPUExecutionProvider'):
        OnnxDetector(exported, listed)


def test_a_file_that_is_too_new_for_onnx_runtime_is_not_called_damaged(exported, tmp_path):
    model = onnx.load(exported)
    model.ir_version = 99
    onnx.save(model, tmp_path / 'new.onnx')
    with pytest.raises(InputError, match='upgrade onnxruntime'):
        OnnxDetector(tmp_path / 'new.onnx')
