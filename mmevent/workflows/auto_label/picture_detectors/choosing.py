"""Telling whether ``--teacher`` names a picture detector, and making the teacher. Heavy imports come last."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from mmevent.utils.errors import InputError, check_choice, check_range
from mmevent.workflows.auto_label.picture_detectors import hub_files
from mmevent.workflows.auto_label.picture_detectors.class_choice import ClassChoice
from mmevent.workflows.auto_label.picture_teacher import PICTURES, RECONSTRUCTION, PictureTeacher

if TYPE_CHECKING:
    from mmevent.workflows.auto_label.teachers import TeacherOptions

_HUB_ID = re.compile(r'\w[\w.-]*/\w[\w.-]*')
_FILE_SUFFIXES = ('.pth', '.pt', '.ckpt', '.bin', '.tar', '.safetensors', '.onnx', '.py')


def is_hub_model(name: str, options: 'TeacherOptions') -> bool:
    """Whether a name is that of a model's folder, or has the form of a Hugging Face id."""
    path = Path(name).expanduser()
    if path.exists():
        return (path / hub_files.CONFIG).is_file()
    return bool(_HUB_ID.fullmatch(name)) and path.suffix.lower() not in _FILE_SUFFIXES


def is_mmdet_model(name: str, options: 'TeacherOptions') -> bool:
    """Whether the config that goes with a checkpoint is that of a picture detector."""
    if options.config is None:
        return False
    from mmevent.workflows.auto_label.picture_detectors.mmdet_config import is_for_pictures

    return is_for_pictures(options.config)


def refuse_own_options(name: str, options: 'TeacherOptions') -> None:
    """Refuse, for another kind of teacher, what only a picture detector understands."""
    if options.look_at is not None or options.detector_size is not None:
        raise InputError(f'--look-at and --detector-size are for a picture detector, not for {name}. Leave them out.')
    if any('=' in entry for entry in options.classes):
        raise InputError(f'Only a picture detector joins classes with "=". Give {name} plain names as --classes.')


def _checked_choice(name: str, options: 'TeacherOptions') -> ClassChoice:
    """The user's classes, once the options that all picture detectors share are found sound."""
    if options.look_at is not None:
        check_choice('look_at', options.look_at, (PICTURES, RECONSTRUCTION))
    if options.detector_size is not None:
        check_range('detector_size', options.detector_size, 32, 4096)
    if not options.classes:
        raise InputError(f'Say what {name} should find, for example with --classes person vehicle=car,truck,bus.')
    return ClassChoice.parse(options.classes)


def hub_teacher(name: str, options: 'TeacherOptions') -> PictureTeacher:
    """The teacher for a Hugging Face id or a model's folder."""
    choice = _checked_choice(name, options)
    if options.config is not None or options.cfg_options:
        raise InputError(f'{name} has its own settings. Leave out --config and --cfg-options.')
    hub_files.require_extra(name)
    settings = hub_files.read_settings(name)
    from mmevent.workflows.auto_label.picture_detectors.hub_detector import load_hub_detector

    detector = load_hub_detector(name, settings, choice, options.detector_size, options.device)
    return PictureTeacher(detector, choice, options.look_at, options.mirror)


def mmdet_teacher(name: str, options: 'TeacherOptions') -> PictureTeacher:
    """The teacher for a checkpoint of MMDetection with its config."""
    choice = _checked_choice(name, options)
    from mmevent.workflows.auto_label.picture_detectors.mmdet_detector import MMDetDetector

    assert options.config is not None
    detector = MMDetDetector(options.config, name, options.cfg_options, choice, options.detector_size, options.device)
    return PictureTeacher(detector, choice, options.look_at, options.mirror)
