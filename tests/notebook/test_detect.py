"""``detect`` with each kind of model and of recording. tests/test_one_answer.py draws its settings."""

import copy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.runner import Runner

from mmevent import (
    DataWarning,
    InputError,
    OnnxDetector,
    StreamingDetector,
    build_loader,
    build_model,
    detect,
    infer_files,
    load_config,
    open_events,
    read_boxes,
    run_training,
    write_dat,
)
from mmevent.checkpoints.reading import read_checkpoint, weights_of
from mmevent.labels.boxes import concatenate_boxes
from tests.checkpoints.weights_server import publish, running_mirror, rvt_tiny_file, sending
from tests.fusion_cases import write_picture_list
from tests.helpers import random_events, run
from tests.picture_models import fused_model, random_pictures
from tests.test_one_answer import SHIFT, SIZE, START, spoiled, write_two_cameras


def assert_same(actual, expected):
    assert len(expected) and actual.boxes.tolist() == getattr(expected, 'boxes', expected).tolist()


def inferred(model, recording, out, **options):
    return infer_files(model, recording, out, no_video=True, **options)[0].paths


def live_model(trained):
    model = build_model(trained / 'config.py')
    model.load_state_dict(weights_of(read_checkpoint(trained / 'model.pth')))
    return model


@pytest.mark.parametrize('options', [{}, dict(score_threshold=0.001), dict(tracker=dict(high_score=0.1))])
def test_a_cut_saves_the_very_files_of_infer(trained, detector, recording, tmp_path, options):
    paths = inferred(trained / 'model.pth', recording, tmp_path / 'infer', start=0.32, stop=0.71, **options)
    cut = open_events(recording).seconds(0.32, 0.71)
    found = detect(detector, cut, **options)
    assert_same(found, read_boxes(paths[0]))
    saved = found.save(tmp_path / 'detect')
    assert [(path.name, path.read_bytes()) for path in saved] == [(path.name, path.read_bytes()) for path in paths]
    assert detector.model.bbox_head.test_cfg.score_thr == detector.settings.score_threshold == 0.01


def test_every_kind_of_recording_gives_the_same_boxes(detector, recording, found, tmp_path):
    events = open_events(recording).read().seconds(0, 1)
    table = events.to_pandas()
    write_dat(tmp_path / 'a_td.dat', events, SIZE)
    kinds = [
        events,
        table.assign(t=table.t / 1e6),
        table.to_records(index=False),
        dict(table.items()),
        open_events(events).seconds(0, 5),
        tmp_path,
    ]
    for kind in kinds:
        assert_same(detect(detector, kind), found[: events.t[-1] + 50_000])
    assert 'taken to be 128x96' in repr(detect(detector, events[:5000])) and 'taken to be' not in repr(found)


def test_a_cut_that_begins_in_a_silence_has_the_frames_of_infer(trained, detector, recording, tmp_path):
    events = open_events(recording).read(0, 300_000)
    events.t[events.t > 100_000] += 400_000
    write_dat(tmp_path / 'in/a.dat', events, SIZE)
    file = open_events(tmp_path / 'in/a.dat')
    found = detect(detector, file.seconds(0.22))
    assert found.frame_times[0] == 250_000
    assert_same(found, read_boxes(inferred(trained / 'model.pth', file.name, tmp_path, start=0.22)[0]))
    silent = detect(detector, file.seconds(0.22, 0.38))
    assert silent.seconds(0.1).frame_times.tolist() == [350_000, 400_000] and silent.show(0.1).scale == 3


def test_the_size_of_bare_events(detector):
    large = random_events(3000, (256, 192), stop=90_000)
    with pytest.raises(InputError, match=r'reach x=255 .* Give sensor_size'):
        detect(detector, large)
    with pytest.raises(InputError, match='swapped'):
        detect(detector, random_events(3000, SIZE[::-1], stop=90_000))
    with pytest.warns(DataWarning, match='cover only 40x30'):
        detect(detector, random_events(3000, stop=90_000))
    for recording in (large, open_events(large)):
        assert detect(detector, recording, sensor_size=(256, 192)).show().shape == (384, 512, 3)


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_the_models_unit_is_for_files_and_its_clock_for_open_ones_too(trained, recording, tmp_path):
    events = spoiled(open_events(recording).read(0, 400_000), (), 0)
    write_two_cameras(tmp_path / 'in/a.h5', events, 'ns')
    layout = dict(type='prophesee', sensor_size=SIZE, clock='shifted', time_unit='ns', camera='right')
    model = StreamingDetector(trained / 'model.pth', options={'test_dataloader.dataset.layout': layout})
    found = detect(model, tmp_path / 'in/a.h5')
    assert 0 < found.frame_times[0] - (START - SHIFT) <= 50_000
    assert_same(detect(model, open_events(tmp_path / 'in/a.h5', time_unit='ns', camera='right')), found)
    assert_same(detect(model, events), detect(model, tmp_path / 'in/a.h5', clock='file'))
    assert found.seconds(0.1, 0.2).frame_times.tolist() == [1_900_000, 1_950_000]
    drawn = found.show(0.2, score_threshold=1).rgb[20:]
    assert (drawn != 255).any()  # The events are found on the file's own clock.


