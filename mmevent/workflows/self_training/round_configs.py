"""The config of each round, made from the user's."""

import copy
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config import dataset_configs
from mmevent.config.parts import datasets_of, dicts_below
from mmevent.config.tree import default_hook_config, type_name
from mmevent.utils.errors import InputError
from mmevent.workflows.self_training.training_data import TrainingData, with_every_label

SHIFT_AND_ZOOM = dict(type='ClipRandomAffine', prob=0.8, translate=0.1, scale=(0.75, 1.33))
_SHIFTING_STEPS = ('ClipRandomAffine', 'ClipRandomZoom', 'ClipMinIoURandomCrop')


def add_shift_and_zoom(cfg: Config) -> bool:
    """Let each training pipeline that has no such step shift and zoom its clips. Tell whether any was changed.

    Without it, a model learns a few frames by heart.
    """
    has_changed = False
    for dataset in dataset_configs(cfg.train_dataloader):
        steps = list(dataset.get('pipeline') or ())
        if any(type_name(step) in _SHIFTING_STEPS for _, step in dicts_below(steps, '')):
            continue
        for position, step in enumerate(steps):
            if any(type_name(part) == 'RenderClip' for _, part in dicts_below(step, '')):
                dataset['pipeline'] = [*steps[:position], dict(SHIFT_AND_ZOOM), *steps[position:]]
                has_changed = True
                break
    return has_changed


def prepare_all_rounds(cfg: Config, data: TrainingData) -> None:
    """Change what holds for every round: its last step is saved, and only a person's labels are scored."""
    cfg.test_dataloader = copy.deepcopy(cfg.get('test_dataloader') or cfg.get('val_dataloader'))
    if cfg.test_dataloader is None:
        raise InputError('Self-training needs a val_dataloader or a test_dataloader, which says how frames are made.')
    cfg.test_cfg = cfg.get('test_cfg') or dict(type='TestLoop')
    cfg.test_evaluator = cfg.get('test_evaluator') or cfg.get('val_evaluator')
    cfg.resume = False  # Each round resumes only from its own folder.
    hook = default_hook_config(cfg, 'checkpoint') or dict(type='CheckpointHook', interval=1)
    cfg.default_hooks = dict(cfg.get('default_hooks') or {}, checkpoint=dict(hook, save_last=True))
    for _, dataset in datasets_of(cfg, ['train_dataloader', 'val_dataloader']):  # The two may read one folder.
        if type_name(dataset) == 'EventVideoDataset':
            dataset['allow_unlabelled'] = True
    if data.real_frames == 0:
        cfg.val_dataloader = None
    elif data.model_frames:
        for dataset in dataset_configs(cfg.val_dataloader):
            dataset['real_labels_only'] = True


def with_labels_in(cfg: Config, data: TrainingData, folder: Path) -> Config:
    """Give a copy of the config that trains on the labels in ``folder``."""
    cfg = copy.deepcopy(cfg)
    datasets = dataset_configs(cfg.train_dataloader)
    for dataset, names, subfolders, seconds in zip(datasets, data.names, data.subfolders, data.seconds):
        roots = [str(folder.absolute() / subfolder) for subfolder in subfolders]
        changes: dict[str, Any] = dict(label_root=roots, layout=with_every_label(dataset))
        if changes['layout'].get('all_frames_labelled'):  # The written files name their empty frames.
            changes['layout']['all_frames_labelled'] = False
        if dataset.get('label_fraction') is not None:  # They have only the kept labels, and the model's all count.
            changes['label_fraction'] = None
        if dataset.get('real_labels_only'):
            changes['real_labels_only'] = False
        if dataset.get('seconds'):
            dataset['seconds'] = seconds  # An update would merge the two.
        if dataset.get('indices') is not None or dataset.get('exclude'):
            changes.update(only=list(names), exclude=None, indices=None)
        if dataset.get('label_filter'):  # The written boxes have the mapped ids already.
            changes['label_filter'] = dict(dataset['label_filter'], class_map=None)
        changes['metainfo'] = dict(dataset.get('metainfo') or {}, classes=data.classes)
        dataset.update(changes)
    return cfg


def for_scoring(cfg: Config, work_dir: Path) -> Config:
    """Give a copy of the config whose test is its validation."""
    cfg = copy.deepcopy(cfg)
    cfg.test_dataloader = cfg.val_dataloader
    cfg.test_evaluator = cfg.val_evaluator
    cfg.model.pop('tta', None)  # Validation has no mirrored pass.
    cfg.work_dir = str(work_dir)
    return cfg
