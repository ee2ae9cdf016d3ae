"""Turning ``--teacher`` into a teacher. A new kind is one more entry of ``_KINDS``, and is imported when used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mmevent.converters.published.resolving import names_published_weights
from mmevent.utils.errors import InputError
from mmevent.workflows.auto_label.picture_detectors import choosing
from mmevent.workflows.auto_label.teacher import Teacher


@dataclass(frozen=True)
class TeacherOptions:
    """What the user has said about the teacher. The names are those of ``auto_label``."""

    classes: Sequence[str] = ()
    config: str | Path | None = None
    cfg_options: Mapping[str, Any] | None = None
    device: str | None = None
    look_at: str | None = None
    detector_size: int | None = None
    mirror: bool = True
    backwards: bool = False


class _Kind(NamedTuple):
    """A kind of teacher: how the user names one, whether a name is of this kind, and how one is built."""

    usage: str
    recognises: Callable[[str, TeacherOptions], bool]
    build: Callable[[str, TeacherOptions], Teacher]


def _motion_teacher(name: str, options: TeacherOptions) -> Teacher:
    from mmevent.workflows.auto_label.motion.motion_teacher import MotionTeacher

    return MotionTeacher(options.classes)


def _is_own_model(name: str, options: TeacherOptions) -> bool:
    return Path(name).expanduser().is_file() or names_published_weights(name)


def _checkpoint_teacher(name: str, options: TeacherOptions) -> Teacher:
    from mmevent.workflows.auto_label.checkpoint_teacher import load_teacher

    return load_teacher(name, options)


# The first that recognises a name is taken.
_KINDS: list[_Kind] = [
    _Kind('motion', lambda name, options: name.casefold() == 'motion', _motion_teacher),
    _Kind('a Hugging Face id or the folder of such a model', choosing.is_hub_model, choosing.hub_teacher),
    _Kind("a checkpoint of MMDetection's with its --config", choosing.is_mmdet_model, choosing.mmdet_teacher),
    _Kind('a checkpoint or ONNX file of ours, or the name of published weights', _is_own_model, _checkpoint_teacher),
]


def build_teacher(name: str, options: TeacherOptions) -> Teacher:
    """Build the teacher that ``--teacher`` names."""
    for kind in _KINDS:
        if kind.recognises(name, options):
            if kind.build not in (choosing.hub_teacher, choosing.mmdet_teacher):
                choosing.refuse_own_options(name, options)
            if options.backwards and kind.build is not _checkpoint_teacher:
                raise InputError(f'--backwards is for a detector of ours, and not for {name}. Leave it out.')
            return kind.build(name, options)
    usages = ', or '.join(kind.usage for kind in _KINDS)
    raise InputError(f'--teacher {name} is not a teacher, or its file does not exist. Give {usages}.')