def test_a_model_in_training_gives_the_boxes_of_its_checkpoint_and_is_left_as_it_was(trained, recording, found):
    model = live_model(trained)
    weights = copy.deepcopy(model.state_dict())
    loader = build_loader(trained / 'config.py', options={'train_dataloader.num_workers': 0})
    model(**model.data_preprocessor(next(iter(loader)), training=True), mode='loss')
    model.load_state_dict(weights)
    model.neck.eval()
    modes = [module.training for module in model.modules()]
    carried = model.states['loss'].entries
    random_state = torch.get_rng_state()

    with torch.autocast('cpu'):
        assert_same(detect(model, recording, seconds=(0, 1)), found)
    weak = detect(model, recording, seconds=(0, 0.2), score_threshold=0.001)
    assert weak.confidences.min() < 0.01 == model.bbox_head.test_cfg.score_thr
    with pytest.raises(InputError, match='not a file'):
        detect(model, 'missing.dat')

    assert [module.training for module in model.modules()] == modes
    assert model.states['loss'].entries is carried and not model.states['predict'].has_run
    assert all(value.equal(weights[name]) for name, value in model.state_dict().items())
    assert torch.get_rng_state().equal(random_state)
    assert_same(weak, detect(trained / 'model.pth', recording, seconds=(0, 0.2), score_threshold=0.001))


@pytest.mark.slow
def test_a_runner_and_a_model_that_has_no_config(trained, recording, found, tmp_path):
    runner = Runner.from_cfg(load_config(trained / 'config.py', dict(work_dir=str(tmp_path), log_level='ERROR')))
    runner.model.load_state_dict(weights_of(read_checkpoint(trained / 'model.pth')))
    assert_same(detect(runner, recording, seconds=(0, 1)), found)
    with pytest.raises(InputError, match=r'config=runner\.cfg'):
        detect(runner.model, recording)
    assert_same(detect(torch.nn.DataParallel(runner.model), recording, seconds=(0, 1), config=runner.cfg), found)

    unnamed = copy.deepcopy(runner.cfg)
    del unnamed.test_dataloader.dataset['metainfo']
    assert detect(runner, recording, seconds=(0, 0.1), config=unnamed).classes == ('class_0', 'class_1')
    _ = runner.val_loop  # Its dataset knows the names, as a checkpoint would.
    assert detect(runner, recording, seconds=(0, 0.1), config=unnamed).classes == ('box', 'ball')


@pytest.mark.slow
def test_the_model_of_a_finished_run_and_of_lightning(trained, recording, found, tmp_path):
    from mmevent.engine.lightning import LightningModel

    options = {'work_dir': str(tmp_path), 'load_from': str(trained / 'model.pth'), 'log_level': 'ERROR'}
    assert_same(detect(LightningModel(trained / 'config.py', options), recording, seconds=(0, 1)), found)
    runner = run_training(load_config(trained / 'config.py', {**options, 'train_cfg.max_iters': 1}))
    assert_same(detect(runner.model, recording), detect(tmp_path / 'iter_1.pth', recording))


def joined_datasets():
    """The model's first class is the second one of the part that is tested."""
    cfg = load_config('convlstm_demo')
    part = cfg.test_dataloader.dataset
    classes = dict(classes=('ball', 'box'))
    cfg.test_dataloader.dataset = dict(type='ConcatEventDataset', datasets=[part], metainfo=classes)
    return cfg


def stock_detector():
    """MMDetection's YOLOX without our wrapper, on frames of three channels."""
    cfg = load_config('yolox_with_memory_demo', {'setup.representation': dict(type='VoxelGrid', bins=3)})
    cfg.model = cfg.model.detector
    return cfg


@pytest.mark.slow
@pytest.mark.parametrize(
    'config', ['rvt_tiny_demo', 'evrtdetr_demo', 'yolox_with_memory_demo', stock_detector, joined_datasets]
)
def test_other_live_models_give_the_boxes_of_their_checkpoints(recording, tmp_path, config):
    if callable(config):
        config = config()
    model = build_model(config)
    torch.save(dict(state_dict=model.state_dict()), tmp_path / 'a.pth')
    options = dict(seconds=(0, 0.15), score_threshold=1e-5)
    expected = detect(tmp_path / 'a.pth', recording, config=config, **options)
    random_state = torch.get_rng_state()
    found = detect(model, recording, **options)
    assert_same(found, expected)
    assert found.classes == expected.classes
    assert model.training and torch.get_rng_state().equal(random_state)


