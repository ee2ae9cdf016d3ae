"""Hugging Face's detectors as teachers. ``test_hub_teacher.py`` runs these where transformers can be imported.

All models but one are tiny and random. The library's own way of running each gives the expected boxes.
"""

import json
import os
import shutil
import string
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from mmevent import InputError, read_boxes
from mmevent.labels.boxes import corner_overlaps, corners_of, is_ignored
from mmevent.workflows.auto_label.picture_detectors import hub_files
from mmevent.workflows.auto_label.teachers import TeacherOptions, build_teacher
from tests.auto_label.picture_cases import noise_picture, write_recording
from tests.helpers import run

NAMES = dict(enumerate(['car', 'Person', 'truck']))
PICTURES = [noise_picture(seed=seed) for seed in range(2)]
SIZE = dict(shortest_edge=96, longest_edge=200)
SQUARE = dict(height=64, width=64)
RESNET = dict(model_type='resnet', embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1, 1, 1, 1])
LAYERS = dict(d_model=32, encoder_layers=1, decoder_layers=2, encoder_ffn_dim=16, decoder_ffn_dim=16, num_queries=6)
BLOCKS = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)


def save(folder, model_class, config, processor):
    torch.manual_seed(0)
    model = model_class(config).eval()
    with torch.no_grad():  # Fresh heads give one answer for all queries.
        for name, parameter in model.named_parameters():
            if parameter.ndim > 1 and 'backbone' not in name:
                parameter.normal_(std=parameter[0].numel() ** -0.5)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def detector_of(folder, *classes, **options):
    return build_teacher(str(folder), TeacherOptions(classes, **options)).detector


def rgb(picture):
    return Image.fromarray(picture[..., ::-1].copy())


def assert_same(found, expected, labels):
    assert len(expected['scores']) > 1
    np.testing.assert_allclose(found.scores, expected['scores'], atol=1e-4)
    np.testing.assert_allclose(found.corners, expected['boxes'], atol=0.02)
    assert found.labels.tolist() == labels


@pytest.fixture(scope='module')
def detr(tmp_path_factory):
    folder = tmp_path_factory.mktemp('detr')
    config = transformers.DetrConfig(backbone_config=dict(RESNET, out_features=['stage4']), id2label=NAMES, **LAYERS)
    return folder, *save(
        folder, transformers.DetrForObjectDetection, config, transformers.DetrImageProcessor(size=SIZE)
    )


@pytest.fixture
def copied(detr, tmp_path):
    return shutil.copytree(detr[0], tmp_path / 'model')


def change_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@torch.no_grad()
def test_detr_gives_the_librarys_boxes_and_adds_up_joined_classes(detr):
    folder, model, processor = detr
    apart = detector_of(folder, 'truck', 'person', 'CAR').detect(PICTURES)
    joined = detector_of(folder, 'vehicle=car,truck').detect(PICTURES)
    for number, picture in enumerate(PICTURES):
        outputs = model(**processor(images=rgb(picture), return_tensors='pt'))
        [expected] = processor.post_process_object_detection(outputs, 0.01, [(64, 96)])
        assert_same(apart[number], expected, (2 - expected['labels']).tolist())
        np.testing.assert_allclose(joined[number].scores, outputs.logits[0].softmax(1)[:, [0, 2]].sum(1), atol=1e-4)


@pytest.mark.parametrize(
    ('wish', 'least', 'shape'), [(None, 480, (96, 144)), (None, 80, (80, 120)), (160, 80, (160, 240))]
)
def test_the_size_that_is_shown(detr, wish, least, shape):
    detector = detector_of(detr[0], 'car', detector_size=wish)
    shapes = []
    detector.model.register_forward_pre_hook(
        lambda _, __, inputs: shapes.append(inputs['pixel_values'].shape[2:]), with_kwargs=True
    )
    detector.detect(PICTURES, least)
    assert shapes == [shape]


