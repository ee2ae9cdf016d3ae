import math
import shutil

import pytest
import torch
from mmengine.config import Config

from mmevent.cli import main
from mmevent.config import load_config, shipped_configs
from mmevent.engine import run_test, run_training
from mmevent.evaluation import score
from mmevent.evaluation.saved_runs import SavedResults, read_run
from tests.datasets import trees
from tests.fusion_cases import add_pictures


def write_data(root, dataset):
    layout = dataset.layout
    size = layout.get('sensor_size', (346, 260))
    if layout.type == 'simulated_coco':
        trees.coco_stills(root, 'train2017')
        trees.coco_stills(root, 'val2017', 1)
        return
    for split in ('train', 'test'):
        if layout.type == 'prophesee':
            trees.prophesee(root, split, size)
        elif layout.type == 'rvt':
            trees.rvt(root, split, *([(640, 360), True] if size[0] == 1280 else [size]))
        elif layout.type == 'chimera':
            trees.chimera(root, split, size)
        elif layout.type == 'pedro':
            trees.pedro(root, split)
        else:
            trees.dsec(root, f'{split}/a')
    if any(step.type == 'LoadPictures' for step in dataset.pipeline):
        add_pictures(root, 1, size)
        for folder in root.glob('*/a/events'):
            trees.dsec_pictures(root, folder.parent)


def train_and_test(name, root, folder, **options):
    """One step of training, on clips of two frames, and a test of its checkpoint."""
    loader = dict(batch_size=1, num_workers=0, dataset=dict(clip_length=2))
    base = {
        'data_root': str(root),
        'work_dir': str(folder),
        'log_level': 'WARNING',
        'train_cfg': dict(_delete_=True, by_epoch=False, max_iters=1),
        'param_scheduler': None,
        'load_from': None,
        'default_hooks.checkpoint': dict(by_epoch=False, save_optimizer=False, save_param_scheduler=False),
        'train_dataloader': loader,
        'test_dataloader': loader,
        **dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator']),
    }
    cfg = load_config(load_config(name, base), options)
    runner = run_training(load_config(cfg))
    assert 0 < runner.message_hub.get_scalar('train/loss').current() < math.inf
    metrics = run_test(cfg, folder / 'iter_1.pth', folder / 'out')
    (folder / 'iter_1.pth').unlink()
    # One step finds nothing. So give the run's own labels back as its detections, which must score 1.
    assert metrics['event/mAP'] >= 0
    for path in (folder / 'out/labels').glob('*_gt.npy'):
        shutil.copy(path, folder / 'out' / path.name.replace('_gt', '_bbox'))
    saved = read_run(folder / 'out')
    results = SavedResults(folder / 'out/labels', folder / 'out', saved)
    assert score(results, saved['classes'], metrics['event/protocol'])['mAP'] == pytest.approx(1)


def is_large(name):
    return name.startswith(('evrtdetr_r', 's5_base', 's5_small')) and name != 'evrtdetr_r18_gen1'


# The reconstruction has no boxes to score. tests/models/test_reconstruction.py trains and tests it.
DETECTORS = [name for name in shipped_configs() if name != 'reconstruction']


@pytest.mark.parametrize('name', [pytest.param(name, marks=[pytest.mark.slow] * is_large(name)) for name in DETECTORS])
def test_every_shipped_config_trains_and_tests(tmp_path, name):
    write_data(tmp_path, load_config(name).test_dataloader.dataset)
    train_and_test(name, tmp_path, tmp_path / 'work')


@pytest.mark.parametrize(
    ('name', 'tree'),
    [
        ('rvt_tiny_gen1_preprocessed', 'rvt_gen1'),
        ('rvt_tiny_1mpx_preprocessed', 'rvt_1mpx'),
        ('recurrent_yolox_vtei_gen1_chimera', 'chimera_gen1'),
    ],
)
def test_the_peers_own_trees_train_and_test(shared, tmp_path, name, tree):
    train_and_test(name, shared / 'reference' / tree, tmp_path, **{'train_dataloader.dataset.split': 'test'})


def test_rendering_on_the_device_trains_to_the_same_weights(simulated, tmp_path):
    def weights(on_device):
        loader = dict(num_workers=1, dataset=dict(render_on_device=on_device))
        options = {
            'data_root': str(simulated),
            'work_dir': str(tmp_path),
            'train_cfg.max_iters': 3,
            'train_dataloader': loader,
        }
        return run_training(load_config('convlstm_demo', options)).model.state_dict()

    torch.testing.assert_close(weights(True), weights(False))


def test_a_printed_config_stands_alone_and_keeps_text_as_text(tmp_path, capsys):
    assert main(['config', 'rvt_small_1mpx']) == 0
    (tmp_path / 'own.py').write_text(capsys.readouterr().out)
    assert Config.fromfile(tmp_path / 'own.py').to_dict() == load_config('rvt/rvt_small_1mpx.py').to_dict()
    root = """C:\\it's "data"\n"""
    (tmp_path / 'own.py').write_text(load_config('convlstm_pedro', dict(data_root=root)).pretty_text)
    assert Config.fromfile(tmp_path / 'own.py').val_dataloader.dataset.data_root == root
