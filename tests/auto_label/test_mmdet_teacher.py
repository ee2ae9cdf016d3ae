"""A detector of MMDetection as the teacher. The models are MMDetection's own, made small, with random weights."""

import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import MODELS

from mmevent import InputError, auto_label
from mmevent.workflows.auto_label.picture_detectors.mmdet_config import config_path, read_config
from mmevent.workflows.auto_label.teachers import TeacherOptions, build_teacher
from tests.auto_label.picture_cases import noise_picture, write_recording

RTMDET = 'mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py'
YOLOX = 'mmdet::yolox/yolox_nano_8xb8-300e_coco.py'
FASTER = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'
SMALL_RESNET = {'model.backbone.depth': 18, 'model.backbone.base_channels': 8, 'model.backbone.stem_channels': 8}
STEPS = 'test_dataloader.dataset.pipeline'
OPTIONS = {
    RTMDET: {'model.bbox_head.num_classes': 3, f'{STEPS}.1.scale': (128, 128), f'{STEPS}.2.size': (128, 128)},
    YOLOX: {'model.bbox_head.num_classes': 3, f'{STEPS}.1.scale': (128, 128)},
    FASTER: {**SMALL_RESNET, 'model.neck.in_channels': [8, 16, 32, 64], 'model.roi_head.bbox_head.num_classes': 3},
}
NAMES = ('car', 'person', 'truck')


def save_model(path, config, meta=None):
    torch.manual_seed(0)
    model = MODELS.build(read_config(config, OPTIONS[config]).model)
    for module in model.modules():  # With the statistics of one picture, the answers depend on the picture.
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    if config == RTMDET:
        torch.nn.init.constant_(model.bbox_head.rtm_reg[0].bias, 2)  # Boxes of a size that survives.
    if config != FASTER:
        model(model.data_preprocessor(dict(inputs=[torch.randint(256, (3, 128, 128)).byte()]))['inputs'])
    weights = {**model.state_dict(), 'data_preprocessor.mean': torch.zeros(3)}  # Published ones have this to spare.
    torch.save(dict(state_dict=weights, meta=dict(dataset_meta=dict(classes=NAMES)) if meta is None else meta), path)
    return path


def teacher_of(path, config, classes=('vehicle=car,truck',), changes=None, **options):
    changed = {**OPTIONS[config], **(changes or {})}
    return build_teacher(str(path), TeacherOptions(classes, config=config, cfg_options=changed, **options))


@pytest.fixture(scope='module')
def yolox(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp('yolox') / 'yolox.pth', YOLOX)


@pytest.mark.parametrize('config', [YOLOX, pytest.param(RTMDET, marks=pytest.mark.slow)])
def test_the_boxes_are_mmdetections_own_also_in_a_batch(tmp_path, config):
    path = save_model(tmp_path / 'model.pth', config)
    pictures = [noise_picture(seed=seed) for seed in range(2)]
    stock = init_detector(config_path(config), str(path), 'coco', 'cpu', OPTIONS[config])
    for picture, found in zip(pictures, teacher_of(path, config).detector.detect(pictures)):
        expected = inference_detector(stock, picture).pred_instances.numpy()
        expected = expected[(expected.labels != 1) & (expected.scores >= 0.01)]
        assert len(expected) and not found.labels.any()
        np.testing.assert_allclose(found.scores[:5], expected.scores[:5], atol=1e-4)
        np.testing.assert_allclose(found.corners[:5], expected.bboxes[:5], atol=0.05)


@pytest.mark.slow
def test_another_size_is_shown_and_the_boxes_stay_in_the_pictures_pixels(tmp_path):
    detector = teacher_of(save_model(tmp_path / 'model.pth', RTMDET), RTMDET, NAMES, detector_size=200).detector
    shapes = []
    detector.model.backbone.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[2:]))
    [found] = detector.detect([noise_picture()])
    assert shapes == [(224, 320)]
    assert 64 < found.corners.max() <= 320 * 96 / 300 + 0.01


@pytest.mark.slow
def test_the_command_takes_a_config_and_says_who_labelled(yolox, tmp_path, mmevent):
    recording = write_recording(tmp_path, [noise_picture()] * 2, [100_000, 200_000])
    teacher = '--teacher', yolox, '--config', YOLOX, '--cfg-options', 'model.bbox_head.num_classes=3'
    printed = mmevent('labels', 'auto', recording, *teacher, '--classes', 'Person', '--out', tmp_path / 'labels')
    assert 'yolox.pth' in printed.out and (tmp_path / 'labels/walk_bbox.npy').exists()


@pytest.mark.slow
def test_wrong_pairs_of_config_and_checkpoint_are_refused(yolox, tmp_path):
    with pytest.raises(InputError, match='It knows: car, person, truck'):
        teacher_of(yolox, YOLOX, ['bus'])
    with pytest.raises(InputError, match="does not fit the config's model"):
        teacher_of(yolox, RTMDET)
    with pytest.raises(InputError, match="does not fit the config's model: the file lacks"):
        teacher_of(yolox, YOLOX, changes={'model.bbox_head.stacked_convs': 3})
    with pytest.raises(InputError, match=r'absent\.pth does not exist'):
        teacher_of(tmp_path / 'absent.pth', YOLOX)
    nameless = save_model(tmp_path / 'nameless.pth', YOLOX, meta={})
    with pytest.raises(InputError, match='they give 80 names'):
        teacher_of(nameless, YOLOX)
    assert teacher_of(nameless, YOLOX, changes={'test_dataloader.dataset.metainfo': dict(classes=NAMES)})


@pytest.mark.slow
def test_a_head_that_needs_a_compiled_operator_says_so(tmp_path):
    recording = write_recording(tmp_path, [noise_picture()], [100_000])
    teacher = teacher_of(save_model(tmp_path / 'model.pth', FASTER), FASTER, detector_size=64)
    with pytest.raises(InputError, match='needs the compiled operator roi_align'):
        auto_label(recording, tmp_path / 'labels', teacher=teacher)
