"""A picture detector of MMDetection, from its config and its checkpoint."""

import zlib
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATASETS, MODELS
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope

from mmevent.checkpoints.reading import check_finite, read_checkpoint, weights_of
from mmevent.compat.checkpoint_sources import load_safetensors
from mmevent.config.tree import effective_settings
from mmevent.io.cache import checksum_of
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import note_input
from mmevent.workflows.auto_label.picture_detectors.class_choice import ClassChoice
from mmevent.workflows.auto_label.picture_detectors.detector import (
    Found,
    Trust,
    chosen_only,
    with_shorter_side,
)
from mmevent.workflows.auto_label.picture_detectors.devices import batch_size_on, to_device
from mmevent.workflows.auto_label.picture_detectors.mmdet_config import picture_steps, read_config, tested_dataset


def _read(path: Path) -> dict[str, Any]:
    note_input(path)
    if path.suffix.lower() == '.safetensors':
        return load_safetensors(str(path))
    return read_checkpoint(path)


def _class_names(cfg: Config, saved: Mapping[str, Any], path: Path) -> list[str]:
    """The checkpoint knows best what it was trained on. Without its word, the config's dataset decides."""
    meta = saved.get('meta') or {}
    stored = {key.lower(): value for key, value in (meta.get('dataset_meta') or meta).items()}
    dataset = tested_dataset(cfg)
    names = stored.get('classes') or (dataset.get('metainfo') or {}).get('classes')
    if not names:
        kind = dataset.get('type')
        if isinstance(kind, str):
            kind = DATASETS.get(kind)
        names = getattr(kind, 'METAINFO', {}).get('classes', ())
    if isinstance(names, str):
        names = [names]
    counts = {value for key, value in effective_settings(cfg).items() if key.endswith('bbox_head.num_classes')}
    if not names or counts - {len(names)}:
        raise InputError(
            f"Neither {path} nor its config names the model's classes: they give {len(names)} names. "
            'State them as test_dataloader.dataset.metainfo.classes in the config.'
        )
    return list(names)


def _build_model(cfg: Config, config: str | Path) -> Any:
    try:
        return revert_sync_batchnorm(MODELS.build(cfg.model))
    except (AttributeError, ImportError, KeyError, TypeError, ValueError) as error:
        raise InputError(f'The model of {config} cannot be built: {type(error).__name__}: {error}') from error


def _load_weights(model: torch.nn.Module, saved: Mapping[str, Any], path: Path) -> None:
    """Published checkpoints have old names, which the model translates, and weights to spare. None may be missing."""
    weights: Any = OrderedDict(weights_of(saved))
    weights._metadata = getattr(saved.get('state_dict', saved), '_metadata', None)
    try:
        faults = [f'the file lacks {key}' for key in model.load_state_dict(weights, strict=False).missing_keys]
    except RuntimeError as error:
        faults = [line.strip().rstrip('.') for line in str(error).splitlines()[1:]]
    if faults:
        raise InputError(
            f"The checkpoint {path} does not fit the config's model: {faults[0]} ({len(faults)} such differences). "
            'Use the config that it was trained with.'
        )
    check_finite(saved, path)


class MMDetDetector:
    """Runs a detector of MMDetection through the test pipeline of its config."""

    trust = Trust(0.3, 0.5)

    def __init__(
        self,
        config: str | Path,
        checkpoint: str,
        options: Mapping[str, Any] | None,
        choice: ClassChoice,
        shorter_side: int | None,
        device: str | None,
    ) -> None:
        self.cfg = read_config(config, options)
        self.shorter_side = shorter_side
        self._scope = self.cfg.get('default_scope') or 'mmdet'
        if 'language_model' in self.cfg.get('model', {}):
            raise InputError(
                f"{config} is a model that reads words, which runs here only in Hugging Face's form. "
                'Give one such as google/owlvit-base-patch32 as --teacher, without --config.'
            )
        path = Path(checkpoint).expanduser()
        saved = _read(path)
        with DefaultScope.overwrite_default_scope(self._scope):
            self._labels = choice.labels_of(_class_names(self.cfg, saved, path), path)
            self.model = _build_model(self.cfg, config)
        _load_weights(self.model, saved, path)
        self.batch_size = batch_size_on(to_device(self.model.eval(), device))
        settings = repr([self.cfg.model, picture_steps(self.cfg, None)])
        self._description = {
            'teacher': path.name,
            'checksums': [checksum_of(path), zlib.crc32(settings.encode())],
            'detector_size': shorter_side,
        }

    def describe(self) -> dict[str, Any]:
        """Say which model this is, with all that decides its boxes, as plain data."""
        return dict(self._description)

    def detect(self, pictures: Sequence[np.ndarray], wanted_side: int | None = None) -> list[Found]:
        """Find the objects in BGR pictures that all have one size. The config says how much they are enlarged."""
        size = None
        if self.shorter_side is not None:
            height, width = pictures[0].shape[:2]
            size = with_shorter_side((width, height), self.shorter_side)
        with DefaultScope.overwrite_default_scope(self._scope), torch.no_grad():
            pipeline = Compose(picture_steps(self.cfg, size))
            batch = pseudo_collate([pipeline(dict(img=picture, img_id=0)) for picture in pictures])
            samples = self.model.test_step(batch)
        found = []
        for sample in samples:
            boxes = sample.pred_instances.cpu().numpy()
            found.append(chosen_only(boxes.bboxes, boxes.scores, self._labels[boxes.labels]))
        return found
