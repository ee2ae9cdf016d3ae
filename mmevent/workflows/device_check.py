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
from typing import Any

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
from mmevent.engine.hooks.step_timer import StepTimer
from mmevent.simulation.demo_scenes import write_split

STEPS = 30
_QUIET = {'log_level': 'ERROR', 'val_dataloader': None, 'train_dataloader.batch_size': 4}


class _Skipped(Exception):
    """The check does not apply to this machine."""


def describe_versions() -> str:
    found = dict(mmevent=version('mmevent'), Python=platform.python_version(), mmcv=mmcv.__version__)
    found |= {name: version(name) for name in ('torch', 'mmengine', 'mmdet', 'numpy', 'numba')}
    device = f'the CPU, with {torch.get_num_threads()} threads'
    if get_device() == 'cuda':
        found |= dict(CUDA=str(torch.version.cuda), cuDNN=str(torch.backends.cudnn.version()))
        device = f'{torch.cuda.get_device_name()} (1 of {torch.cuda.device_count()})'
    return f'{", ".join(" ".join(pair) for pair in found.items())}\nChecking {device}, on simulated data.'


@contextlib.contextmanager
def _full_precision() -> Iterator[None]:
    """A GPU's convolutions use TF32 by default, which keeps only 10 bits."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def _difference(actual: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> float:
    """The length of the error, over the length of what was expected."""
    one, other = (torch.cat([part[key].flatten().cpu().double() for key in expected]) for part in (actual, expected))
    return float((one - other).norm() / other.norm())


def _within(limit: float, difference: float, compared: str) -> tuple[bool, str]:
    return difference <= limit, f'differs by {difference:.1e} from {compared} (limit {limit:.0e})'


def _frame_by_frame(model: Any) -> Any:
    """A copy on the CPU that steps through time, and so uses none of the fused calls."""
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


class DeviceCheck:
    """Each ``check_`` method gives whether it passed, and what it found."""

    def __init__(self, folder: Path, ranks: int | None = None) -> None:
        self.folder = folder
        self.on_gpu = get_device() == 'cuda'
        self.ranks = ranks or (torch.cuda.device_count() if self.on_gpu else 1)
        for split, count in dict(train=16, test=4).items():
            write_split(folder / 'data', split, [42] * count)

    def run(self, name: str) -> tuple[str, str]:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                has_passed, details = getattr(self, f'check_{name}')()
        except _Skipped as reason:
            return 'skip', str(reason)
        except Exception as error:  # Whatever a device or a compiler raises is the finding.
            if os.environ.get('MMEVENT_TRACEBACK'):
                raise
            return 'FAIL', f'{type(error).__name__}: {" ".join(str(error).split())[:300]}'
        return 'pass' if has_passed else 'FAIL', details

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

    def _step(self, model: Any) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The losses and gradients of the first batch."""
        batch = next(iter(build_loader(self._config('plain'))))
        with _full_precision():
            losses = model(**model.data_preprocessor(batch, True), mode='loss')
            sum(losses.values()).backward()  # type: ignore[union-attr]
        gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
        return {name: loss.detach() for name, loss in losses.items()}, gradients

    @cached_property
    def _steps(self) -> tuple[Any, Any]:
        return self._step(self._model()), self._step(_frame_by_frame(self._model()))

    def check_loss(self) -> tuple[bool, str]:
        return _within(1e-3, _difference(self._steps[0][0], self._steps[1][0]), 'the CPU, frame by frame')

    def check_gradients(self) -> tuple[bool, str]:
        return _within(1e-2, _difference(self._steps[0][1], self._steps[1][1]), 'the CPU, frame by frame')

    def _compare_detections(self, model: Any, other: Any, compared: str) -> tuple[bool, str]:
        batch = next(iter(build_loader(self._config('plain'), 'test')))
        with torch.no_grad(), _full_precision():
            found, expected = (each.eval().test_step(copy.deepcopy(batch)) for each in (model, other))
        matches = []
        for ours, theirs in ((a.pred_instances, b.pred_instances) for a, b in zip(found, expected)):
            is_same = (theirs.frame_inds[:, None] == ours.frame_inds) & (theirs.labels[:, None] == ours.labels)
            is_same &= (theirs.scores[:, None] - ours.scores).abs() < 1e-3
            matches.append((is_same & (bbox_overlaps(theirs.bboxes, ours.bboxes) > 0.99)).any(1))
        matched, count = (
            int(torch.cat(matches).sum()),
            max(sum(len(s.pred_instances) for s in each) for each in (found, expected)),
        )
        # Rounding may tip a box at the threshold, or one of two in NMS.
        return matched >= 0.98 * count > 0, f'{matched} of {count} detections equal those of {compared}'

    def check_detections(self) -> tuple[bool, str]:
        return self._compare_detections(self._model(), _frame_by_frame(self._model()), 'the CPU, frame by frame')

    def check_rendering(self) -> tuple[bool, str]:
        preprocessor, clips = build_model(self._config('plain')).to(get_device()).data_preprocessor, []
        for on_device in (False, True):
            loader = build_loader(self._config('plain', {'train_dataloader.dataset.render_on_device': on_device}))
            clips.append(preprocessor(next(iter(loader)))['inputs'])
        wrong = int((clips[0] != clips[1]).sum())
        has_passed = not wrong and bool(clips[0].any())
        return has_passed, f"{wrong} of {clips[0].numel():,} values differ from the workers' frames"

    def _learns(self, runner: Runner) -> tuple[bool, str]:
        loss, plain = (run.message_hub.get_scalar('train/loss').mean(10) for run in (runner, self._plain_run))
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
        return _within(1e-2, _difference(self._step(model)[1], self._steps[0][1]), 'the gradients without compile')

    def check_resume(self) -> tuple[bool, str]:
        options = {
            'setup.max_iters': 6,
            'default_hooks.checkpoint.interval': 3,
            'randomness.deterministic': self.on_gpu,
        }
        try:
            run_training(self._config('whole', options))
            run_training(
                self._config('resumed', dict(options, resume=True, load_from=str(self.folder / 'whole/iter_3.pth')))
            )
        finally:  # MMEngine leaves these on.
            torch.use_deterministic_algorithms(False)
            torch.backends.cudnn.deterministic = False
        whole, resumed = (
            read_checkpoint(self.folder / run / 'iter_6.pth')['state_dict'] for run in ('whole', 'resumed')
        )
        wrong = sum(not torch.equal(whole[name], resumed[name]) for name in whole)
        return not wrong, f'{wrong} of {len(whole)} tensors differ from those of an unbroken run'

    def check_ranks(self) -> tuple[bool, str]:
        if self.ranks < 2:
            raise _Skipped('needs several GPUs, or --ranks 2 on a CPU')
        cfg, scores = self._config('ranks', {'test_dataloader.batch_size': 1}), self.folder / 'scores.json'
        config = self.folder / 'ranks.py'
        config.write_text(config_text(cfg), encoding='utf-8')
        checkpoint = self.folder / f'ranks/iter_{STEPS}.pth'
        launch = [sys.executable, '-m', 'torch.distributed.run', '--standalone', '--local-addr=127.0.0.1']
        launch += [f'--nproc-per-node={self.ranks}', '-m', 'mmevent']
        for command in (['train', config], ['test', config, checkpoint, '--metrics', scores]):
            ran = subprocess.run([*launch, *map(str, command), '--launcher', 'pytorch'], capture_output=True, text=True)
            if ran.returncode:
                errors = [line for line in ran.stderr.splitlines() if 'error' in line.lower()]
                return False, f'{command[0]} failed: {(errors or [ran.stderr])[0][:300]}'
        together, alone = Config.fromfile(scores)['event/mAP'], run_test(cfg, checkpoint)['event/mAP']
        backend = 'NCCL and SyncBN' if self.on_gpu else 'gloo'
        details = f'{self.ranks} ranks trained with {backend}; they score {together:.5f}, and one rank {alone:.5f}'
        return abs(together - alone) < 1e-3 and alone > 0, details

    def check_speed(self) -> tuple[bool, str]:
        """A GPU gets the shapes of ``rvt_tiny_gen1``, which would take a CPU many minutes."""
        cfg, shape = self._config('speed'), '4 clips of 4 frames of 128x96, float32'
        if self.on_gpu:
            options = {'setup.clip_length': 21, 'setup.representation.bins': 10, 'setup.max_iters': 2 * STEPS}
            loader = dict(batch_size=8, num_workers=6, pin_memory=True)
            cfg = self._config(
                'speed', {**options, 'train_dataloader': loader, 'model.backbone.partition_size': (8, 10)}
            )
            cfg.train_dataloader.dataset.pipeline.insert(1, dict(type='ClipResize', scale=(304, 240), keep_ratio=False))
            shape = '8 clips of 21 frames of 304x240, fp16'
        timer = StepTimer(warm_up=10)
        run_training(cfg, amp=self.on_gpu, hooks=[timer])
        return True, f'{timer} ({shape})'
