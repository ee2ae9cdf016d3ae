"""Three channels may be colours or time bins. A model treats them as what they are, and knows what it learnt from."""

import json

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS

from mmevent import ClipIndex, DataWarning, InputError, StreamingDetector
from mmevent.apis.onnx_metadata import describe
from mmevent.checkpoints.frame_record import compare_with_checkpoint
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.engine import build_loader
from mmevent.models.data_preprocessor import question_stock_preprocessor
from mmevent.visualization.writers import video_writer
from tests.datasets import trees
from tests.helpers import collate, dataset, pipeline
from tests.models.stock import stock_detector

BINS = dict(type='VoxelGrid', bins=3)
MEAN, STD = [123.0, 116.0, 103.0], [58.0, 57.0, 57.0]
COLOURS = dict(type='DetDataPreprocessor', mean=MEAN, std=STD, bgr_to_rgb=True, pad_size_divisor=16)


def colour_detector():
    return dict(stock_detector('YOLOX'), data_preprocessor=COLOURS)


def wrapped(**options):
    return dict(type='DetectorWithMemory', detector=colour_detector(), memory=None, **options)


def as_colours(frames):
    return (frames.flip(-3) - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)


def test_the_channels_decide_batch_by_batch(simulated, tmp_path):
    trees.coco(tmp_path, trees.coco_content())
    events = dataset(simulated, 'test', pipeline=pipeline(representation=BINS))[ClipIndex(0, 0, 2)]
    pictures = dataset(tmp_path, 'train', layout='coco', pipeline=pipeline(representation=None))[ClipIndex(0, 0, 2)]
    preprocessor = MODELS.build(wrapped()).data_preprocessor
    with pytest.warns(DataWarning, match='hold events, so they are not normalised'):
        assert torch.equal(preprocessor(collate([events]))['inputs'][0], events['inputs'].float())
    torch.testing.assert_close(preprocessor(collate([pictures]))['inputs'][0], as_colours(pictures['inputs']))
    with pytest.raises(InputError, match='both pictures and events'):
        preprocessor(collate([events, pictures]))


@pytest.mark.parametrize('saved', ['with the flag', 'without the flag', 'bare'])
def test_weights_get_their_events_as_they_were_trained(simulated, tmp_path, saved):
    config = colour_detector() if saved == 'bare' else wrapped()
    item = dataset(simulated, 'test', pipeline=pipeline(representation=BINS))[ClipIndex(0, 0, 1)]
    weights = MODELS.build(config).state_dict()
    if saved == 'without the flag':
        del weights['takes_events_as_colours']
    torch.save(dict(state_dict=weights), tmp_path / 'a.pth')
    cfg = load_config('convlstm_demo', {'setup.representation': BINS})
    cfg.model = config
    detector = StreamingDetector(cfg, tmp_path / 'a.pth')
    is_spared = saved == 'with the flag'
    with pytest.warns(
        DataWarning, match='are not normalised' if is_spared else 'are normalised or reversed as colours'
    ):
        stream = detector.stream()
    expected = item['inputs'].float() if is_spared else as_colours(item['inputs'])
    torch.testing.assert_close(detector.model.data_preprocessor(collate([item]))['inputs'][0], expected)
    description = describe(detector, stream)
    assert description.get('mean') == (None if is_spared else MEAN)
    assert ('bgr_to_rgb' in description['unsupported']) != is_spared
    if saved == 'without the flag':  # A run that goes on from it keeps to that.
        assert detector.model.state_dict()['takes_events_as_colours']


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_weights_for_other_channels_are_not_taken_for_those_of_colours():
    model = MODELS.build(wrapped())
    model.load_state_dict(MODELS.build(wrapped(in_channels=4)).state_dict())
    assert model.data_preprocessor.spares_events


def test_a_model_of_pictures_is_refused_for_events_except_in_training(simulated, colour_video):
    pictures = dataset(colour_video, 'train', layout='coco', pipeline=pipeline(representation=None))
    checkpoint = dict(meta=dict(mmevent_frames=record_of_dataset(pictures)))
    with pytest.raises(InputError, match='trained on ordinary pictures'):
        compare_with_checkpoint(record_of_dataset(dataset(simulated, 'test', test_mode=True)), checkpoint, 'a.pth')
    with pytest.warns(DataWarning, match='trained with pictures, not events'):
        compare_with_checkpoint(record_of_dataset(dataset(simulated, 'val')), checkpoint, 'a.pth')


def test_a_bare_detector_keeps_its_own_preprocessor_and_says_so(simulated):
    preprocessor = MODELS.build(COLOURS)
    question_stock_preprocessor(preprocessor)
    item = dataset(simulated, 'test', pipeline=pipeline(representation=BINS, pack='PackFrameInputs'))[0]
    with pytest.warns(DataWarning, match='are normalised or reversed as colours') as caught:
        for _ in range(2):
            torch.testing.assert_close(preprocessor(collate([item]))['inputs'][0], as_colours(item['inputs']))
    assert len(caught) == 1


