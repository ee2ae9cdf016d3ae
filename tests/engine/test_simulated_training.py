"""Training on events that are simulated while they load: with real workers, ranks and commands."""

import json
import shlex
from pathlib import Path

import pytest
import torch

from mmevent import ClipIndex, ClipSampler, StreamingDetector, read_boxes
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.engine import build_loader, run_test, run_training
from tests.datasets import trees
from tests.engine.test_distributed import loader_options, run_jobs
from tests.helpers import code_blocks

LAYOUT = dict(type='simulated_coco', sensor_size=(64, 64), still_frames=10, block_frames=4)


@pytest.fixture(scope='module')
def coco(tmp_path_factory):
    root = tmp_path_factory.mktemp('coco')
    for split in ('train', 'val', 'test'):
        trees.coco_stills(root, split, 5)
    return root


def options_of(coco, folder, steps=6, **options):
    base = {
        'data_root': str(coco),
        'work_dir': str(folder),
        'log_level': 'WARNING',
        'setup.layout': LAYOUT,
        'setup.classes': ['egg', 'crumbs'],
        'setup.max_iters': steps,
        'train_dataloader.batch_size': 4,
        'default_hooks.checkpoint.interval': 2,
    }
    return base | options


def test_the_batches_are_the_same_for_any_workers_and_ranks(coco, tmp_path):
    def batches(**loader):
        options = {f'train_dataloader.{key}': value for key, value in loader.items()}
        cfg = load_config('convlstm_demo', options_of(coco, tmp_path, **options))
        cfg.train_dataloader.sampler.seed = 1
        return [torch.stack([clip.clone() for clip in batch['inputs']]) for batch in build_loader(cfg, 'train')]

    expected = batches()
    torch.testing.assert_close(batches(num_workers=2), expected, rtol=0, atol=0)
    halves = [batches(batch_size=2, sampler=dict(rank=rank, world_size=2)) for rank in range(2)]
    torch.testing.assert_close([torch.cat(pair) for pair in zip(*halves)], expected, rtol=0, atol=0)


def test_a_streamed_lane_goes_on_with_the_same_path_and_sensor(coco, tmp_path):
    data = build_loader(load_config('convlstm_demo', options_of(coco, tmp_path)), 'train').dataset
    run = list(ClipSampler(data, mode='stream', seed=0))[:3]
    assert [index.first for index in run] == [True, False, False]
    joined = torch.cat([data[index]['inputs'] for index in run])[:10]
    assert joined.equal(data[ClipIndex(run[0].video, 0, 10, seed=run[0].seed)]['inputs'])


def test_a_run_resumes_bit_for_bit_with_other_workers(coco, tmp_path):
    expected = run_training(load_config('convlstm_demo', options_of(coco, tmp_path / 'a', 4))).model.state_dict()
    resuming = {'resume': True, 'load_from': str(tmp_path / 'a/iter_2.pth'), 'train_dataloader.num_workers': 1}
    actual = run_training(load_config('convlstm_demo', options_of(coco, tmp_path / 'b', 4, **resuming)))
    torch.testing.assert_close(actual.model.state_dict(), expected, rtol=0, atol=0)


@pytest.fixture(scope='module')
def pretrained(coco, tmp_path_factory):
    folder = tmp_path_factory.mktemp('pretrained')
    options = options_of(coco, folder, 80, **{'default_hooks.checkpoint.interval': 80})
    run_training(load_config('convlstm_demo', options))
    return folder / 'iter_80.pth'


