"""Run under torchrun by the tests: ``ranks.py JOBS.json``. Starting ranks is slow, so one start serves many jobs."""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import torch
from mmdet.registry import HOOKS, TRANSFORMS
from mmengine.dist import get_rank
from mmengine.hooks import Hook

from mmevent.compat.cpu_training import CpuDistributedDataParallel, end_ranks, start_gloo
from mmevent.compat.runner_state import bare_model
from mmevent.config import load_config
from mmevent.engine import run_test, run_training


@HOOKS.register_module()
class KillHook(Hook):
    """Dies by SIGKILL after a step or, with ``while_saving``, when half of the file that begins so is on disk."""

    def __init__(self, step, while_saving=None):
        self.step, self.while_saving = step, while_saving

    def after_train_iter(self, runner, **_):
        if runner.iter + 1 == self.step:
            if not self.while_saving:
                os.kill(os.getpid(), signal.SIGKILL)
            write_bytes = Path.write_bytes

            def write_half(path, data):
                if not path.name.startswith(f'.{self.while_saving}'):
                    return write_bytes(path, data)
                write_bytes(path, data[: len(data) // 2])
                os.kill(os.getpid(), signal.SIGKILL)

            Path.write_bytes = write_half


@HOOKS.register_module()
class RisingScoreHook(Hook):
    def after_val_epoch(self, runner, metrics):
        metrics['step'] = runner.iter


@HOOKS.register_module()
class OverflowHook(Hook):
    """At these steps, on rank 0, puts one infinity into the output of the neck's first convolution."""

    def __init__(self, steps):
        self.steps = steps

    def before_train(self, runner):
        def overflow(module, inputs, output):
            if runner.iter + 1 in self.steps and module.training and get_rank() == 0:
                return output.index_put((torch.tensor([0]),) * 4, output.new_tensor(torch.inf))

        neck = bare_model(runner).neck
        next(layer for layer in neck.modules() if isinstance(layer, torch.nn.Conv2d)).register_forward_hook(overflow)


@TRANSFORMS.register_module()
class LogClips:
    def __init__(self, path):
        self.path = Path(path)

    def __call__(self, clip):
        with self.path.open('a') as log:
            log.write(json.dumps(clip['index']) + '\n')
        return clip


@HOOKS.register_module()
class LogBatchesHook(Hook):
    """Writes a line for each clip that is trained on: its step, its lane, and a digest of its frames and labels."""

    def before_train_iter(self, runner, batch_idx, data_batch):
        with Path(runner.work_dir, f'batches_{get_rank()}').open('a') as log:
            for inputs, sample in zip(data_batch['inputs'], data_batch['data_samples']):
                tensors = (inputs, sample.gt_instances.bboxes, sample.gt_instances.labels)
                digest = hashlib.sha256(b''.join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()
                log.write(f'{runner.iter} {sample.lane} {sample.video_name} {digest}\n')


if __name__ == '__main__':
    on_ranks = {}
    if 'RANK' in os.environ:
        start_gloo('pytorch')
        on_ranks = dict(launcher='pytorch', model_wrapper_cfg=dict(type=CpuDistributedDataParallel.__name__))
    for job in json.loads(Path(sys.argv[1]).read_text()):
        cfg = load_config(job['config'], job['options'] | on_ranks)
        if 'checkpoint' in job:
            metrics = run_test(cfg, job['checkpoint'], job['out'])
            Path(f'{job["out"]}_{get_rank()}.json').write_text(json.dumps(metrics))
        else:
            weights = bare_model(run_training(cfg, job.get('amp', False))).state_dict()
            torch.save(weights, Path(cfg.work_dir, f'final_{get_rank()}.pth'))
    if on_ranks:
        end_ranks()