@torch.no_grad()
def test_a_detector_with_a_score_for_each_class(tmp_path):
    backbone = dict(RESNET, model_type='rt_detr_resnet', out_indices=[2, 3, 4])
    sizes = dict(encoder_in_channels=[8, 16, 16], encoder_hidden_dim=32, decoder_in_channels=[32] * 3)
    config = transformers.RTDetrConfig(backbone_config=backbone, id2label=NAMES, **LAYERS, **sizes)
    processor = transformers.RTDetrImageProcessor(size=SQUARE)
    model, _ = save(tmp_path, transformers.RTDetrForObjectDetection, config, processor)
    [found] = detector_of(tmp_path, 'person', 'vehicle=car,truck').detect(PICTURES[:1])
    outputs = model(**processor(images=rgb(PICTURES[0]), return_tensors='pt'))
    [expected] = processor.post_process_object_detection(outputs, 0.01, [(64, 96)])
    assert_same(found, expected, (expected['labels'] != 1).int().tolist())
    with pytest.raises(InputError, match='one size of its own'):
        detector_of(tmp_path, 'car', detector_size=100)


@pytest.mark.parametrize('kind', ['OwlViT', 'Owlv2'])
@torch.no_grad()
def test_owl_takes_any_words(tmp_path, kind):
    letters = [letter + end for end in ('', '</w>') for letter in string.ascii_lowercase]
    vocabulary = {token: number for number, token in enumerate(['!', *letters, '<|startoftext|>', '<|endoftext|>'])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token='!', model_max_length=24)
    config = getattr(transformers, f'{kind}Config')(
        text_config=dict(BLOCKS, vocab_size=len(vocabulary), max_position_embeddings=24),
        vision_config=dict(BLOCKS, image_size=64, patch_size=16),
        projection_dim=16,
    )
    pictures = getattr(transformers, f'{kind}ImageProcessor')(size=SQUARE)
    processor = getattr(transformers, f'{kind}Processor')(pictures, tokenizer)
    model, _ = save(tmp_path, getattr(transformers, f'{kind}ForObjectDetection'), config, processor)
    words = [['a photo of a red fox', 'a photo of a drone', 'a photo of a kite']]
    for picture, found in zip(PICTURES, detector_of(tmp_path, 'Red_fox', 'flyer=drone,kite').detect(PICTURES)):
        outputs = model(**processor(images=rgb(picture), text=words, return_tensors='pt'))
        [expected] = processor.post_process_grounded_object_detection(outputs, 0.01, [(64, 96)])
        assert_same(found, expected, expected['labels'].clamp(max=1).tolist())
    with pytest.raises(InputError, match='too long'):
        detector_of(tmp_path, 'a bird that has a very long name')


@torch.no_grad()
def test_grounding_dino_scores_each_class_by_its_own_tokens(tmp_path):
    tokens = ['[PAD]', '[UNK]', 'red', 'fox', 'dr', '##one', 'kite']
    vocabulary = {token: number for number, token in enumerate(tokens)}
    vocabulary.update({'[MASK]': 100, '[CLS]': 101, '[SEP]': 102, '.': 1012})  # The model knows these numbers.
    config = transformers.GroundingDinoConfig(
        backbone_config=dict(RESNET, out_features=['stage2', 'stage3', 'stage4']),
        text_config=dict(BLOCKS, model_type='bert', vocab_size=1100),
        **LAYERS,
    )
    pictures = transformers.GroundingDinoImageProcessor(size=SIZE)
    processor = transformers.GroundingDinoProcessor(pictures, transformers.BertTokenizer(vocab=vocabulary))
    model, _ = save(tmp_path, transformers.GroundingDinoForObjectDetection, config, processor)
    inputs = processor(images=rgb(PICTURES[1]), text='red fox. drone. kite.', return_tensors='pt')
    assert inputs['input_ids'].tolist() == [[101, 2, 3, 1012, 4, 5, 1012, 6, 1012, 102]]
    outputs = model(**inputs)
    [expected] = processor.post_process_grounded_object_detection(outputs, threshold=-1, target_sizes=[(64, 96)])
    chances = outputs.logits[0].sigmoid()
    scores, labels = torch.stack([chances[:, [1, 2]].amax(1), chances[:, [4, 5, 7]].amax(1)]).max(0)
    kept = scores >= 0.01
    found = detector_of(tmp_path, 'red fox', 'flyer=drone,kite').detect(PICTURES)[1]
    assert_same(found, dict(scores=scores[kept], boxes=expected['boxes'][kept]), labels[kept].tolist())


