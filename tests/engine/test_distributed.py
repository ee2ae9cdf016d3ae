"""Real processes over gloo."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from mmevent import DataWarning, read_boxes, write_boxes
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.engine import run_test, run_training
from mmevent.labels.recording_files import find_box_files
from mmevent.simulation.demo_scenes import write_split
from tests.concat_cases import write_config
from tests.engine import ranks as _ranks  # noqa: F401  It registers LogBatchesHook.
from tests.helpers import ROOT, finish, free_port, run, spoil_the_middle, start, torchrun, untrained_checkpoint

RANKS = Path(__file__).with_name('ranks.py')
ROUNDING = 1e-4  # Convolutions round differently in another batch size, which can swap two near-equal scores.
QUIET = {'log_level': 'WARNING'}
# For each number of ranks: (batch, clip length, workers). Every value meets several of each other setting.
COVERING = {
    1: [(4, 21, 2), (1, 1, 0)],
    2: [(1, 5, 2), (4, 1, 0)],
    3: [(4, 5, 0), (1, 21, 2)],
    5: [(1, 21, 0), (4, 1, 2)],
}


def run_jobs(ranks, folder, jobs, succeeds=True):
    (folder / 'jobs.json').write_text(json.dumps(jobs, default=str))
    return torchrun(ranks, RANKS, folder / 'jobs.json', succeeds=succeeds)


def loader_options(batch, length, workers):
    return {'test_dataloader': dict(batch_size=batch, num_workers=workers), 'setup.clip_length': length}


def detections(folder):
    """Near-ties in score may swap places, and a score at the threshold may fall on either side of it."""
    found = {}
    for name, path in find_box_files(folder).items():
        if not name.startswith('labels'):
            boxes = read_boxes(path)
            found[name] = np.array(np.sort(boxes[boxes['class_confidence'] > 0.05], order=['t', 'x', 'y']).tolist())
    return found


@pytest.fixture(scope='module')
def uneven(tmp_path_factory, trained):
    root = tmp_path_factory.mktemp('uneven')
    write_split(root, 'test', [1, 2, 50, 200])
    options = dict(QUIET, data_root=str(root), work_dir=str(root / 'work'))
    metrics = run_test(load_config('convlstm_demo', options), trained / 'model.pth', root / 'expected')
    assert metrics['event/mAP'] > 0.05
    return options, metrics, detections(root / 'expected')


def trained_clips(folder):
    return sorted(line for path in folder.glob('batches_*') for line in path.read_text().splitlines())


@pytest.fixture(scope='module')
def of_other_kinds(tmp_path_factory, simulated, wide, trained):
    """For mosaic, alone and in two parts: a config, the weights after three steps with it, and their results."""
    options = {
        'setup.protocol': dict(type='coco', parts=dict(wide=dict(type='coco', min_side=20))),
        'load_from': str(trained / 'model.pth'),
        'train_cfg.max_iters': 3,
        'val_dataloader': None,
        'train_dataloader': dict(batch_size=6, batch_sampler=dict(split_over_ranks=True)),
        'custom_hooks': [dict(type='LogBatchesHook')],
    }
    runs = []
    for kind, recordings in {'mosaic': 3, 'mosaic in parts': 5}.items():
        folder = tmp_path_factory.mktemp('kind')
        config = write_config(folder / 'config.py', simulated, wide, options, kind)
        with pytest.warns(DataWarning):  # The first weights know one sensor, and only parts have the part 'wide'.
            run_training(load_config(config))
            metrics = run_test(load_config(config), folder / 'work/iter_3.pth', folder / 'expected')
        expected = detections(folder / 'expected')
        assert len(expected) == recordings and metrics['event/mAP'] > 0.02
        runs.append((config, folder / 'work/iter_3.pth', {}, metrics, expected))
    assert min(metrics['event/demo/mAP'], metrics['event/wide/mAP']) > 0.02
    return runs


@pytest.mark.parametrize(
    ('ranks', 'is_plain'),
    [
        *[pytest.param(ranks, True, id=str(ranks)) for ranks in (1, 2, 3)],
        pytest.param(5, True, id='5', marks=pytest.mark.slow),
        *[pytest.param(ranks, False, id=f'{ranks}-mosaic and parts', marks=pytest.mark.slow) for ranks in (1, 2, 3)],
    ],
)
def test_detections_and_map_do_not_depend_on_ranks_batch_clip_or_workers(request, trained, tmp_path, ranks, is_plain):
    """A test has no mosaic, so the ranks also train with it, and must get the clips that one process got."""
    trainings = []
    if is_plain:
        runs = [('convlstm_demo', trained / 'model.pth', *request.getfixturevalue('uneven'))]
        assert len(runs[0][-1]) == 4
    else:
        runs = request.getfixturevalue('of_other_kinds')
        trainings = [dict(config=run[0], options=dict(work_dir=tmp_path / run[0].parent.name)) for run in runs]
    tests = []
    for config, checkpoint, options, metrics, expected in runs:
        for case in COVERING[ranks]:
            job = dict(config=config, checkpoint=checkpoint, options=options | loader_options(*case))
            tests.append((dict(job, out=tmp_path / str(len(tests))), metrics, expected))
    run_jobs(ranks, tmp_path, [*trainings, *(job for job, _, _ in tests)])
    for job, metrics, expected in tests:
        for rank in range(ranks):
            assert json.loads(Path(f'{job["out"]}_{rank}.json').read_text()) == pytest.approx(metrics, abs=ROUNDING)
        found = detections(job['out'])
        assert found.keys() == expected.keys()
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=2e-3)
    for job in trainings:
        clips = trained_clips(job['options']['work_dir'])
        assert len(clips) == 3 * 6 and clips == trained_clips(job['config'].parent / 'work')


@pytest.mark.slow
@pytest.mark.parametrize('config', ['yolox_with_memory_demo', 'evrtdetr_demo', 's5_demo'])
def test_other_detectors_do_not_depend_on_them_either(uneven, tmp_path, config):
    options = uneven[0] | {'test_evaluator.collect_device': 'cpu'}
    weights = read_checkpoint(untrained_checkpoint(config, tmp_path / 'a.pth'))['state_dict']
    for key, value in weights.items():
        if key.startswith('projections'):
            value.normal_(0, 3)
        elif config == 'evrtdetr_demo' and 'neck' in key and value.ndim == 4:  # Or the signal would fade.
            value.mul_(2.5)
        elif key.endswith('from_state') or (config == 's5_demo' and 'conv_obj' in key):
            value.mul_(30)
    torch.save(weights, tmp_path / 'a.pth')

    def best_scores(folder):
        boxes = read_boxes(folder / 'simulated_002_bbox.npy')
        return [boxes['class_confidence'][boxes['t'] == time].max() for time in np.unique(boxes['t'])]

    for reset in ('video', 'frame'):
        run_test(load_config(config, options | {'model.reset_memory': reset}), tmp_path / 'a.pth', tmp_path / reset)
    job = dict(config=config, checkpoint=tmp_path / 'a.pth')
    jobs = [dict(job, out=tmp_path / str(n), options=options | loader_options(n + 1, 7 - 6 * n, 0)) for n in range(2)]
    run_jobs(2, tmp_path, jobs)
    expected = best_scores(tmp_path / 'video')
    assert len(expected) == 50 and not np.allclose(best_scores(tmp_path / 'frame'), expected, rtol=0, atol=1e-3)
    for job in jobs:
        np.testing.assert_allclose(best_scores(job['out']), expected, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_the_test_modes_and_a_control_that_drops_the_state(uneven, trained, tmp_path):
    options, metrics, _ = uneven
    scores = {
        mode: run_test(load_config(mode, options), trained / 'model.pth')['event/mAP']
        for mode in ('whole_videos', 'frame_by_frame', 'independent_clips', 'no_memory')
    }
    assert [scores['whole_videos'], scores['frame_by_frame']] == pytest.approx([metrics['event/mAP']] * 2, abs=ROUNDING)
    for mode in ('independent_clips', 'no_memory'):
        assert abs(scores[mode] - scores['whole_videos']) > 10 * ROUNDING
    # 65 clips, so DefaultSampler repeats one on the second rank.
    job = dict(config='independent_clips', checkpoint=trained / 'model.pth', out=tmp_path / 'out', options=options)
    run_jobs(2, tmp_path, [job])
    assert json.loads((tmp_path / 'out_0.json').read_text())['event/mAP'] == pytest.approx(
        scores['independent_clips'], abs=ROUNDING
    )


def training_job(root, folder, *hooks, **options):
    """14 steps in two epochs, with everything on that has a state of its own."""
    base = {
        'data_root': str(root),
        'work_dir': str(folder),
        'train_cfg': dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=2, val_interval=1),
        'train_dataloader': dict(batch_size=2, num_workers=1, sampler=dict(mode='mixed'), dataset=dict(clip_length=6)),
        'optim_wrapper.accumulative_counts': 2,
        'param_scheduler': [dict(type='OneCycleLR', eta_max=0.004, total_steps=14, by_epoch=False)],
        'custom_hooks': [dict(type='EMAHook', momentum=0.2, update_buffers=True), *hooks],
        'default_hooks.checkpoint': dict(type='CheckpointHook', interval=3, max_keep_ckpts=1, save_best='event/mAP'),
    }
    return dict(config='convlstm_demo', options=QUIET | base | options)


@pytest.mark.slow
@pytest.mark.parametrize('kind', ['plain', 'mosaic in parts'])
def test_killed_runs_resume_bit_for_bit(simulated, wide, tmp_path, kind):
    def job(folder, *hooks, **options):
        plain = training_job(simulated, folder, *hooks, **options)
        if kind == 'plain':
            return plain
        fewer = {'train_dataloader.dataset.indices': [0, 2]}  # With the other part, an epoch again has 7 steps.
        config = write_config(tmp_path / f'{folder.name}.py', simulated, wide, plain['options'] | fewer, kind)
        return dict(config=config, options={'train_dataloader.dataset.datasets.1.indices': None})

    whole, broken = tmp_path / 'whole', tmp_path / 'broken'
    killed = job(broken, dict(type='KillHook', step=5))
    run_jobs(2, tmp_path, [job(whole), killed], succeeds=False)
    assert (broken / 'last_checkpoint').read_text().endswith('iter_3.pth')  # Mid-epoch, and mid-accumulation.
    killed = job(broken, dict(type='KillHook', step=12, while_saving='iter'), resume=True)
    run_jobs(2, tmp_path, [killed], succeeds=False)
    assert [path.name for path in broken.glob('iter_*')] == ['iter_9.pth']
    run_jobs(2, tmp_path, [job(broken, resume=True)])
    for name in ('final_0.pth', 'iter_14.pth'):  # The second holds the EMA's weights.
        expected, actual = (read_checkpoint(folder / name) for folder in (whole, broken))
        torch.testing.assert_close(
            actual.get('state_dict', actual), expected.get('state_dict', expected), rtol=0, atol=0
        )


@pytest.mark.slow
def test_evrtdetr_trains_in_two_stages_on_two_ranks_and_resumes_with_the_same_noise(simulated, tmp_path):
    def job(name, **options):
        settings = {'setup.max_iters': 4, 'default_hooks.checkpoint.interval': 2, 'train_dataloader.batch_size': 1}
        places = dict(data_root=str(simulated), work_dir=str(tmp_path / name))
        return dict(config='evrtdetr_demo', options=QUIET | settings | places | options)

    first = {'model.memory': None, 'setup.clip_length': 1, 'custom_hooks': [dict(type='EMAHook', update_buffers=True)]}
    second = {'load_from': str(tmp_path / 'first/iter_4.pth'), 'model.freeze': 'detector'}
    resumed = second | dict(load_from=str(tmp_path / 'second/iter_2.pth'), resume=True)
    run_jobs(2, tmp_path, [job('first', **first), job('second', **second), job('resumed', **resumed)])
    frames, video, again = (
        read_checkpoint(tmp_path / f'{name}/iter_4.pth')['state_dict'] for name in ('first', 'second', 'resumed')
    )
    assert all(video[key].equal(value) for key, value in frames.items()) and video['projections.0.weight'].any()
    torch.testing.assert_close(again, video, rtol=0, atol=0)


@pytest.mark.slow
def test_a_rank_without_labels_does_not_hang_and_a_bad_file_ends_the_job(simulated, tmp_path):
    root = shutil.copytree(simulated, tmp_path / 'data')
    # In test mode the dataset keeps clips without labels, and only the first recording has any.
    for path in sorted(root.glob('train/*_bbox.npy'))[1:]:
        write_boxes(path, read_boxes(path)[:0])
    loader = dict(
        batch_size=1,
        sampler=dict(_delete_=True, type='DefaultSampler'),
        batch_sampler=None,
        dataset=dict(test_mode=True),
    )
    sparse = training_job(root, tmp_path / 'sparse', train_dataloader=loader, param_scheduler=None)
    damaged = shutil.copytree(simulated, tmp_path / 'damaged') / 'train/simulated_002_td.dat'
    spoil_the_middle(damaged)
    output = run_jobs(2, tmp_path, [sparse, training_job(damaged.parents[1], tmp_path / 'bad')], succeeds=False)
    weights = [read_checkpoint(tmp_path / f'sparse/final_{rank}.pth')['backbone.stem.0.weight'] for rank in range(2)]
    assert torch.equal(*weights) and weights[0].isfinite().all()
    assert 'DataLoader worker' in output and 'simulated_002_td.npy: Polarity must be' in output


@pytest.mark.slow
def test_two_nodes_that_share_no_folder(simulated, trained, tmp_path):
    def on_two_nodes(script, *arguments):
        port, nodes = free_port(), []
        for node in range(2):
            (folder := tmp_path / f'node{node}').mkdir(exist_ok=True)
            options = ['--cfg-options', f'data_root={simulated}', 'train_cfg.max_iters=3', 'log_level=WARNING']
            options.append(f'load_from={trained / "model.pth"}')
            command = [ROOT / 'tools' / script, 'convlstm_demo', *arguments, *options]
            nodes.append(start(command, folder, on_cpu=True, NNODES=2, NODE_RANK=node, PORT=port, TMPDIR=folder))
        for node in nodes:
            finish(node)

    on_two_nodes('dist_train.sh', 1)
    (checkpoint,) = tmp_path.glob('*/work_dirs/convlstm_demo/*.pth')
    on_two_nodes('dist_test.sh', checkpoint, 1, '--metrics', 'metrics.json')
    options = dict(QUIET, data_root=str(simulated), work_dir=str(tmp_path / 'alone'))
    expected = run_test(load_config('convlstm_demo', options), checkpoint)
    assert expected['event/mAP'] > 0.05
    assert json.loads((tmp_path / 'node0/metrics.json').read_text()) == pytest.approx(expected, abs=ROUNDING)


@pytest.mark.slow
def test_the_pedro_config_on_real_samples_with_two_ranks(shared, tmp_path):
    config = ROOT / 'configs/convlstm/convlstm_pedro.py'
    options = [
        '--work-dir',
        tmp_path,
        '--cfg-options',
        f'data_root={shared / "samples/pedro"}',
        'train_cfg.max_epochs=2',
    ]
    run([ROOT / 'tools/dist_train.sh', config, 2, *options, 'train_dataloader.batch_size=2'], on_cpu=True)
    options.append('model.test_cfg.score_thr=0')
    run(
        [ROOT / 'tools/dist_test.sh', config, tmp_path / 'epoch_2.pth', 2, '--out', tmp_path / 'two', *options],
        on_cpu=True,
    )
    alone = dict(
        QUIET, data_root=str(shared / 'samples/pedro'), work_dir=str(tmp_path), **{'model.test_cfg.score_thr': 0}
    )
    run_test(load_config(config, alone), tmp_path / 'epoch_2.pth', tmp_path / 'one')
    paths = sorted((tmp_path / 'one').glob('*_bbox.npy'))
    assert len(paths) == 4
    for path in paths:  # Two epochs find nobody, so the detections are compared, and not their score.
        one, two = (read_boxes(folder / path.name) for folder in (path.parent, tmp_path / 'two'))
        for best in np.sort(one, order='class_confidence')[-20:]:
            is_same = [np.isclose(two[name], best[name], rtol=1e-3, atol=0) for name in ('class_confidence', *'wh')]
            is_same += [np.abs(two[name] - best[name]) < 0.05 for name in 'txy']
            assert np.all(is_same, 0).any()
        assert len(one) > 20


@pytest.mark.slow
def test_the_slurm_scripts_start_a_rank(simulated, tmp_path):
    """Slurm is not installed, so a stand-in for srun starts one task with the variables that srun sets."""
    srun = tmp_path / 'bin/srun'
    srun.parent.mkdir()
    srun.write_text(
        '#!/bin/sh\necho "$@" >> srun.log\nshift 2\nwhile [ "${1#-}" != "$1" ]; do shift; done\n'
        'SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_LOCALID=0 MASTER_ADDR=127.0.0.1 MASTER_PORT=$PORT exec "$@"\n'
    )
    srun.chmod(0o755)
    env = dict(PATH=f'{srun.parent}:/usr/bin:/bin', GPUS=1, GPUS_PER_NODE=1, CUDA_VISIBLE_DEVICES='')
    options = ['--cfg-options', f'data_root={simulated}', 'train_cfg.max_iters=1']
    run([ROOT / 'tools/slurm_train.sh', 'part', 'job', 'convlstm_demo', 'work', *options], tmp_path, **env)
    output = run(
        [ROOT / 'tools/slurm_test.sh', 'part', 'job', 'convlstm_demo', 'work/iter_1.pth', *options], tmp_path, **env
    )
    assert 'event/mAP' in output
    assert (tmp_path / 'srun.log').read_text().count('-p part --job-name=job --gres=gpu:1 --ntasks=1') == 2


THREADS_AT_EXIT = """
import atexit, os, pathlib, sys

def note_threads(moment):
    names = [path.read_text() for path in pathlib.Path('/proc/self/task').glob('*/comm')]
    pathlib.Path(sys.argv[2], f'{moment}_{os.environ["RANK"]}.txt').write_text(''.join(names))

atexit.register(note_threads, 'exit')

from mmevent.config import load_config
from mmevent.engine import run_training

options = {'data_root': sys.argv[1], 'work_dir': sys.argv[2], 'launcher': 'pytorch', 'train_cfg.max_iters': 1}
runner = run_training(load_config('convlstm_demo', {**options, 'val_evaluator.collect_device': 'cpu'}))
note_threads('trained')
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != 'linux', reason='reads the names of threads from /proc')
def test_gloos_threads_end_before_python_does(simulated, tmp_path):
    """One that is left now and then aborts its rank, after all the work is done."""
    (tmp_path / 'script.py').write_text(THREADS_AT_EXIT)
    torchrun(2, tmp_path / 'script.py', simulated, tmp_path / 'work')
    for rank in range(2):
        assert 'gloo' in (tmp_path / f'work/trained_{rank}.txt').read_text()
        assert 'gloo' not in (tmp_path / f'work/exit_{rank}.txt').read_text()
