"""A model of events and pictures in infer, in streams and as an ONNX file, the way its users meet it."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS

from mmevent import (
    ClipDataPreprocessor,
    ClipModel,
    DataWarning,
    Events,
    InputError,
    OnnxDetector,
    OnnxStreamingModel,
    StreamingDetector,
    StreamingModel,
    open_events,
    open_pictures,
    pictures_of,
    read_boxes,
    write_dat,
)
from mmevent.apis import export_onnx
from mmevent.checkpoints.meta import checkpoint_meta
from mmevent.config import load_config
from mmevent.engine import run_test
from mmevent.engine.onnx_testing import use_exported_file
from mmevent.runtime.int8 import quantize
from mmevent.runtime.picture_input import PictureInput
from mmevent.runtime.recording_detections import iter_detections
from tests.fusion_cases import write_picture_list
from tests.helpers import pipeline, run, untrained_checkpoint
from tests.picture_models import fused_model, random_pictures
from tests.runtime.test_onnx_detector import assert_same_frames, with_description

SIZE = (128, 96)
TIMES = [0, 125_000, 250_000, 375_000]


@pytest.fixture(scope='module')
def fused(trained, tmp_path_factory):
    return fused_model(trained, tmp_path_factory.mktemp('fused'))


@pytest.fixture(scope='module')
def in_torch(fused):
    return StreamingDetector(*fused, 'cpu')


@pytest.fixture(scope='module')
def exported(in_torch, tmp_path_factory):
    path = tmp_path_factory.mktemp('exported') / 'fused.onnx'
    export_onnx(in_torch, path)
    return path


@pytest.fixture
def bare(trained, tmp_path):
    """Half a second of events without pictures."""
    path = tmp_path / 'data/a_td.dat'
    write_dat(path, open_events(trained / 'data/test/simulated_001_td.dat').read(0, 500_000), SIZE)
    return path


@pytest.fixture
def recording(bare):
    write_picture_list(bare, TIMES, random_pictures(len(TIMES), SIZE))
    return bare


def same(first, second):
    return len(first) == len(second) and all(np.array_equal(a.rows(), b.rows()) for a, b in zip(first, second))


def streamed(detector, events, size, pictures):
    stream = detector.stream(size)
    for time, picture in zip(TIMES, pictures):
        stream.feed_picture(picture, time)
    return stream.feed(events) + stream.flush()


def test_infer_takes_pictures_from_a_flag_and_warns_if_there_are_none(mmevent, fused, recording, tmp_path):
    def inferred(*flags):
        printed = mmevent('infer', *fused, recording, '--out', tmp_path / 'out', '--no-video', *flags).err
        return read_boxes(tmp_path / 'out/a_bbox.npy').tolist(), printed

    own, printed = inferred()
    assert 'picture' not in printed
    folder = shutil.move(tmp_path / 'data/a_pictures', tmp_path / 'elsewhere')
    (tmp_path / 'data/a_pictures.txt').unlink()
    assert inferred('--pictures', folder, '--fps', 8)[0] == own
    blind, printed = inferred()
    assert blind != own and 'has no pictures, so the model runs on events alone' in printed
    meant, printed = inferred('--no-pictures')
    assert meant == blind and 'no pictures' not in printed and 'Frames run: 10 on events alone.' in printed


def test_infer_refuses_wrong_pictures_before_it_writes(mmevent, trained, fused, recording, tmp_path):
    def refusal(model, source, *flags):
        return mmevent('infer', *model, source, '--out', tmp_path / 'out', *flags, status=1).err

    listed = tmp_path / 'data/a_pictures.txt'
    assert 'takes events alone' in refusal([trained / 'model.pth'], recording, '--pictures', listed)
    assert '--fps is the rate' in refusal(fused, recording, '--fps', 8)
    assert 'contradict' in refusal(fused, recording, '--pictures', listed, '--no-pictures')
    assert 'for one recording' in refusal(fused, trained / 'data/test', '--pictures', listed)
    write_picture_list(recording, TIMES, random_pictures(len(TIMES), (64, 48)))
    assert 'pictures of 64x48' in refusal(fused, recording)
    assert not (tmp_path / 'out').exists()


def test_a_part_of_a_recording_gets_the_pictures_of_the_whole(in_torch, recording):
    """The part begins after its first picture, and stops before its last."""
    part = list(iter_detections(in_torch, recording, start=160_000, stop=370_000))
    events = open_events(recording).read(160_000, 370_000)
    assert [frame.time for frame in part] == [200_000, 250_000, 300_000, 350_000, 400_000]
    assert same(part, streamed(in_torch, events, SIZE, pictures_of(recording)))


def test_iter_detections_questions_pictures_that_cannot_be_the_recordings(in_torch, recording, tmp_path):
    late = open_pictures(tmp_path / 'data/a_pictures.txt', time_offset=10**9)
    with pytest.warns(DataWarning, match='time_offset'):
        frames = list(iter_detections(in_torch, recording, stop=100_000, pictures=late))
    assert same(frames, list(iter_detections(in_torch, recording, stop=100_000, pictures=False)))
    write_picture_list(recording, TIMES, random_pictures(len(TIMES), (64, 48)))
    with pytest.raises(InputError, match=r'64x48.*homography'):
        next(iter_detections(in_torch, recording, pictures=open_pictures(tmp_path / 'data/a_pictures.txt')))


def test_a_stream_says_that_it_leaves_out_the_faults_of_training(fused, in_torch, recording):
    steps = pipeline(dict(type='LoadPictures', delay_prob=1.0, absent_prob=1.0))
    with pytest.warns(DataWarning, match='delay_prob and absent_prob, which only a dataset applies'):
        detector = StreamingDetector(*fused, 'cpu', options={'test_dataloader.dataset.pipeline': steps})
    assert same(*(list(iter_detections(each, recording, stop=150_000)) for each in (detector, in_torch)))


@pytest.mark.slow
def test_benchmark_counts_the_channels_and_the_work_of_the_pictures(mmevent, trained, fused):
    with_pictures, without = (
        json.loads(mmevent('benchmark', config, '--frames', 1, '--json').out)
        for config in (fused[0], trained / 'config.py')
    )
    assert with_pictures['input_shape'] == [6, 96, 128] and with_pictures['flops'] > without['flops']


@pytest.mark.slow
def test_only_a_file_with_pictures_has_the_new_version(trained, in_torch, exported, tmp_path):
    detector = OnnxDetector(exported)
    assert detector.description['version'] == 4
    assert detector.settings.picture_input == in_torch.settings.picture_input == PictureInput()
    export_onnx(StreamingDetector(trained / 'model.pth', device='cpu'), tmp_path / 'plain.onnx')
    plain = OnnxDetector(tmp_path / 'plain.onnx')
    assert plain.description['version'] == 3 and not any('picture' in key for key in plain.description)
    with pytest.raises(InputError, match='takes events alone'):
        plain.stream().feed_picture(random_pictures(1, SIZE)[0], 0)
    with pytest.raises(InputError, match='Upgrade mmevent'):
        OnnxDetector(with_description(exported, tmp_path / 'new.onnx', lambda stated: dict(stated, version=5)))


def test_pictures_of_another_sensor_are_fitted_as_its_events_are(in_torch, exported, recording):
    events = open_events(recording).read()
    pictures = random_pictures(len(TIMES), SIZE)
    expected = streamed(in_torch, events, SIZE, pictures)
    larger = Events(events.t, events.x * 2 + 1, events.y * 2 + 1, events.p)
    for detector in (in_torch, OnnxDetector(exported)):
        frames = streamed(detector, larger, (256, 192), pictures.repeat(2, 1).repeat(2, 2))
        assert_same_frames([frame._replace(boxes=frame.boxes / 2) for frame in frames], expected)
    wider = random_pictures(len(TIMES), (300, 192), colour=True)
    assert_same_frames(*(streamed(each, larger, (300, 192), wider) for each in (OnnxDetector(exported), in_torch)))


@pytest.mark.slow
def test_8_bits_are_calibrated_with_pictures(mmevent, fused, exported, recording, tmp_path):
    def best_scores(path):
        frames = iter_detections(OnnxDetector(path, score_threshold=0), recording)
        return np.array([np.sort(frame.scores)[-5:] for frame in frames])

    shutil.copy(recording, tmp_path / 'data/b_td.dat')
    printed = mmevent('export', *fused, tmp_path / 'a.onnx', '--int8', tmp_path / 'data').err
    assert 'Only 1 of the 2 recordings' in printed
    other = open_events(tmp_path / 'data/b_td.dat')
    with pytest.raises(InputError, match='have none'):
        quantize(exported, tmp_path / 'b.onnx', [other])
    write_picture_list(other.name, TIMES, np.full((len(TIMES), 96, 128), 128, np.uint8))
    quantize(exported, tmp_path / 'b.onnx', [other])  # Flat grey pictures show nothing of the range of real ones.
    errors = [np.abs(best_scores(tmp_path / name) - best_scores(exported)).mean() for name in ('a.onnx', 'b.onnx')]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.slow
def test_a_real_davis_recording_needs_no_torch(mmevent, shared, in_torch, exported, tmp_path):
    recording = shared / 'samples/aedat4/davis346.aedat4'
    blocked = 'import sys; sys.modules.update(dict.fromkeys(["torch", "mmengine", "mmcv", "mmdet", "yaml", "scipy"]))'
    command = [sys.executable, '-c', f'{blocked}; from mmevent.cli import main; sys.exit(main())', 'infer']
    assert 'arning' not in run([*command, exported, recording, '--out', tmp_path, '--show', 'pictures'])
    found = read_boxes(tmp_path / 'davis346_bbox.npy')
    expected, blind = (
        np.concatenate([frame.rows() for frame in iter_detections(in_torch, recording, pictures=choice)])
        for choice in (None, False)
    )
    assert len(found) and len(blind) != len(found)
    for name in ('t', 'x', 'w', 'class_confidence'):
        np.testing.assert_allclose(np.sort(found[name]), np.sort(expected[name]), rtol=0, atol=0.01)


class MeanOfChannels(ClipModel):
    def __init__(self):
        super().__init__(data_preprocessor=ClipDataPreprocessor())

    def extract_feat(self, clips, state=None):
        return (clips,), ()

    def frame_losses(self, features, frames, guard):
        return {}

    def frame_outputs(self, features):
        return dict(means=features[0].mean((2, 3)))


@pytest.mark.slow
def test_a_model_that_is_no_detector_takes_pictures_too(monkeypatch, tmp_path):
    monkeypatch.setitem(MODELS.module_dict, 'MeanOfChannels', MeanOfChannels)
    cfg = load_config('convlstm_demo')
    cfg.model = dict(type='MeanOfChannels')
    cfg.test_dataloader.dataset.pipeline = pipeline(dict(type='LoadPictures', colour=True, max_age=100_000))
    model = StreamingModel(cfg, untrained_checkpoint(cfg, tmp_path / 'a.pth'), 'cpu')
    export_onnx(model, tmp_path / 'a.onnx')
    for stream in (model.stream(), OnnxStreamingModel(tmp_path / 'a.onnx').stream()):
        stream.advance(0)
        stream.feed_picture(np.full((96, 128, 3), (10, 20, 30), np.uint8), 50_000, 55_000)
        means = [frame.outputs['means'][4:] for frame in stream.advance(150_000)]
        np.testing.assert_allclose(means, [[0, 0, 0, 0], [10, 20, 30, 128], [10, 20, 30, 1]], atol=1e-3)


def test_a_damaged_picture_counts_as_missing(in_torch, recording):
    whole = list(iter_detections(in_torch, recording))
    picture = recording.with_name('a_pictures') / '000002.png'
    picture.write_bytes(b'\x89PNG')
    with pytest.warns(DataWarning, match='cannot be read'):
        damaged = list(iter_detections(in_torch, recording))
    picture.unlink()
    with pytest.warns(DataWarning, match='files are missing'):
        assert same(damaged, list(iter_detections(in_torch, recording)))
    assert not same(damaged, whole)


@pytest.mark.slow
def test_testing_an_exported_file_says_that_it_cannot_cut_the_pictures_off(fused, exported):
    for options in ({'model.backbone.use_pictures': False}, {'test_dataloader.dataset.pipeline.1.absent_prob': 1}):
        with pytest.warns(DataWarning, match='(use_pictures=False|absent_prob=1) cannot change'):
            use_exported_file(load_config(fused[0], options), exported, None, None)


def test_a_sensor_that_training_lacked_is_not_turned_on_in_silence(fused, tmp_path):
    config, weights = fused
    off = {'model.backbone.use_pictures': False}
    torch.save(dict(torch.load(weights), meta=checkpoint_meta(load_config(config, off))), tmp_path / 'events.pth')
    with pytest.warns(DataWarning, match='trained with model.backbone.use_pictures=False'):
        StreamingDetector(config, tmp_path / 'events.pth', 'cpu')
    few = {'work_dir': str(tmp_path), 'test_dataloader.dataset.indices': 1}
    with pytest.warns(DataWarning) as caught:
        run_test(load_config(config, few), tmp_path / 'events.pth')
    assert any('use_pictures=False' in str(warning.message) for warning in caught)
