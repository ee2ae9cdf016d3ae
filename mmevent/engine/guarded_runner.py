"""The Runner of our commands, which replaces only files that mmevent wrote."""

from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook
from mmengine.logging import MessageHub, MMLogger
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmevent.compat.data_loaders import end_workers_with_run
from mmevent.compat.runner_state import checkpoint_to_load, is_resuming
from mmevent.compat.shared_instances import forget_message_hub
from mmevent.config.source_text import config_text
from mmevent.engine.hooks.set_aside import SetAsideHook
from mmevent.engine.terminal import keep_listings_off_terminal
from mmevent.engine.work_dir import LAST_NAME, USUAL_NAMES, checkpoint_folder, checkpoints_in
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import OutputGuard, reading_earlier_results, write_text
from mmevent.utils.outputs.atomic import remove_abandoned_partials


class GuardedRunner(Runner):
    """A Runner that checks the names of its files before it writes them, and keeps the terminal short."""

    def dump_config(self) -> None:
        """Leave the copy of the config to ``save_config``. MMEngine would replace any file of that name."""

    def build_message_hub(self, message_hub: dict | None = None) -> MessageHub:
        forget_message_hub(self.experiment_name)
        return super().build_message_hub(message_hub)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        keep_listings_off_terminal(logger)
        logger.info(f'The full log, with the machine and the config, is {logger.log_file}')
        return logger

    @staticmethod
    def build_dataloader(dataloader: DataLoader | dict, *args: Any, **kwargs: Any) -> DataLoader:
        return end_workers_with_run(Runner.build_dataloader(dataloader, *args, **kwargs))

    def load_or_resume(self) -> None:
        if is_resuming(self):
            # The checkpoint and last_checkpoint are this run's own results, so it may replace them later.
            with reading_earlier_results():
                super().load_or_resume()
        else:
            super().load_or_resume()

    @master_only
    def save_config(self, guard: OutputGuard) -> None:
        """Write a copy of the config into the work dir, unless that would replace a file of the user's."""
        path = Path(self.work_dir, Path(self.cfg.filename or f'{self.timestamp}.py').name)
        if guard.objection(path):
            self.logger.info(f'{path} is left as it is. The settings of this run are in its log, in {self.log_dir}.')
            return
        with guard.writing(path):
            write_text(path, config_text(self.cfg, path.suffix))

    @master_only
    def check_checkpoint_names(self, guard: OutputGuard) -> None:
        """Refuse a run whose checkpoints would replace the one that it starts from, or someone else's."""
        checkpoint_hooks = [hook for hook in self.hooks if isinstance(hook, CheckpointHook)]
        for hook in checkpoint_hooks:
            folder = checkpoint_folder(hook, self.work_dir)
            remove_abandoned_partials(folder)
            earlier = checkpoints_in(folder, hook.filename_tmpl)
            self._check_earlier_checkpoints(folder, earlier, guard)
            if not self._resumes_from(folder):
                objection = guard.objection_as_input(Path(self.work_dir, LAST_NAME))
                if objection:
                    raise InputError(objection)
                for path in checkpoints_in(folder, *USUAL_NAMES):  # The earlier run may have had another loop.
                    if path not in earlier and guard.objection(path) is None:
                        earlier.append(path)
                self.register_hook(SetAsideHook(folder, earlier))

    def _check_earlier_checkpoints(self, folder: Path, earlier: list[Path], guard: OutputGuard) -> None:
        for path in earlier:
            objection = guard.objection(path)
            if objection:
                raise InputError(f'This run saves its checkpoints in {folder}. {objection} --work-dir sets the place.')
        wants_latest = is_resuming(self) and not checkpoint_to_load(self)
        if earlier and wants_latest and not Path(self.work_dir, LAST_NAME).exists():
            raise InputError(
                f'{self.work_dir} has checkpoints, but no file last_checkpoint to say which is the latest. '
                f'Name one: --resume {earlier[-1]}'
            )

    def _resumes_from(self, folder: Path) -> bool:
        """Whether this run goes on from a checkpoint in ``folder``."""
        if not is_resuming(self):
            return False
        named = checkpoint_to_load(self)
        return not named or Path(named).resolve().parent == folder.resolve()