def test_other_weights_in_the_same_folder_are_another_teacher(copied):
    before = detector_of(copied, 'car').describe()
    assert detector_of(copied, 'car').describe() == before
    weights = load_file(copied / 'model.safetensors')
    save_file({key: value + 1 for key, value in weights.items()}, copied / 'changed')
    (copied / 'changed').replace(copied / 'model.safetensors')
    assert detector_of(copied, 'car').describe() != before


def test_a_models_own_code_is_not_run(copied):
    (copied / 'own.py').write_text(f'open({str(copied / "ran")!r}, "w")')
    own = dict.fromkeys(('AutoConfig', 'AutoModelForObjectDetection', 'AutoImageProcessor'), 'own.Own')
    change_json(copied / 'config.json', auto_map=own, _attn_implementation_internal='own', attn_implementation='own')
    change_json(copied / 'preprocessor_config.json', auto_map=own)
    assert len(detector_of(copied, 'car').detect(PICTURES)) == 2
    change_json(copied / 'config.json', model_type='own')
    with pytest.raises(InputError, match="type 'own', which is not an object detector"):
        detector_of(copied, 'car')
    assert not (copied / 'ran').exists()


def without_head(folder):
    weights = load_file(folder / 'model.safetensors')
    save_file({key: value for key, value in weights.items() if 'bbox_predictor' not in key}, folder / 'changed')
    (folder / 'changed').replace(folder / 'model.safetensors')


@pytest.mark.parametrize(
    ('spoil', 'message'),
    [
        (lambda folder: (folder / 'model.safetensors').rename(folder / 'pytorch_model.bin'), 'no model.safetensors'),
        (lambda folder: (folder / 'model.safetensors').write_bytes(b'cut'), 'truncated'),
        (lambda folder: (folder / 'config.json').write_text('{'), 'is not JSON'),
        (lambda folder: (folder / 'preprocessor_config.json').unlink(), 'no preprocessor_config.json'),
        (lambda folder: change_json(folder / 'config.json', model_type='vit'), 'not an object detector'),
        (lambda folder: change_json(folder / 'config.json', d_model=64), 'cannot be loaded'),
        (lambda folder: change_json(folder / 'config.json', id2label={'0': 'bus'}), 'It knows: bus'),
        (without_head, 'boxes would be random'),
    ],
)
def test_an_unusable_model_is_explained(copied, spoil, message):
    spoil(copied)
    with pytest.raises(InputError, match=message):
        detector_of(copied, 'car')


def test_a_gpu_is_taken_by_itself_with_batches(detr):
    detector = detector_of(detr[0], 'car')
    assert (detector.model.device.type == 'cuda') == (detector.batch_size > 1) == torch.cuda.is_available()
    assert detector_of(detr[0], 'car', device='cpu').model.device.type == 'cpu'


def test_a_device_that_is_not_there(detr):
    with pytest.raises(InputError, match='The device cuda:99 cannot be used'):
        detector_of(detr[0], 'car', device='cuda:99')


class EmptyHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(404)
        self.send_header('X-Error-Code', 'EntryNotFound' if 'dataset' in self.path else 'RepoNotFound')
        self.end_headers()


