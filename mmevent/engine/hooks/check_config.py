"""Hooks that stop a run at its start if its config cannot work."""

from typing import Any

from mmdet.engine.hooks import YOLOXModeSwitchHook
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.compat.runner_state import bare_model
from mmevent.config.tree import SETUP_KEYS
from mmevent.datasets.concat.classes import are_numbered
from mmevent.datasets.concat.dataset import ConcatEventDataset
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.evaluation.metric import NEEDS_BOXES, EventDetMetric
from mmevent.labels.class_lists import lists_agree
from mmevent.models import ClipDetector, ClipModel
from mmevent.models.backbones.picture_carrier import question_carried_frames
from mmevent.utils.errors import InputError


def _check_same_classes(training: Any, validation: Any) -> None:
    """Refuse a validation that numbers the classes otherwise, as joining other parts than the training's may."""
    if validation is None or not any(isinstance(each, ConcatEventDataset) for each in (training, validation)):
        return
    trained, scored = [getattr(each, 'metainfo', {}).get('classes', ()) for each in (training, validation)]
    if not lists_agree(trained, scored) and not are_numbered(trained) and not are_numbered(scored):
        raise InputError(
            f'Training has the classes {tuple(trained)}, and validation {tuple(scored)}, so their ids differ. Make '
            'both datasets a ConcatEventDataset, if need be of one part, and list all classes in setup.classes.'
        )


class CheckHooksHook(Hook):
    """Refuses at the start a hook or a metric that would fail only late in the run, and questions the frames."""

    def before_run(self, runner: Runner) -> None:
        model = bare_model(runner)
        lacks_boxes = isinstance(model, ClipModel) and not isinstance(model, ClipDetector)
        metrics = getattr(getattr(runner.val_loop, 'evaluator', None), 'metrics', ())
        if lacks_boxes and any(isinstance(metric, EventDetMetric) for metric in metrics):
            raise InputError(NEEDS_BOXES)
        switches_mode = any(isinstance(hook, YOLOXModeSwitchHook) for hook in runner.hooks)
        dataset = runner.train_dataloader.dataset
        _check_same_classes(dataset, getattr(getattr(runner.val_loop, 'dataloader', None), 'dataset', None))
        question_carried_frames(model, record_of_dataset(dataset))
        if switches_mode and not hasattr(dataset, 'update_skip_type_keys'):
            raise InputError(
                "YOLOXModeSwitchHook turns off the Mosaic and MixUp of MMDetection's MultiImageMixDataset, and the "
                f'training data here is of the class {type(dataset).__name__}. Take the hook out of custom_hooks. '
                'To train with a mosaic, put ClipMosaic into the pipeline.'
            )


@HOOKS.register_module()
class CheckSetupHook(Hook):
    """Stops a run whose config still has its ``setup``, which only ``load_config`` applies.

    Example:
        >>> default_hooks = dict(setup=dict(type='CheckSetupHook'))
    """

    def before_run(self, runner: Runner) -> None:
        setup = runner.cfg.get('setup')
        if isinstance(setup, dict) and any(key in setup for key in SETUP_KEYS):
            raise InputError(
                "The config's setup was not applied. Load it with mmevent.load_config in place of Config.fromfile, "
                'or flatten it first: mmevent config mine.py > flat.py'
            )
        bare_model(runner).mmevent_config = runner.cfg  # From this, detect() learns how the model's frames are made.
