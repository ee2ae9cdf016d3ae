"""The steps of ``mmevent check``. Each trains or runs RVT-tiny on simulated recordings."""

import contextlib
import copy
import io
import math
import os
import platform
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import mmcv
import torch
from mmdet.structures.bbox import bbox_overlaps
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.runner import Runner
from torch import Tensor

from mmevent.checkpoints.reading import read_checkpoint
from mmevent.compat.runner_state import bare_model
from mmevent.config import load_config
from mmevent.config.source_text import config_text
from mmevent.engine import build_loader, build_model, run_test, run_training
from mmevent.engine.deterministic import make_cublas_repeatable
from mmevent.engine.hooks.step_timer import StepTimer
from mmevent.simulation.demo_scenes import write_split
from mmevent.workflows import lstm_check

STEPS = 30
_REFERENCE = 'the CPU, frame by frame'
_QUIET = {'log_level': 'ERROR', 'val_dataloader': None, 'train_dataloader.batch_size': 4}


class _Skipped(Exception):
    """The check does not apply to this machine."""


def describe_versions() -> str:
    """Name the versions of the libraries, and the device that will be checked."""
    found = dict(mmevent=version('mmevent'), Python=platform.python_version(), mmcv=mmcv.__version__)
    found |= {name: version(name) for name in ('torch', 'mmengine', 'mmdet', 'numpy', 'numba')}
    device = f'the CPU, with {torch.get_num_threads()} threads'
    if get_device() == 'cuda':
        found |= dict(CUDA=str(torch.version.cuda), cuDNN=str(torch.backends.cudnn.version()))
        device = f'{torch.cuda.get_device_name()} (1 of {torch.cuda.device_count()})'
    versions = ', '.join(f'{name} {number}' for name, number in found.items())
    return f'{versions}\nChecking {device}, on simulated data.'


