"""A config's model, data and metrics as a module of Lightning. Nothing else in mmevent imports Lightning."""

from collections import OrderedDict
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import EVALUATOR
from mmengine.config import Config
from mmengine.dist import all_gather_object, broadcast
from mmengine.evaluator import Evaluator
from mmengine.registry import DefaultScope
from mmengine.runner import load_checkpoint

from mmevent.checkpoints.comparison import compare_with_run
from mmevent.checkpoints.frame_record import RECORD_KEY
from mmevent.checkpoints.meta import checkpoint_meta
from mmevent.checkpoints.reading import check_finite, read_checkpoint
from mmevent.checkpoints.resume_state import Lanes, ResumeState, copy_lanes
from mmevent.compat.checkpoint_sources import reading_local_checkpoints_with
from mmevent.config import load_config, require_keys
from mmevent.converters.published.resolving import resolve_checkpoint
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.engine.own_loop import EpochLoader, build_loader, build_model
from mmevent.evaluation import ClipMetric
from mmevent.models import ClipDetector, ClipModel
from mmevent.utils.errors import warn
from mmevent.utils.seeds import derive_seed

try:
    from lightning.pytorch import LightningModule
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('LightningModel needs Lightning: pip install lightning', name=error.name) from error

_MODEL_PREFIX = 'model.'
_OTHER_WEIGHTS = 'mmevent_other_weights'
"""The entry of a checkpoint for the weights that a subclass has beside ``model``."""


