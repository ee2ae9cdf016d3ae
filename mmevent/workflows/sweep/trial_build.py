"""The process of ``check_settings``. It builds all that a run would build, and trains nothing."""

import warnings
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from mmevent.config.tree import type_name
from mmevent.converters.published.resolving import resolve_checkpoint
from mmevent.engine.adapt_config import describe_unfitting_schedule, make_resumable, prepare, use_amp
from mmevent.engine.start_up import started_runner
from mmevent.utils.errors import DataWarning, InputError, warn
from mmevent.utils.outputs import write_json
from mmevent.workflows.sweep.checking import REPORT_NAME
from mmevent.workflows.sweep.data_digest import digest_of_data
from mmevent.workflows.sweep.identity import digest_of, validation_steers_training
from mmevent.workflows.sweep.processes import reason_of

_KEYS_OF_STAGE = dict(
    train=('train_dataloader', 'train_cfg', 'param_scheduler'),
    val=('val_dataloader', 'val_cfg', 'val_evaluator'),
    test=('test_dataloader', 'test_cfg', 'test_evaluator'),
)


def build_all(folder: Path) -> None:
    """Build the configs in ``folder`` until one fails, and write the report there."""
    builder = _Builder()
    data = []
    error = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always', DataWarning)
        try:
            for path in sorted(folder.glob('*.py')):
                data.append(builder.build(path))
        except Exception as cause:  # A config's classes can raise anything.
            error = reason_of(cause)
    messages = [str(warning.message) for warning in caught if issubclass(warning.category, DataWarning)]
    report = dict(data=data, error=error, warnings=list(dict.fromkeys(messages)), inputs=sorted(builder.inputs))
    write_json(folder / REPORT_NAME, report)


class _Builder:
    """Builds configs, and opens the data that several of them share only once."""

    def __init__(self) -> None:
        self.inputs: set[str] = set()
        self._data_digests: dict[str, str] = {}

    def build(self, path: Path) -> dict[str, str]:
        """Build one config, and give the digest of each stage's data."""
        cfg = Config.fromfile(path)
        cfg.work_dir = str(path.with_suffix(''))
        cfg.experiment_name = f'{path.parent.name}_{path.stem}'  # MMEngine reuses a visualizer of the same name.
        given = cfg.to_dict()
        prepare(cfg)
        make_resumable(cfg)
        if type_name(cfg.optim_wrapper) == 'AmpOptimWrapper':  # That cannot be built without a GPU.
            use_amp(cfg)
        cfg.pop('visualizer', None)  # Its back end might start a run at a logging service.
        _check_weights(cfg.get('load_from'))
        schedule_warning = describe_unfitting_schedule(cfg)
        if schedule_warning:
            warn(schedule_warning)
        with started_runner(cfg, given) as runner:
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
            data = {stage: self._open_stage(runner, given, stage) for stage in _KEYS_OF_STAGE}
        if validation_steers_training(cfg):
            if data['val'] == data['test']:
                raise InputError('The learning rate follows the validation, whose data is the test data. Split them.')
            warn('The learning rate follows the validation, so a resumed run may differ from an unbroken one.')
        return data

    def _open_stage(self, runner: Runner, given: dict[str, Any], stage: str) -> str:
        if given.get(f'{stage}_dataloader') is None:
            return ''
        key = digest_of(stage, [given.get(name) for name in _KEYS_OF_STAGE[stage]])
        if key not in self._data_digests:
            loop = getattr(runner, f'{stage}_loop')  # Asking for a loop builds it.
            if stage == 'train' and runner.param_schedulers is not None:
                runner.build_param_scheduler(runner.param_schedulers)
            self._data_digests[key], files = digest_of_data(loop.dataloader.dataset)
            self.inputs.update(map(str, files))
        return self._data_digests[key]


def _check_weights(load_from: str | None) -> None:
    if not load_from:
        return
    weights = str(resolve_checkpoint(load_from))
    if '://' not in weights and not Path(weights).expanduser().is_file():
        raise InputError(f'load_from={load_from} is not a file. Check the path.')