@pytest.mark.slow
def test_the_name_of_published_weights(shared, recording, tmp_path, monkeypatch):
    content = rvt_tiny_file(shared)
    publish(monkeypatch, 'rvt_tiny_gen1', content)
    with running_mirror(monkeypatch) as mirror:
        mirror.answer = sending(content)
        found = detect('rvt_tiny_gen1', recording, seconds=(0, 0.1))
    assert_same(found, read_boxes(inferred('rvt_tiny_gen1', recording, tmp_path, stop=0.1)[0]))
    assert found.classes == ('car', 'pedestrian') and (found.confidences < found.boxes['class_confidence']).all()


def test_pictures_reach_a_model_from_every_kind_of_recording(trained, recording, tmp_path):
    events = open_events(recording).read(0, 300_000)
    path = tmp_path / 'in/a_td.dat'
    write_dat(path, events, SIZE)
    write_picture_list(path, [10_000, 160_000], random_pictures(2, SIZE))
    (listed,) = path.parent.glob('*_pictures.txt')
    config, weights = fused_model(trained, tmp_path)
    model = StreamingDetector(config, weights)
    expected = read_boxes(inferred(weights, path, tmp_path, config=config, start=0.12)[0])
    assert_same(detect(model, open_events(path).seconds(0.12)), expected)
    found = detect(model, events, seconds=(0.12, None), pictures=listed)
    assert_same(found, expected)
    assert (found.show(background='pictures').rgb != 255).mean() > 0.9
    with pytest.warns(DataWarning, match='has no pictures'):
        blind = detect(model, events, seconds=(0.12, None))
    assert blind.boxes.tolist() != expected.tolist()
    with pytest.raises(InputError, match='no pictures of their own'):
        blind.show(background='pictures')


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(score_threshold=30), 'out of range'),
        (dict(seconds=2), 'a start and a stop'),
        (dict(seconds=(500_000, None)), 'nothing at 500000 s'),
        (dict(clock='wall'), 'clock'),
        (dict(fps=30), 'fps is the rate'),
        (dict(device='cpu', config='convlstm_demo'), 'Leave out device and config'),
        (dict(sensor_size=(64, 48)), 'Give sensor_size to open_events'),
        (dict(time_unit='ms'), 'Give time_unit to open_events'),
        (dict(camera='left'), 'with the path'),
        (dict(model=torch.nn.Linear(1, 1)), 'Linear is no detector'),
        (dict(model='convlstm_demo'), 'comes without weights'),
        (dict(recording='model.pth'), 'Give the model first'),
        (dict(recording=[1, 2]), 'not a list'),
        (dict(recording=np.zeros((0, 4))), 'no events'),
    ],
)
def test_what_cannot_be_used_is_refused(detector, recording, options, message):
    with pytest.raises(InputError, match=message):
        detect(**{'model': detector, 'recording': open_events(recording), **options})


def test_a_folder_of_several_recordings_is_for_infer(detector, recording):
    with pytest.raises(InputError, match='infer_files'):
        detect(detector, recording.parent)


def fed(model, packets):
    stream = model.stream()
    frames = [frame for packet in packets for frame in stream.feed(packet)]
    return concatenate_boxes([frame.rows() for frame in frames + stream.flush()])


def check_feeding_tables(model, recording):
    table = open_events(recording).read(0, 300_000).to_pandas()
    parts = [table[start : start + 2000] for start in range(0, len(table), 2000)]
    expected = detect(model, table)
    assert_same(expected, fed(model, parts))
    assert_same(expected, fed(model, [dict(t_s=part.t / 1e6, X=part.x, Y=part.y, on=part.p > 0) for part in parts]))


def test_a_stream_takes_tables(detector, recording):
    check_feeding_tables(detector, recording)


@pytest.mark.slow
def test_an_onnx_file_needs_neither_torch_nor_pandas(exported, recording, tmp_path):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(['torch', 'mmengine', 'mmcv', 'mmdet', 'pandas', 'matplotlib', 'scipy']))
import mmevent
found = mmevent.detect({str(exported)!r}, mmevent.open_events({str(recording)!r}).seconds(0.2), track=True)
print(found, found._repr_html_(), found.show())
found.save('detect')
"""
    assert 'track_id' in run([sys.executable, '-c', program], cwd=tmp_path)
    for path in inferred(exported, recording, tmp_path, start=0.2, track=True):
        assert Path(tmp_path, 'detect', path.name).read_bytes() == path.read_bytes()


@pytest.mark.slow
def test_a_live_onnx_detector(exported, recording):
    model = OnnxDetector(exported)
    check_feeding_tables(model, recording)
    assert_same(detect(model, recording, score_threshold=0.001), detect(exported, recording, score_threshold=0.001))
    assert model.settings.score_threshold == 0.01