@pytest.fixture
def colour_video(tmp_path):
    """Two videos at 30 frames a second, with every third frame labelled."""
    root, images = tmp_path / 'data', []
    (root / 'train').mkdir(parents=True)
    for video in (1, 2):
        with video_writer(root / f'train/{video}.webm', 30) as append:
            for number in range(7):
                append(np.full((48, 64, 3), (20 * number, 90, 200), np.uint8))
        images += [dict(id=10 * video + number, video_id=video, frame_id=number) for number in (0, 3, 6)]
    content = dict(
        videos=[dict(id=video, file_name=f'{video}.webm') for video in (1, 2)],
        images=images,
        annotations=[dict(image_id=image['id'], category_id=1, bbox=[4, 5, 30, 20]) for image in images],
        categories=[dict(id=1, name='dog')],
    )
    (root / 'train.json').write_text(json.dumps(content))
    return root


@pytest.mark.slow
def test_init_trains_on_colour_video_and_the_model_refuses_events(mmevent, colour_video, simulated, tmp_path):
    config, weights = tmp_path / 'mine.py', tmp_path / 'work/iter_2.pth'
    mmevent('init', colour_video, '--from', 'convlstm_demo', '--out', config, '--iters', 2)
    assert 'warning' not in mmevent('train', config, '--work-dir', weights.parent).err.lower()
    record = read_checkpoint(weights)['meta']['mmevent_frames']
    assert (record['content'], record['frame_period'], record['representations']) == ('pictures', 33_333, [])
    assert 'trained with' not in mmevent('test', config, weights, '--work-dir', tmp_path / 'tested').err
    recording = simulated / 'test/simulated_000_td.dat'
    assert 'pictures' in mmevent('infer', weights, recording, '--out', tmp_path / 'out', status=1).err

    events = tmp_path / 'events.py'
    setup = dict(data_root=str(simulated), representation=BINS, max_iters=2)
    events.write_text(f"_base_ = ['mmevent::convlstm/convlstm_demo.py']\nsetup = {setup}\n")
    one_class = ['--cfg-options', 'model.bbox_head.num_classes=1']
    for command in (['test', events, weights, '--work-dir'], ['infer', events, weights, recording, '--out']):
        assert 'trained on ordinary pictures' in mmevent(*command, tmp_path / 'out', *one_class, status=1).err
    tuning = mmevent('train', events, '--work-dir', tmp_path / 'tuned', '--cfg-options', f'load_from={weights}')
    assert 'trained with pictures, not events' in tuning.err

    checkpoint = read_checkpoint(weights)  # As it was written before the record had a word for pictures.
    del checkpoint['meta']['mmevent_frames']['content']
    checkpoint['meta']['mmevent_frames']['version'] = 1
    torch.save(checkpoint, tmp_path / 'old.pth')
    with pytest.warns(DataWarning, match='may not show events'):
        StreamingDetector(events, tmp_path / 'old.pth', options={'model.bbox_head.num_classes': 1})


@pytest.mark.parametrize('base', ['recurrent_yolox_vtei_gen1', 'yolox_with_memory_demo'])
@pytest.mark.parametrize(('layout', 'channels'), [('coco', 3), ('rvt', 20)])
def test_init_fits_any_base_to_stored_frames(mmevent, tmp_path, base, layout, channels):
    if layout == 'coco':
        trees.coco(tmp_path / 'data', trees.coco_content())
    else:
        trees.rvt(tmp_path / 'data', 'train')
    mmevent('init', tmp_path / 'data', '--from', base, '--out', tmp_path / 'mine.py')
    cfg = load_config(tmp_path / 'mine.py', {'setup.clip_length': 1, 'train_dataloader.num_workers': 0})
    assert 'EventPolarity' not in str(cfg.train_dataloader)
    item, model = build_loader(cfg, 'train').dataset[0], MODELS.build(cfg.model)
    assert item['inputs'].shape[1] == channels
    assert model(**model.data_preprocessor(collate([item])), mode='loss')


def test_a_video_comes_at_its_own_rate(mmevent, colour_video):
    stored = pipeline(representation=None)
    times = dataset(colour_video, 'train', layout='coco', pipeline=stored).recordings[0].frame_times
    assert times[:3].tolist() == [33_333, 66_667, 100_000]
    split = json.loads(mmevent('inspect', colour_video, '--json').out)['splits']['train']
    assert (split['frame_rate_hz'], split['duration_s']) == pytest.approx((30, 14 / 30), abs=1e-3)
    with pytest.warns(DataWarning, match='30 frames a second, but frame_period=50000 takes it for 20'):
        slowed = dataset(colour_video, 'train', layout=dict(type='coco', frame_period=50_000), pipeline=stored)
    assert slowed.recordings[0].frame_times[0] == 50_000


def test_pictures_are_events_only_if_the_layout_says_so(colour_video):
    steps = pipeline(representation=BINS)
    with pytest.warns(DataWarning, match='holds ordinary pictures, but RenderClip names a representation'):
        assert dataset(colour_video, 'train', layout='coco', pipeline=steps)[0]['data_samples'].content == 'pictures'
    stored = dataset(colour_video, 'train', layout=dict(type='coco', content='events'), pipeline=steps)
    assert stored[0]['data_samples'].content == 'events'