ASK_THE_HUB = """
from huggingface_hub import constants
from mmevent.workflows.auto_label.picture_detectors.hub_files import InputError, read_settings
for name in ('someone/typo', 'someone/dataset', 'someone/offline'):
    constants.HF_HUB_OFFLINE = 'offline' in name
    try:
        read_settings(name)
    except InputError as error:
        print(error)
"""


def test_a_wrong_id_and_no_network(tmp_path, monkeypatch):
    with HTTPServer(('127.0.0.1', 0), EmptyHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv('HF_ENDPOINT', f'http://127.0.0.1:{server.server_port}')
        monkeypatch.setenv('NO_PROXY', '127.0.0.1')
        monkeypatch.setenv('HF_HOME', str(tmp_path))
        printed = run([sys.executable, '-c', ASK_THE_HUB])
        server.shutdown()
    assert 'someone/typo is neither a folder nor a model on Hugging Face' in printed
    assert 'someone/dataset has no config.json' in printed
    assert 'hf download someone/offline --local-dir' in printed


def test_the_real_detr_finds_the_cars_of_a_real_recording(shared, tmp_path, mmevent):
    try:
        hub_files.model_folder('facebook/detr-resnet-50')
    except InputError as error:
        if os.environ.get('MMEVENT_EXPECT_TEACHERS'):
            raise
        pytest.skip(str(error))
    road = shared / 'samples/road'
    teacher = '--teacher', 'facebook/detr-resnet-50', '--classes', 'person', 'vehicle=car,truck,bus'
    mmevent('labels', 'auto', road / 'road.aedat4', *teacher, '--period', 1_600_000, '--no-mirror', '--out', tmp_path)
    boxes = read_boxes(tmp_path / 'road_bbox.npy')
    truth = np.loadtxt(road / 'moving_cars.csv', delimiter=',', skiprows=1)
    assert len(set(boxes['t'])) == 2
    for time in set(boxes['t']):
        cars = truth[truth[:, 1] == time, 3:]
        vehicles = boxes[(boxes['t'] == time) & (boxes['class_id'] == 1) & ~is_ignored(boxes)]
        overlaps = corner_overlaps(np.c_[cars[:, :2], cars[:, :2] + cars[:, 2:]], corners_of(vehicles))
        assert len(cars) >= 2 and (overlaps.max(1) > 0.5).all()
    assert not {'timm', 'torchvision'} & set(sys.modules)


def test_training_and_inference_work_beside_the_extra(detr, simulated, tmp_path, mmevent):
    recording = write_recording(tmp_path, PICTURES, [100_000, 200_000])
    mmevent('labels', 'auto', recording, '--teacher', detr[0], '--classes', 'car', '--out', tmp_path / 'labels')
    short = 'train_cfg.max_iters=2', 'train_dataloader.batch_size=1', 'train_dataloader.num_workers=1'
    mmevent('train', 'convlstm_demo', '--work-dir', tmp_path, '--cfg-options', f'data_root={simulated}', *short)
    recording = simulated / 'test/simulated_001_td.dat'
    mmevent('infer', tmp_path / 'iter_2.pth', recording, '--out', tmp_path / 'found', '--no-video')
    assert (tmp_path / 'found/simulated_001_bbox.npy').exists()


WITH_AN_OLD_TORCH = """
import importlib.metadata, sys
version = importlib.metadata.version
importlib.metadata.version = lambda name: '2.1.0' if name == 'torch' else version(name)
import transformers
importlib.metadata.version = version
import mmevent, mmdet.models
try:
    mmevent.auto_label(sys.argv[1], sys.argv[2], teacher=sys.argv[3], classes=['car'])
except mmevent.InputError as error:
    print(error)
"""


def test_a_torch_that_is_too_old_for_transformers_costs_only_the_teacher(detr, tmp_path):
    recording = write_recording(tmp_path, PICTURES, [100_000, 200_000])
    printed = run([sys.executable, '-c', WITH_AN_OLD_TORCH, recording, tmp_path / 'labels', detr[0]])
    assert 'needs a newer torch' in printed