class LightningModel(LightningModule):
    """Trains, validates and tests a config's model under Lightning. A subclass defines ``configure_optimizers``.

    Its checkpoints resume at any step, and mmevent's commands run them without a config.

    Args:
        config: A file, the name of a shipped config, or a loaded config.
        options: Changes to the config, as for ``load_config``.

    Attributes:
        cfg: The config. Its model, ``load_from``, dataloaders, evaluators and seed are used.
        model: The config's model.

    Example:
        A module with its optimiser::

            class Detector(LightningModel):
                def configure_optimizers(self):
                    return torch.optim.AdamW(self.parameters(), lr=1e-3)

            Trainer(max_epochs=10).fit(Detector('rvt_tiny_gen1', {'data_root': 'data/gen1'}))
    """

    def __init__(self, config: str | Path | Config, options: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.cfg = load_config(config, options)
        self.model = build_model(self.cfg)
        self._evaluators: dict[str, Evaluator] = {}
        self._scored_batches = 0
        self._saved_lanes: Lanes | None = None
        self._loaded_meta: Mapping[str, Any] = {}
        self._is_fine_tuning = False  # Once training has started from the loaded weights, a later test is of new ones.
        if self.cfg.get('load_from'):
            self.cfg.load_from = str(resolve_checkpoint(self.cfg.load_from))
            with reading_local_checkpoints_with(read_checkpoint):
                checkpoint = load_checkpoint(self.model, self.cfg.load_from, 'cpu')
            check_finite(checkpoint, self.cfg.load_from)
            self._loaded_meta = checkpoint.get('meta') or {}

    def train_dataloader(self) -> EpochLoader:
        return build_loader(self.cfg, 'train')

    def val_dataloader(self) -> EpochLoader | list:
        if self.cfg.get('val_dataloader') is None:
            return []
        return build_loader(self.cfg, 'val')

    def test_dataloader(self) -> EpochLoader:
        return build_loader(self.cfg, 'test')

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Leave the batch where it is, since the model's preprocessor moves it."""
        return batch

    def on_train_start(self) -> None:
        self._is_fine_tuning = self.trainer.ckpt_path is None
        self._compare_weights(self.trainer.train_dataloader)
        if self._saved_lanes is not None:
            self.model.states['loss'].entries = copy_lanes(self._saved_lanes, self.device)
            self._saved_lanes = None

    def training_step(self, batch: dict[str, list], batch_idx: int) -> torch.Tensor:
        randomness = self.cfg.get('randomness') or {}
        # With a seed for each step, a resumed run draws the same numbers, and no generator has to be saved.
        torch.manual_seed(derive_seed(randomness.get('seed') or 0, self.global_rank, self.current_epoch, batch_idx))
        losses = self.model(**self.model.data_preprocessor(batch, training=True), mode='loss')
        loss, parts = self.model.parse_losses(losses)
        self.log_dict(parts, batch_size=len(batch['inputs']))
        return loss

    def on_validation_epoch_start(self) -> None:
        if self.trainer.state.fn == 'validate':
            self._compare_weights(self.trainer.val_dataloaders)
        self._start_scoring('val')

    def validation_step(self, batch: dict[str, list], batch_idx: int) -> None:
        self._score_batch('val', batch)

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self._log_scores('val', self.trainer.val_dataloaders)

    def on_test_epoch_start(self) -> None:
        self._compare_weights(self.trainer.test_dataloaders)
        self._start_scoring('test')

    def test_step(self, batch: dict[str, list], batch_idx: int) -> None:
        self._score_batch('test', batch)

    def on_test_epoch_end(self) -> None:
        self._log_scores('test', self.trainer.test_dataloaders)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Give the weights the model's own names, and add its description, its frames' record and its lanes."""
        weights: Any = OrderedDict()
        weights._metadata = self.model.state_dict()._metadata  # The layers' versions, which loading asks for.
        checkpoint[_OTHER_WEIGHTS] = {}
        for name, value in checkpoint['state_dict'].items():
            if name.startswith(_MODEL_PREFIX):
                weights[name.removeprefix(_MODEL_PREFIX)] = value
            else:
                checkpoint[_OTHER_WEIGHTS][name] = value
        checkpoint['state_dict'] = weights

        loader = self.trainer.train_dataloader
        if loader is None:  # Nothing was trained, so the weights are those that were loaded.
            record = self._loaded_meta.get(RECORD_KEY)
            checkpoint['meta'] = checkpoint_meta(self.cfg, record, dataset_meta=self._loaded_meta.get('dataset_meta'))
            return
        record = record_of_dataset(loader.dataset)
        checkpoint['meta'] = checkpoint_meta(self.cfg, record, dataset_meta=loader.dataset.metainfo)
        if isinstance(self.model, ClipModel) and 'optimizer_states' in checkpoint:
            lanes = copy_lanes(self.model.states['loss'].entries, 'cpu')
            ResumeState.of_ranks(len(loader), all_gather_object((lanes, {}))).add_to(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Give the weights this module's names again, and keep the lanes until the model is on its device."""
        weights: Any = OrderedDict(checkpoint.get(_OTHER_WEIGHTS, {}))
        weights._metadata = getattr(self.state_dict(), '_metadata', None)
        for name, value in checkpoint['state_dict'].items():
            weights[_MODEL_PREFIX + name] = value
        checkpoint['state_dict'] = weights
        is_scoring = self._trainer is not None and self.trainer.state.fn != 'fit'
        if is_scoring and 'current_model_state' in checkpoint:
            # Lightning's WeightAveraging would replace the averaged weights by those that training goes on with.
            checkpoint['current_model_state'] = weights
        self._loaded_meta = checkpoint.get('meta') or {}
        self._is_fine_tuning = False
        saved = ResumeState.of_checkpoint(checkpoint)
        if saved is not None:
            self._saved_lanes = saved.lanes

    def _compare_weights(self, loader: Any) -> None:
        """Warn if the loaded weights were trained on other frames than the loader's, or without one of its sensors."""
        if self._loaded_meta:
            source = self.trainer.ckpt_path or self.cfg.get('load_from') or 'that was loaded'
            frames = record_of_dataset(loader.dataset)
            loaded = dict(meta=self._loaded_meta)
            compare_with_run(loaded, source, frames, self.cfg.model, is_fine_tuning=self._is_fine_tuning)

    def _build_evaluator(self, split: str) -> Evaluator:
        require_keys(self.cfg, f'{split}_evaluator')
        settings = self.cfg.to_dict()[f'{split}_evaluator']
        with DefaultScope.overwrite_default_scope('mmdet'):
            if 'metrics' in settings:
                return EVALUATOR.build({'type': 'Evaluator', **settings})
            return Evaluator(settings)

    def _start_scoring(self, split: str) -> None:
        if split not in self._evaluators:
            self._evaluators[split] = self._build_evaluator(split)
        for metric in self._evaluators[split].metrics:
            metric.results.clear()  # A pass that was cut short, such as the sanity check, has left some.
            if isinstance(metric, ClipMetric):
                metric.reset()
                if isinstance(self.model, ClipDetector) and metric.reads_all_frames:
                    self.model.skip_unlabelled = False
        self._scored_batches = 0
        for buffer in self.model.buffers():  # A checkpoint holds the batch-norm statistics of rank 0.
            broadcast(buffer)

    def _score_batch(self, split: str, batch: dict[str, list]) -> None:
        step = self.model.test_step
        if split == 'val':  # As in a Runner, validation leaves out the mirrored pass of model.tta.
            step = self.model.val_step
        with torch.autocast(self.device.type, enabled=False):  # `mmevent test` scores in full precision.
            samples = step(batch)
        self._evaluators[split].process(samples, batch)
        self._scored_batches += 1

    def _log_scores(self, split: str, loader: Any) -> None:
        if not all(all_gather_object(self._scored_batches == len(loader))):
            warn(
                f'Only a part of {split}_dataloader was run, so there is no score. In place of limit_{split}_batches, '
                f'choose fewer recordings with the option {split}_dataloader.dataset.indices, or that of each part.'
            )
            return
        evaluator = self._evaluators[split]
        evaluator.dataset_meta = loader.dataset.metainfo
        for name, value in evaluator.evaluate(len(loader.dataset)).items():
            if isinstance(value, Real | torch.Tensor):
                self.log(name, float(value), sync_dist=True)
