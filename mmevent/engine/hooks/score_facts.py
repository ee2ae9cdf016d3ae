"""A hook that collects what the record of a test's scores says about their origin."""

from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.utils.outputs.guard import digest_of_file


class ScoreFactsHook(Hook):
    """Notes the seed and the config with which the tested checkpoint was trained. The test may have others."""

    def __init__(self) -> None:
        self._meta: dict[str, Any] = {}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self._meta = checkpoint.get('meta') or {}

    def facts(self, runner: Runner, checkpoint: str | Path, config: dict[str, Any]) -> dict[str, Any]:
        """Give the entries for ``write_record``. ``config`` is as the user gave it, with all that it inherits."""
        digest = None
        if Path(checkpoint).is_file():  # It may be an address.
            digest = digest_of_file(Path(checkpoint))
        return dict(
            seed=self._meta.get('seed'),
            test_seed=runner.seed,
            checkpoint=str(checkpoint),
            checkpoint_sha256=digest,
            device=get_device(),
            threads=torch.get_num_threads(),
            config=config,
            training_config=self._meta.get('cfg'),
        )
