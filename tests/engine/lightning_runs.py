"""Runs of the manual's Lightning module. As a script, it trains on two ranks, or resumes."""

import json
import sys
from pathlib import Path

import lightning
from lightning.pytorch.callbacks import ModelCheckpoint

from tests.helpers import named_examples

PAGE = 'docs/recipes/lightning.md'
_recipe = {'__name__': 'recipe'}
exec(named_examples(PAGE)['lit.py'], _recipe)
Detector = _recipe['Detector']


def detector(root, name='convlstm_demo', kind=Detector, **options):
    lightning.seed_everything(0, verbose=False)
    small = {f'{split}_dataloader': dict(batch_size=2, num_workers=0) for split in ('train', 'val', 'test')}
    return kind(name, {'data_root': str(root), **small, **options})


def trainer(folder, saving=None, **settings):
    """A quiet trainer that keeps every checkpoint, as ``step=N.ckpt``."""
    checkpoints = ModelCheckpoint(folder, '{step}', save_top_k=-1, **(saving or {}))
    quiet = dict(logger=False, enable_progress_bar=False, enable_model_summary=False)
    return lightning.Trainer(callbacks=[checkpoints], **{'accelerator': 'cpu', **quiet, **settings})


def scores_of(run):
    return {name: float(value) for name, value in run.callback_metrics.items() if name.startswith('event/')}


if __name__ == '__main__':
    demo, folder, *resumed = map(Path, sys.argv[1:])
    module = detector(demo / 'data', load_from=str(demo / 'model.pth'), **{'val_dataloader.batch_size': 1})
    run = trainer(folder, dict(every_n_train_steps=2), devices=2, strategy='ddp', max_epochs=1, limit_train_batches=4)
    run.fit(module, ckpt_path=resumed[0] if resumed else None)
    (folder / f'scores_{run.global_rank}.json').write_text(json.dumps(scores_of(run)))
