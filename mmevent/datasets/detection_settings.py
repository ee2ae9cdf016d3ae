"""From a config to the detection settings that it means, and from an exported file's settings back to a config."""

import inspect
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from mmdet.registry import MODELS
from mmengine.registry import DefaultScope

from mmevent.config.tree import detector_config
from mmevent.datasets.layouts import Layout
from mmevent.datasets.pipeline_steps import all_steps, build_steps
from mmevent.datasets.transforms import LoadPictures
from mmevent.runtime.picture_input import PictureInput
from mmevent.runtime.settings import FILE_OPTIONS, DetectionSettings
from mmevent.utils.errors import InputError
from mmevent.utils.registry import LAYOUTS, build
from mmevent.utils.typecheck import conform


def _test_cfg(model: Mapping[str, Any]) -> Any:
    """Find the settings that the detector's last head reads."""
    detector = detector_config(model)
    test_cfg = detector.get('test_cfg')
    if not test_cfg:
        head = detector.get('bbox_head') or {}
        test_cfg = head.get('test_cfg') or {}
    return test_cfg.get('rcnn', test_cfg)


def stated_threshold(model: Mapping[str, Any]) -> float | None:
    """Find the ``score_thr`` in a model's config."""
    return _test_cfg(model).get('score_thr')


def set_threshold(model: MutableMapping[str, Any], threshold: float) -> None:
    """Set ``score_thr`` in a model's config, if it has a place for it. Any model's detections are filtered as well."""
    detector = detector_config(model)
    kind = detector.get('type')
    if isinstance(kind, str):
        kind = MODELS.get(kind)
    if _test_cfg(model):
        _test_cfg(model)['score_thr'] = threshold
    elif kind is not None and 'test_cfg' in inspect.signature(kind).parameters:
        detector['test_cfg'] = dict(score_thr=threshold)


def frames_remembered(reset_memory: str, clip_length: int) -> int | None:
    """Tell after how many frames a model's ``reset_memory`` resets it, if ever."""
    return dict(frame=1, clip=clip_length).get(reset_memory)


def _picture_input(steps: Sequence[Callable]) -> PictureInput | None:
    """Tell which pictures a pipeline's steps give its model, if any."""
    inputs = [step.picture_input for step in all_steps(steps) if isinstance(step, LoadPictures)]
    if not inputs:
        return None
    if len(set(inputs)) > 1:
        raise InputError('The test pipeline has several LoadPictures with different settings. Keep one of them.')
    return inputs[0]


def settings_of(
    dataset: Mapping[str, Any],
    layout: Layout,
    reset_memory: str,
    threshold: float | None,
    classes: Sequence[str],
    steps: Sequence[Callable] | None = None,
) -> DetectionSettings:
    """Give the settings that a test on this dataset's config uses. ``layout`` and ``steps`` are built from it."""
    if steps is None:
        with DefaultScope.overwrite_default_scope('mmdet'):
            steps = build_steps(dataset.get('pipeline', ()))
    clip_length = conform('clip_length', dataset.get('clip_length', 1), int)
    return DetectionSettings(
        classes=tuple(classes),
        frame_period=int(layout.timeline.frame_period),
        window=layout.window,
        sensor_size=layout.sensor_size,
        pipeline=dataset.get('pipeline', ()),
        frames_remembered=frames_remembered(reset_memory, clip_length),
        score_threshold=threshold,
        picture_input=_picture_input(steps),
        **{name: getattr(layout, name) for name in FILE_OPTIONS},
    )


def _builds(layout: Mapping[str, Any]) -> bool:
    try:
        build(LAYOUTS, layout)
    except InputError:
        return False
    return True


def layout_with(layout: str | Mapping[str, Any], settings: DetectionSettings) -> dict[str, Any]:
    """Give a layout's config the period and the window of ``settings``. What it states about its own files stays."""
    if isinstance(layout, str):
        layout = dict(type=layout)
    changed = dict(layout)
    before = build(LAYOUTS, layout)
    if (before.timeline.frame_period, before.window) != (settings.frame_period, settings.window):
        for name in ('window', 'window_events', 'frames'):
            changed.pop(name, None)
        changed['frame_period'] = settings.frame_period
        if settings.window.grid:
            changed['frames'] = 'grid'
        elif settings.window.count:
            changed['window_events'] = settings.window.count
        elif settings.window.duration != settings.frame_period:
            changed['window'] = settings.window.duration
    for name in FILE_OPTIONS:
        with_option = {**changed, name: getattr(settings, name)}
        if changed.get(name) is None and _builds(with_option):  # Some layouts know how their files are read.
            changed = with_option
    return changed
