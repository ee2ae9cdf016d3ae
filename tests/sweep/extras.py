"""A user's own classes, which make a run wait or fail as the environment says."""

import os
import time
from pathlib import Path

from mmdet.registry import HOOKS, METRICS
from mmengine.hooks import Hook

from mmevent import ClipMetric
from mmevent.utils.errors import warn


@HOOKS.register_module()
class MishapHook(Hook):
    """Notes each step in ``$SWEEP_STEPS``, and does what ``$SWEEP_MISHAP`` says, mostly at step 4 of seed 1."""

    def before_val(self, runner):
        mishap = os.environ.get('SWEEP_MISHAP')
        if mishap == 'warn':
            warn('A doubt.')
        if mishap == 'raise in validation':
            raise RuntimeError('a <b>mishap</b>')

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        mishap = os.environ.get('SWEEP_MISHAP')
        if runner.seed == 1 and runner.iter == 3 and mishap not in (None, 'warn', 'raise in validation'):
            if mishap == 'raise':
                raise RuntimeError('a <b>mishap</b>')
            if mishap == 'stop':
                runner.train_loop.stop_training = True
                return
            Path(mishap).write_text(str(os.getpid()))
            time.sleep(3600)
        with Path(os.environ['SWEEP_STEPS']).open('a') as steps:
            steps.write(f'{runner.seed} {runner.iter + 1}\n')


@METRICS.register_module()
class FrameCount(ClipMetric):
    def __init__(self, factor=1.0):
        super().__init__(prefix='own')
        self.factor = factor

    def clip_result(self, sample):
        return sample['num_frames']

    def score_recordings(self, results):
        counts = [sum(clips) for clips in results.values()]
        return dict(frames=sum(counts) * self.factor, each=counts)