@contextlib.contextmanager
def _full_precision() -> Iterator[None]:
    """Turn off TF32, which a GPU's convolutions use by default, and which keeps only 10 bits."""
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def _difference(actual: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> float:
    """Give the length of the error, over the length of what was expected."""
    actual_values = torch.cat([actual[key].flatten().cpu().double() for key in expected])
    expected_values = torch.cat([expected[key].flatten().cpu().double() for key in expected])
    return float((actual_values - expected_values).norm() / expected_values.norm())


def _count_equal(found: Any, expected: Any) -> int:
    """Count the expected detections of a clip that were found with the same frame, class, score and box."""
    is_same = expected.frame_inds[:, None] == found.frame_inds
    is_same &= expected.labels[:, None] == found.labels
    is_same &= (expected.scores[:, None] - found.scores).abs() < 1e-3
    is_same &= bbox_overlaps(expected.bboxes, found.bboxes) > 0.99
    return int(is_same.any(1).sum())


def _within(limit: float, difference: float, compared: str) -> tuple[bool, str]:
    return difference <= limit, f'differs by {difference:.1e} from {compared} (limit {limit:.0e})'


def _frame_by_frame(model: Any) -> Any:
    """Make a copy on the CPU that steps through time, and so uses none of the fused calls."""
    model = copy.deepcopy(model).cpu()
    whole = model.extract_feat

    def stepped(clips: Tensor, state: Any = None) -> tuple[tuple[Tensor, ...], Any]:
        steps = []
        for frame in clips.split(1, 1):
            features, state = whole(frame, state)
            steps.append(features)
        return tuple(torch.cat(level, 1) for level in zip(*steps)), state

    model.extract_feat = stepped
    return model


class _Step(NamedTuple):
    losses: dict[str, Tensor]
    gradients: dict[str, Tensor]


class DeviceCheck:
    """Runs the checks in ``folder``. Each ``check_`` method gives whether it passed, and what it found."""

    def __init__(self, folder: Path, ranks: int | None = None) -> None:
        make_cublas_repeatable()  # For the check of resuming, which comes after other products.
        self.folder = folder
        self.on_gpu = get_device() == 'cuda'
        self.ranks = ranks or (torch.cuda.device_count() if self.on_gpu else 1)
        write_split(folder / 'data', 'train', [42] * 16)
        write_split(folder / 'data', 'test', [42] * 4)

    def run(self, name: str) -> tuple[str, str]:
        """Run one check. Gives 'pass', 'FAIL' or 'skip', and the details."""
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                has_passed, details = getattr(self, f'check_{name}')()
        except _Skipped as reason:
            return 'skip', str(reason)
        except Exception as error:  # Whatever a device or a compiler raises is the finding.
            if os.environ.get('MMEVENT_TRACEBACK'):
                raise
            return 'FAIL', f'{type(error).__name__}: {" ".join(str(error).split())[:300]}'
        if has_passed:
            return 'pass', details
        return 'FAIL', details

    def _config(self, run: str, options: Mapping[str, Any] | None = None) -> Config:
        places = dict(data_root=str(self.folder / 'data'), work_dir=str(self.folder / run))
        return load_config('rvt_tiny_demo', {**places, **_QUIET, 'setup.max_iters': STEPS, **(options or {})})

    @cached_property
    def _plain_run(self) -> Runner:
        return run_training(self._config('plain'))

    def _model(self) -> Any:
        model = build_model(self._config('plain'))
        model.load_state_dict(bare_model(self._plain_run).state_dict())
        return model.to(get_device())

    def _step(self, model: Any) -> _Step:
        """Compute the losses and gradients of the first batch."""
        batch = next(iter(build_loader(self._config('plain'))))
        with _full_precision():
            losses = model(**model.data_preprocessor(batch, True), mode='loss')
            sum(losses.values()).backward()  # type: ignore[union-attr]
        gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
        return _Step({name: loss.detach() for name, loss in losses.items()}, gradients)

    @cached_property
    def _step_on_device(self) -> _Step:
        return self._step(self._model())

    @cached_property
    def _reference_step(self) -> _Step:
        return self._step(_frame_by_frame(self._model()))

    def check_loss(self) -> tuple[bool, str]:
        difference = _difference(self._step_on_device.losses, self._reference_step.losses)
        return _within(1e-3, difference, _REFERENCE)

    def check_gradients(self) -> tuple[bool, str]:
        difference = _difference(self._step_on_device.gradients, self._reference_step.gradients)
        return _within(1e-2, difference, _REFERENCE)

    def check_detections(self) -> tuple[bool, str]:
        model = self._model().eval()
        reference = _frame_by_frame(self._model()).eval()
        batch = next(iter(build_loader(self._config('plain'), 'test')))
        with torch.no_grad(), _full_precision():
            found = [sample.pred_instances for sample in model.test_step(copy.deepcopy(batch))]
            expected = [sample.pred_instances for sample in reference.test_step(copy.deepcopy(batch))]
        matched = sum(_count_equal(ours, theirs) for ours, theirs in zip(found, expected))
        count = max(sum(len(clip) for clip in found), sum(len(clip) for clip in expected))
        # Rounding may tip a box at the threshold, or one of two in NMS.
        has_passed = count > 0 and matched >= 0.98 * count
        return has_passed, f'{matched} of {count} detections equal those of {_REFERENCE}'

    def check_lstm(self) -> tuple[bool, str]:
        """Compare the fused LSTM with single steps. Only cuDNN gets the size of 1Mpx, which would hold up a CPU."""
        shape = lstm_check.SMALL
        if self.on_gpu and torch.backends.cudnn.is_available():
            shape = lstm_check.LARGE
        rows = f'{lstm_check.count_rows(shape):,} rows'
        try:
            with _full_precision():
                difference = lstm_check.lstm_difference(shape, get_device())
        except torch.cuda.OutOfMemoryError:
            raise _Skipped(f'this GPU has too little free memory for the {rows} of 1Mpx') from None
        # Rounding alone can come near 1e-3, where a gradient is summed over all rows. A wrong row gives about 1.
        return _within(1e-2, difference, f'{_REFERENCE}, at {rows}')

    def _first_clips(self, preprocessor: Any, render_on_device: bool) -> Tensor:
        cfg = self._config('plain', {'train_dataloader.dataset.render_on_device': render_on_device})
        batch = next(iter(build_loader(cfg)))
        return preprocessor(batch)['inputs']

    def check_rendering(self) -> tuple[bool, str]:
        preprocessor = build_model(self._config('plain')).to(get_device()).data_preprocessor
        by_workers = self._first_clips(preprocessor, render_on_device=False)
        on_device = self._first_clips(preprocessor, render_on_device=True)
        wrong = int((by_workers != on_device).sum())
        has_passed = not wrong and bool(by_workers.any())
        return has_passed, f"{wrong} of {by_workers.numel():,} values differ from the workers' frames"

    def _learns(self, runner: Runner) -> tuple[bool, str]:
        loss = runner.message_hub.get_scalar('train/loss').mean(10)
        plain = self._plain_run.message_hub.get_scalar('train/loss').mean(10)
        has_passed = math.isfinite(loss) and loss < 1.3 * plain
        return has_passed, f'loss {loss:.2f} after {STEPS} steps; float32 has {plain:.2f}'

    def check_fp16(self) -> tuple[bool, str]:
        if not self.on_gpu:
            raise _Skipped('needs a GPU')
        # A short run cannot wait for the usual scale of 65,536 to come down.
        wrapper = {'optim_wrapper.type': 'AmpOptimWrapper', 'optim_wrapper.loss_scale': dict(init_scale=128.0)}
        return self._learns(run_training(self._config('fp16', wrapper), amp=True))

    def check_bf16(self) -> tuple[bool, str]:
        if self.on_gpu and torch.cuda.get_device_capability() < (8, 0):
            raise _Skipped('this GPU has no bf16')
        return self._learns(run_training(self._config('bf16', {'optim_wrapper.dtype': 'bfloat16'}), amp=True))

    def check_compile(self) -> tuple[bool, str]:
        model = self._model()
        model.compile_parts()
        difference = _difference(self._step(model).gradients, self._step_on_device.gradients)
        return _within(1e-2, difference, 'the gradients without compile')

    def check_resume(self) -> tuple[bool, str]:
        options = {
            'setup.max_iters': 6,
            'default_hooks.checkpoint.interval': 3,
            'randomness.deterministic': self.on_gpu,
        }
        resuming = dict(options, resume=True, load_from=str(self.folder / 'whole/iter_3.pth'))
        try:
            run_training(self._config('whole', options))
            run_training(self._config('resumed', resuming))
        finally:  # MMEngine leaves these on.
            torch.use_deterministic_algorithms(False)
            torch.backends.cudnn.deterministic = False
        whole = read_checkpoint(self.folder / 'whole/iter_6.pth')['state_dict']
        resumed = read_checkpoint(self.folder / 'resumed/iter_6.pth')['state_dict']
        wrong = sum(not torch.equal(whole[name], resumed[name]) for name in whole)
        return not wrong, f'{wrong} of {len(whole)} tensors differ from those of an unbroken run'

    def check_ranks(self) -> tuple[bool, str]:
        if self.ranks < 2:
            raise _Skipped('needs several GPUs, or --ranks 2 on a CPU')
        cfg = self._config('ranks', {'test_dataloader.batch_size': 1})
        scores = self.folder / 'scores.json'
        config = self.folder / 'ranks.py'
        config.write_text(config_text(cfg), encoding='utf-8')
        checkpoint = self.folder / f'ranks/iter_{STEPS}.pth'
        launch = [sys.executable, '-m', 'torch.distributed.run', '--standalone', '--local-addr=127.0.0.1']
        launch += [f'--nproc-per-node={self.ranks}', '-m', 'mmevent']
        for command in (['train', str(config)], ['test', str(config), str(checkpoint), '--metrics', str(scores)]):
            ran = subprocess.run([*launch, *command, '--launcher', 'pytorch'], capture_output=True, text=True)
            if ran.returncode:
                errors = [line for line in ran.stderr.splitlines() if 'error' in line.lower()]
                cause = errors[0] if errors else ran.stderr
                return False, f'{command[0]} failed: {cause[:300]}'
        together = Config.fromfile(scores)['event/mAP']
        alone = run_test(cfg, checkpoint)['event/mAP']
        backend = 'NCCL and SyncBN' if self.on_gpu else 'gloo'
        details = f'{self.ranks} ranks trained with {backend}; they score {together:.5f}, and one rank {alone:.5f}'
        return abs(together - alone) < 1e-3 and alone > 0, details

    def check_speed(self) -> tuple[bool, str]:
        """Time the training step. Only a GPU gets the shapes of ``rvt_tiny_gen1``, which take a CPU many minutes."""
        if self.on_gpu:
            options = {
                'setup.clip_length': 21,
                'setup.representation.bins': 10,
                'setup.max_iters': 2 * STEPS,
                'train_dataloader': dict(batch_size=8, num_workers=6, pin_memory=True),
                'model.backbone.partition_size': (8, 10),
            }
            cfg = self._config('speed', options)
            cfg.train_dataloader.dataset.pipeline.insert(1, dict(type='ClipResize', scale=(304, 240), keep_ratio=False))
            shape = '8 clips of 21 frames of 304x240, fp16'
        else:
            cfg = self._config('speed')
            shape = '4 clips of 4 frames of 128x96, float32'
        timer = StepTimer(warm_up=10)
        run_training(cfg, amp=self.on_gpu, hooks=[timer])
        return True, f'{timer} ({shape})'
