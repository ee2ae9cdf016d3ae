"""A config's dataloader and model, for a training loop of your own."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.dataset import InfiniteSampler
from mmengine.logging import MMLogger
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmevent.compat.data_loaders import end_workers_with_run, replace_batch_sampler
from mmevent.config import load_config, require_keys
from mmevent.config.value_checks import check_values
from mmevent.datasets.digest import DATA_HAS_CHANGED, digest_of, has_changed
from mmevent.datasets.samplers.clip_sampler import check_weights_are_used
from mmevent.datasets.samplers.lanes import total_batch_size
from mmevent.engine.adapt_config import fit_loader
from mmevent.engine.loops import SeekableBatches
from mmevent.engine.terminal import keep_listings_off_terminal
from mmevent.utils.errors import check_choice, warn


class _EpochsOfInfiniteSampler:
    """Cuts the endless batches of an ``InfiniteSampler`` into epochs of the length that it states."""

    def __init__(self, batch_sampler: Any) -> None:
        self._batch_sampler = batch_sampler
        self.batch_size = batch_sampler.batch_size
        self.sampler = self
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        sampler = self._batch_sampler.sampler
        sampler.indices = sampler._indices_of_rank()  # Its one generator ends when a pass is left.
        return islice(self._batch_sampler, self._epoch * len(self), (self._epoch + 1) * len(self))


class EpochLoader:
    """A loader that gives the next epoch, with its own order and augmentation, at each pass over it.

    ``build_loader`` makes one. It is no ``DataLoader``, so Lightning leaves its sampler alone. That sampler already
    gives each rank its share.

    Args:
        loader: The dataloader that does the work.

    Attributes:
        dataset: The dataset, whose ``metainfo`` has the classes.
        epoch: The epoch that the next pass gives.
        batch_sampler: That of the dataloader.

    Example:
        >>> loader = build_loader('convlstm_demo', options={'data_root': 'work_dirs/demo/data'})
        >>> loader.set_epoch(3)
        >>> batch = next(iter(loader))
    """

    def __init__(self, loader: DataLoader) -> None:
        check_weights_are_used(loader)
        self._loader = loader
        self.dataset = loader.dataset
        self.epoch = 0
        self.batch_sampler = loader.batch_sampler
        batches: Any = loader.batch_sampler
        if isinstance(getattr(batches, 'sampler', None), InfiniteSampler):
            batches = _EpochsOfInfiniteSampler(batches)
        self._batches = SeekableBatches(batches)
        if loader.batch_sampler is not None:
            replace_batch_sampler(loader, self._batches)
        self._position = (0, 0)  # The epoch of the latest pass, and how many of its batches have been given.
        self._is_resuming = False

    @property
    def sampler(self) -> 'EpochLoader':
        """The loader itself, for loops that call ``loader.sampler.set_epoch``, as Lightning does."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass give ``epoch``, as after resuming."""
        self.epoch = epoch

    def state_dict(self) -> dict[str, int]:
        """Say how far the latest pass has come, for a checkpoint."""
        epoch, step = self._position
        state = dict(epoch=epoch, step=step, steps_per_epoch=len(self), lanes=total_batch_size(self))
        digest = digest_of(self.dataset)
        if digest is not None:
            state['data_digest'] = digest
        return state

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass give the rest of the saved one, unless ``set_epoch`` then asks for another epoch."""
        self.epoch = state['epoch']
        if state['steps_per_epoch'] != len(self) or state['lanes'] != total_batch_size(self):
            warn('The dataset or the total batch size has changed, so this resume is not exact.')
            return
        if has_changed(self.dataset, state.get('data_digest')):
            warn(DATA_HAS_CHANGED)
            return
        self._position = (state['epoch'], state['step'])
        self._is_resuming = True

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, list]]:
        sampler = getattr(self._loader.batch_sampler, 'sampler', None)
        if sampler is not None and hasattr(sampler, 'set_epoch'):
            sampler.set_epoch(self.epoch)
        epoch, first_step = self._position
        if not self._is_resuming or epoch != self.epoch:
            epoch, first_step = self.epoch, 0
        self._is_resuming = False
        self.epoch += 1
        self._position = (epoch, first_step)
        self._batches.first_step = first_step
        for steps_given, batch in enumerate(self._loader, first_step + 1):
            self._position = (epoch, steps_given)
            yield batch


def build_loader(
    config: str | Path | Config, split: str = 'train', options: Mapping[str, Any] | None = None
) -> EpochLoader:
    """Build one of a config's dataloaders, without a Runner. With several ranks, start the process group first.

    Args:
        config: A file, the name of a shipped config, or a loaded config.
        split: 'train', 'val' or 'test'.
        options: Changes to the config, as for ``load_config``. The seed is ``randomness.seed``.

    Returns:
        A loader of batches. Each is a dict of two lists: ``inputs``, with a (T, C, H, W) tensor for each clip, and
        ``data_samples``, with its labels.

    Example:
        >>> loader = build_loader('rvt_tiny_gen1', options={'data_root': 'data/gen1'})
        >>> for epoch in range(10):
        ...     for batch in loader:
        ...         losses = model(**model.data_preprocessor(batch, training=True), mode='loss')
    """
    check_choice('split', split, ('train', 'val', 'test'))
    cfg = load_config(config, options)
    require_keys(cfg, f'{split}_dataloader')
    check_values(cfg)
    fit_loader(cfg[f'{split}_dataloader'])
    randomness = cfg.get('randomness') or {}
    seed = randomness.get('seed') or 0
    with DefaultScope.overwrite_default_scope('mmdet'):
        loader = Runner.build_dataloader(cfg.to_dict()[f'{split}_dataloader'], seed)
    return EpochLoader(end_workers_with_run(loader))


def build_model(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Any:
    """Build a config's model with its initial weights, without a Runner.

    Args:
        config: A file, the name of a shipped config, or a loaded config.
        options: Changes to the config, as for ``load_config``.

    Returns:
        The model, on the CPU and in training mode.

    Example:
        >>> model = build_model('rvt_tiny_gen1', {'setup.classes': ['car', 'bus', 'pedestrian']})
    """
    cfg = load_config(config, options)
    require_keys(cfg, 'model')
    check_values(cfg)
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = MODELS.build(cfg.model)
        keep_listings_off_terminal(MMLogger.get_current_instance())
        model.init_weights()
    model.mmevent_config = cfg  # From this, detect() learns how the model's frames are made.
    return model
