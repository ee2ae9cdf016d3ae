"""Every route from a recording to boxes gives the same ones, whatever the settings and however dirty the file."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch.utils.data import DataLoader

import mmevent as package
from mmevent import ClipIndex, Events, OnnxDetector, StreamingDetector, build_model, detect, open_events, read_boxes
from mmevent.checkpoints.reading import read_checkpoint, weights_of
from mmevent.config.source_text import as_source
from mmevent.labels.boxes import concatenate_boxes
from tests.helpers import as_rows, dataset, pipeline, random_events, untrained_checkpoint

SIZE = (128, 96)
START, SHIFT = 3_000_000, 1_234_567
SMOOTH = dict(type='ClipResize', scale=(96, 72), interpolation='bilinear')
GEOMETRIES = {
    'none': pipeline(),
    'resize': pipeline(dict(type='ClipResize', scale=(160, 112))),
    'crop': pipeline(dict(type='ClipCrop', size=(100, 90)), dict(type='ClipPad', size=(128, 96))),
    'smooth': pipeline(after=[SMOOTH]),
}
WINDOWS = [{}, dict(window=80_000), dict(window=20_000), dict(window_events=1500), dict(frames='grid')]
FAULTS = ('outside', 'small steps', 'burst ahead', 'burst behind', 'stray', 'stale first', 'pause')
CASES = st.fixed_dictionaries(
    dict(
        clock=st.sampled_from(['shifted', 'file']),
        unit=st.sampled_from(['ns', 'us', 's']),
        period=st.sampled_from([40_000, 50_000, 33_333]),
        window=st.sampled_from(WINDOWS),
        geometry=st.sampled_from(list(GEOMETRIES)),
        reset=st.sampled_from(['clip', 'video', 'frame']),
        threshold=st.sampled_from([0.05, 0.1, 0.02]),
        faults=st.sets(st.sampled_from(FAULTS), min_size=2),
        seed=st.integers(0, 999),
    )
)


def spoiled(events, faults, seed):
    rng = np.random.default_rng(seed)
    t, x = events.t + START, events.x.copy()

    def somewhere(length):
        first = rng.integers(2000, len(t) - 3000)
        return slice(first, first + length)

    if 'pause' in faults:
        t[len(t) // 2 :] += 400_000
    if 'outside' in faults:
        x[::50] += SIZE[0]
    if 'small steps' in faults:
        t[7::13] -= 900
    if 'burst ahead' in faults:
        t[somewhere(200)] += 400_000
    if 'burst behind' in faults:
        t[somewhere(200)] -= 300_000
    if 'stray' in faults:
        t[somewhere(1)] += 20_000_000
    if 'stale first' in faults:
        t[:2] = 500_000_000
    return Events(t, x, events.y, events.p)


def write_two_cameras(path, events, unit):
    """The left camera sees nothing of interest, and the file has a second clock."""
    path.parent.mkdir(parents=True)
    times = dict(us=events.t, ns=events.t * 1000, s=events.t / 1e6)[unit]
    with h5py.File(path, 'w') as file:
        file.attrs.update(width=SIZE[0], height=SIZE[1], time_shift=SHIFT)
        for camera, step in dict(left=9, right=1).items():
            for name, values in dict(t=times, x=events.x, y=events.y, p=events.p).items():
                file[f'{camera}/{name}'] = values[::step]


def assert_same_boxes(actual, expected, threshold, route):
    """Rounding can move a box across the threshold, and nothing else."""
    fields = ['t', 'class_id', 'x', 'y', 'w', 'h', 'class_confidence']
    tables = [np.array(boxes[fields].tolist()).reshape(-1, 7) for boxes in (actual, expected)]
    for ours, theirs in (tables, tables[::-1]):
        ours = ours[ours[:, -1] > threshold + 1e-4]
        assert len(ours), route
        assert np.abs(ours[:, None] - theirs).max(2).min(1).max() < 0.02, route
    assert actual['class_confidence'].min() >= np.float32(threshold), route


def through_stream(detector, path, seed):
    file = detector.settings.open(path)
    events = file.read()
    events.t = events.t - detector.settings.shift_of(file)
    cuts = np.sort(np.random.default_rng(seed).integers(len(events), size=30)).tolist()
    stream = detector.stream(file.size)
    frames = [frame for low, high in zip([0, *cuts], [*cuts, len(events)]) for frame in stream.feed(events[low:high])]
    return concatenate_boxes([frame.rows() for frame in frames + stream.flush()])


def check_workers(root, layout, steps):
    data = dataset(root, 'test', layout=layout, pipeline=steps, test_mode=True, clip_length=3)
    clips = [ClipIndex(0, start, start + 3) for start in range(0, len(data.recordings[0]) - 2, 3)]
    used = [item['inputs'].clone() for item in DataLoader(data, None, sampler=clips[::-1] + clips, num_workers=1)]
    for clip, first, again in zip(clips, used[len(clips) - 1 :: -1], used[len(clips) :]):
        fresh = dataset(root, 'test', layout=layout, pipeline=steps, test_mode=True, clip_length=3)[clip]['inputs']
        assert torch.equal(fresh, first) and torch.equal(fresh, again)


def boxes_of_each_route(mmevent, trained, model, recording, folder, layout, streamed):
    """Export to ``folder/model.onnx``, and detect in every way. ``streamed`` feeds the recording to a detector."""
    config, weights = model
    exported = folder / 'model.onnx'
    work = ['--work-dir', folder / 'work']

    mmevent('export', config, weights, exported)
    mmevent('test', config, weights, '--out', folder / 'test', *work)
    # The demo's config says nothing of these settings, so they must all come from the file.
    data_root = ['--cfg-options', f'data_root={folder / "data"}']
    mmevent('test', trained / 'config.py', exported, '--out', folder / 'test onnx', *work, *data_root)
    mmevent('infer', config, weights, recording, '--out', folder / 'infer', '--no-video')
    mmevent('infer', exported, recording, '--out', folder / 'infer onnx', '--no-video')
    found = {route: read_boxes(folder / route / 'a_bbox.npy') for route in ('test', 'test onnx', 'infer', 'infer onnx')}
    found['detect'] = detect(weights, recording, config=config).boxes
    found['detect onnx'] = detect(exported, recording).boxes
    assert found['detect'].tolist() == found['infer'].tolist()
    assert found['detect onnx'].tolist() == found['infer onnx'].tolist()
    live = build_model(config)
    live.load_state_dict(weights_of(read_checkpoint(weights)))
    found['detect live'] = detect(live, recording, config=config).boxes
    found['stream'] = streamed(StreamingDetector(config, weights, 'cpu'))
    found['stream onnx'] = streamed(OnnxDetector(exported))
    if 'frames' in layout:  # A dataset names a cell of the grid by its last microsecond, and a stream by its end.
        found['test']['t'] += 1
        found['test onnx']['t'] += 1
    return found


def check_routes(mmevent, trained, folder, case):
    recording = folder / 'data/test/a.h5'
    events = open_events(trained / 'data/test/simulated_001_td.dat').read(0, 700_000)
    write_two_cameras(recording, spoiled(events, case['faults'], case['seed']), case['unit'])
    layout = dict(clock=case['clock'], time_unit=case['unit'], camera='right', frame_period=case['period'])
    layout.update(case['window'], type='prophesee')
    steps, threshold = GEOMETRIES[case['geometry']], case['threshold']
    changes = dict(
        _base_=[str(trained / 'config.py')],
        test_dataloader=dict(
            dataset=dict(data_root=str(folder / 'data'), layout=layout, pipeline=steps, clip_length=3)
        ),
        model=dict(reset_memory=case['reset'], test_cfg=dict(score_thr=threshold)),
    )
    config, weights = folder / 'mine.py', trained / 'model.pth'
    config.write_text(''.join(f'{name} = {as_source(value)}\n' for name, value in changes.items()))
    found = boxes_of_each_route(
        mmevent,
        trained,
        (config, weights),
        recording,
        folder,
        layout,
        lambda each: through_stream(each, recording, case['seed']),
    )
    start = START - SHIFT * (case['clock'] == 'shifted')
    assert start < found['infer']['t'].min() < start + 400_000
    for route, boxes in found.items():
        assert_same_boxes(boxes, found['infer'], threshold, route)
    check_workers(folder / 'data', layout, steps)


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
@pytest.mark.parametrize('examples', [3, pytest.param(20, marks=pytest.mark.slow)])
def test_all_routes_give_the_same_boxes(mmevent, trained, tmp_path_factory, examples):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(CASES)
    def check(case):
        check_routes(mmevent, trained, tmp_path_factory.mktemp('routes'), case)

    check()


def test_an_onnx_file_gets_the_score_of_what_is_deployed(mmevent, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changes = ['--cfg-options', 'model.reset_memory=frame']
    mmevent('export', trained / 'model.pth', 'a.onnx', '--score-thr', 0.1, *changes)
    mmevent('infer', 'a.onnx', trained / 'data/test', '--out', 'found', '--no-video')
    deployed = json.loads(mmevent('score', trained / 'data/test', 'found', '--protocol', 'coco', '--json').out)['mAP']

    def tested(model, *options):
        printed = mmevent('test', trained / 'config.py', model, '--metrics', 'm.json', '--work-dir', 'work', *options)
        return json.loads(Path('m.json').read_text()), printed.err

    scores, warned = tested('a.onnx')
    assert scores['event/mAP'] == pytest.approx(deployed, abs=1e-4) and scores['event/score_thr'] == 0.1
    assert 'a memory of 1 frame(s), not a memory that is never reset' in warned
    in_torch = tested(trained / 'model.pth', '--score-thr', 0.1, *changes)[0]['event/mAP']
    assert in_torch == pytest.approx(deployed, abs=1e-3)
    assert abs(tested(trained / 'model.pth')[0]['event/mAP'] - deployed) > 0.01


def test_infer_refuses_a_recording_of_billions_of_frames(mmevent, trained, tmp_path):
    times = np.append(0, 1_700_000_000 * 10**6 + np.arange(5000) * 100)
    np.save(tmp_path / 'a.npy', np.rec.fromarrays([times, times % 7, times % 5, times % 2], names=list('txyp')))
    flags = ['--sensor-size', '128x96', '--out', tmp_path / 'out', '--no-video']
    assert '3.4e+10 frames' in mmevent('infer', trained / 'model.pth', tmp_path / 'a.npy', *flags, status=1).err


@MODELS.register_module()
class CellDetector(package.ClipDetector):
    """Has only the abstract members. Each cell of 32 pixels is a box."""

    num_classes = 2

    def __init__(self, most=None):
        super().__init__('video', False, package.ClipDataPreprocessor(), None)
        self.stem, self.memory, self.most = torch.nn.Conv2d(4, 2, 32, 32), package.ConvGRU(2), most

    def extract_feat(self, clips, state=None):
        features, state = self.memory(self.stem(clips.flatten(0, 1)).unflatten(0, clips.shape[:2]), state)
        return (features,), state

    def head_outputs(self, features):
        return features[0].flatten(2).transpose(1, 2).sigmoid()

    def frame_losses(self, features, frames, guard):
        return dict(loss=self.head_outputs(features).mean())

    def decode_frames(self, features, size=()):
        scores = self.head_outputs(features)
        corners = torch.arange(scores.shape[1])[None, :, None] * 8.0 + torch.tensor([0, 0, 32, 32])
        return corners.expand(len(scores), -1, -1), scores, torch.ones_like(scores[..., 0])

    def detect_frames(self, features, samples):
        results = []
        for corners, scores, _ in zip(*self.decode_frames(features)):
            best, labels = scores.max(1)
            results.append(
                InstanceData(bboxes=corners, scores=best, labels=labels)[best.argsort().flip(0)[: self.most]]
            )
        return results


@MODELS.register_module()
class StatedCellDetector(CellDetector):
    def selection(self):
        return package.Selection(0, one_class_per_box=True, max_per_img=self.most)


@pytest.mark.parametrize(
    ('model', 'agrees'),
    [
        (dict(type='CellDetector'), True),
        (dict(type='CellDetector', most=3), False),
        (dict(type='StatedCellDetector', most=3), True),
    ],
)
def test_a_detector_of_ones_own_exports_and_takes_a_threshold(mmevent, trained, tmp_path, monkeypatch, model, agrees):
    monkeypatch.chdir(tmp_path)
    Path('own.py').write_text(f'_base_ = [{str(trained / "config.py")!r}]\nmodel = {dict(model, _delete_=True)!r}\n')
    weights, threshold = untrained_checkpoint('own.py', 'own.pth'), ['--score-thr', 0.5]
    assert ('selection()' not in mmevent('export', 'own.py', weights, 'own.onnx').err) == agrees
    recording = trained / 'data/test/simulated_001_td.dat'
    mmevent('infer', 'own.py', weights, recording, '--out', 'torch', '--no-video', *threshold)
    mmevent('infer', 'own.onnx', recording, '--out', 'onnx', '--no-video', *threshold)
    mmevent('test', 'own.py', weights, '--out', 'test', '--work-dir', 'work', *threshold)
    found = {route: read_boxes(f'{route}/simulated_001_bbox.npy') for route in ('torch', 'test', 'onnx')}
    for route in ['test', 'onnx'][: 1 + agrees]:
        assert_same_boxes(found[route], found['torch'], 0.5, route)


def test_infer_tells_of_a_long_silence_and_of_boxes_without_a_track(mmevent, trained, tmp_path):
    events = open_events(trained / 'data/test/simulated_001_td.dat').read(0, 500_000)
    events.t[1:] += 8_000_000
    package.write_dat(tmp_path / 'a.dat', events, SIZE)
    flags = ['--out', tmp_path / 'out', '--no-video', '--tracker', 'high_score=1']
    warned = mmevent('infer', trained / 'model.pth', tmp_path / 'a.dat', *flags).err
    assert 'in which there is no event' in warned and 'strong enough to start a track' in warned


def test_a_converted_file_has_the_events_that_infer_would_read(mmevent, tmp_path):
    rows = as_rows(random_events(5000, start=1_700_000_000 * 10**6, stop=1_700_000_001 * 10**6))
    rows[2000:2600] = 0
    np.save(tmp_path / 'a.npy', np.rec.fromarrays(rows.T, names=list('txyp')))
    printed = mmevent('convert', 'events', tmp_path / 'a.npy', tmp_path / 'a.dat', '--sensor-size', '40x30')
    converted = open_events(tmp_path / 'a.dat')
    assert 'zeros' in printed.err
    assert (converted.read().t - converted.time_shift).tolist() == rows[rows[:, 0] > 0, 0].tolist()