@pytest.mark.slow
def test_on_two_ranks_a_run_resumes_and_scores_as_on_one(coco, pretrained, tmp_path):
    expected = run_test(load_config('convlstm_demo', options_of(coco, tmp_path / 'one')), pretrained)
    assert expected['event/mAP_50'] > 0.3
    resuming = dict(resume=True, load_from=str(tmp_path / 'whole/iter_2.pth'))
    jobs = [
        dict(options=options_of(coco, tmp_path / 'whole', **{'train_dataloader.num_workers': 1})),
        dict(options=options_of(coco, tmp_path / 'resumed', **resuming)),
    ]
    for number, case in enumerate([(1, 1, 0), (2, 7, 1)]):
        options = options_of(coco, tmp_path / 'two') | loader_options(*case)
        jobs.append(dict(options=options, checkpoint=pretrained, out=tmp_path / str(number)))
    run_jobs(2, tmp_path, [dict(job, config='convlstm_demo') for job in jobs])
    whole, resumed = (read_checkpoint(tmp_path / name / 'final_0.pth') for name in ('whole', 'resumed'))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    for job in jobs[2:]:
        assert json.loads(Path(f'{job["out"]}_0.json').read_text()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_the_checkpoint_is_one_of_events(coco, pretrained, simulated, tmp_path, mmevent):
    recording = simulated / 'test/simulated_000_td.dat'
    mmevent('export', pretrained, tmp_path / 'model.onnx')
    found = []
    for model in (pretrained, tmp_path / 'model.onnx'):
        mmevent('infer', model, recording, '--out', tmp_path / model.stem, '--score-thr', 0.02)
        found.append(read_boxes(tmp_path / model.stem / 'simulated_000_bbox.npy'))
    assert len(found[0]) and found[0]['x'] == pytest.approx(found[1]['x'], abs=0.01)

    mine = tmp_path / 'mine.py'
    mmevent('init', simulated, '--from', pretrained, '--classes', 'box', 'ball', '--iters', 2, '--out', mine)
    assert load_config(mine).train_dataloader.dataset.layout == dict(type='prophesee', sensor_size=(128, 96))
    mmevent('train', mine, '--work-dir', tmp_path / 'tuned')

    config = tmp_path / 'pretraining.py'
    config.write_text(load_config('convlstm_demo', options_of(coco, tmp_path / 'test')).pretty_text)
    mmevent('test', config, pretrained, '--out', tmp_path / 'run')
    printed = mmevent('report', tmp_path / 'run', '--out', tmp_path / 'report.html')
    assert 'no pictures' not in printed.err and 'data:image' in (tmp_path / 'report.html').read_text()


@pytest.mark.slow
def test_the_recipe_and_the_manuals_config(tmp_path, monkeypatch, mmevent):
    """With a few pictures, and two steps in the place of each schedule."""
    for split in ('train2017', 'val2017'):
        trees.coco_stills(tmp_path / 'data/coco', split, 2)
    for split in ('train', 'val'):
        trees.prophesee(tmp_path / 'data/mine', split, (346, 260))
    monkeypatch.chdir(tmp_path)
    (block,) = code_blocks('docs/recipes/pretraining.md', 'bash')
    browsing, training, starting, tuning = (shlex.split(line)[1:] for line in block.splitlines())
    short = ['train_cfg.max_iters=2', 'train_dataloader.batch_size=1', 'setup.clip_length=2', 'val_dataloader=None']
    mmevent(*browsing)
    assert len(list(Path('browsed').glob('*.png'))) == 2
    mmevent(*training, *short, 'train_dataloader.num_workers=1')
    checkpoint = f'work_dirs/rvt_tiny_coco/iter_{load_config("rvt_tiny_coco").train_cfg.max_iters}.pth'
    Path('work_dirs/rvt_tiny_coco/iter_2.pth').rename(checkpoint)
    assert StreamingDetector(checkpoint).classes[:2] == ('egg', 'crumbs')
    mmevent(*starting)
    mmevent(*tuning, '--cfg-options', *short, 'train_dataloader.num_workers=1')
    assert StreamingDetector('work_dirs/mine/iter_2.pth').classes == ('car', 'pedestrian')

    trees.coco_stills(tmp_path / 'data/my_pictures', 'train', 1)
    (source,) = code_blocks('docs/reference/simulated_datasets.md', 'python')
    Path('my_pictures.py').write_text(source.replace("'car', 'person'", "'egg', 'crumbs'"))
    data = build_loader(load_config('my_pictures.py'), 'train').dataset
    assert data[0]['inputs'].shape == (10, 20, 260, 346) and data.layout.motion.speed == (10, 80)
