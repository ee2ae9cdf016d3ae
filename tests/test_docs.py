"""The commands and examples of the manual, run as they are written, in a folder where the demo has run."""

import json
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.runner import Runner

import mmevent as package
from mmevent import StreamingDetector, open_events
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.cli import main
from mmevent.config import load_config
from tests.checkpoints.weights_server import publish, running_mirror, sending
from tests.datasets import trees
from tests.fusion_cases import add_pictures
from tests.helpers import ROOT, code_blocks, named_examples, random_events, run
from tests.sweep.conftest import in_this_process  # noqa: F401
from tools.benchmarks.auto_labels_road import tally, true_cars


@pytest.fixture
def after_demo(trained, tmp_path, monkeypatch):
    demo = shutil.copytree(
        trained, tmp_path / 'work_dirs/demo', ignore=shutil.ignore_patterns('iter_*.pth', 'last_checkpoint')
    )
    (demo / 'config.py').write_text((demo / 'config.py').read_text().replace(str(trained), str(demo)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def shell_lines(page):
    """The words of each command in a page's bash blocks."""
    lines = '\n'.join(code_blocks(page, 'bash')).replace('\\\n', '').splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    return [words for words in commands if words]


def commands(page):
    """The arguments of each of a page's ``mmevent`` commands."""
    return [words[1:] for words in shell_lines(page) if words[0] == 'mmevent']


def run_commands(page, capsys):
    assert commands(page)
    for words in commands(page):
        words, target = (words[:-2], words[-1]) if '>' in words else (words, None)
        capsys.readouterr()
        assert main(words) == 0, words
        if target:
            Path(target).write_text(capsys.readouterr().out)


def save_examples(page):
    examples = named_examples(page)
    for name, source in examples.items():
        Path(name).write_text(source)
    return examples


def follow(page):
    """Do as a reader does: save the page's files, and run its commands. Gives the variables of its last script."""
    save_examples(page)
    variables = None
    for program, *arguments in shell_lines(page):
        if program == 'mmevent':
            assert main(arguments) == 0, arguments
        elif program == 'python':
            (script,) = arguments
            variables = runpy.run_path(script, run_name='__main__')
        elif program not in ('make', 'pip', 'source'):  # The tests' environment is installed already.
            run([program, *arguments], on_cpu=True)
    return variables


def follow_recipe(name):
    return follow(f'docs/recipes/{name}.md')


def read_json(path):
    return json.loads(Path(path).read_text())


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ('page', 'result'),
    [
        slow('README.md', 'step.onnx'),
        ('docs/tutorial.md', 'found/simulated_001.webm'),
        ('docs/recipes/boxes.md', 'found/simulated_000_bbox.csv'),
        ('docs/recipes/compare_runs.md', 'report.html'),
        ('docs/recipes/labelling.md', 'my_data/walk_bbox.npy'),
        ('docs/recipes/own_data.md', 'scores.json'),
        ('docs/recipes/tracking.md', 'tracked/simulated_000_bbox.npy'),
        slow('docs/recipes/detector_with_memory.md', 'found/simulated_000_bbox.csv'),
        slow('docs/recipes/few_labels.md', 'work_dirs/few/round_1/labels/*_labelled_by.json'),
        slow('docs/recipes/fine_tuning.md', 'work_dirs/mine/best_event_mAP_iter_*.pth'),
        slow('docs/recipes/several_datasets.md', 'detections/garden/simulated_000_bbox.npy'),
        slow('docs/recipes/own_layout.md', 'work_dirs/laid_out/iter_20.pth'),
        slow('docs/recipes/own_memory.md', 'work_dirs/leaky/iter_20.pth'),
        slow('docs/recipes/own_protocol.md', 'detections/run.json'),
        slow('docs/recipes/own_representation.md', 'work_dirs/blurred/iter_20.pth'),
        slow('docs/recipes/own_transform.md', 'browsed/*.png'),
    ],
)
def test_a_page_runs_as_it_is_written(after_demo, page, result):
    follow(page)
    assert list(after_demo.glob(result))


@pytest.mark.parametrize(
    'name', ['auto_labels', 'box_files', 'configs', 'fusion', slow('less_data'), 'notebook', 'samplers']
)
def test_the_examples_of_a_reference_page(after_demo, name):
    page = f'docs/reference/{name}.md'
    follow(page)
    for file, source in named_examples(page).items():
        if '_base_' in source:
            assert 'model = dict(' in load_config(file).pretty_text
        else:
            runpy.run_path(file)


def test_the_readmes_five_lines_give_a_table_and_a_picture(after_demo, capsys):
    (block,) = code_blocks('README.md', 'python')
    *lines, last = filter(None, block.splitlines())
    assert len(lines) == 4
    variables = {}
    exec('\n'.join(lines), variables)
    picture = eval(last, variables)  # A notebook shows the value of a cell's last line.
    printed = capsys.readouterr().out
    assert 'class_confidence' in printed and len(variables['found']) > 0
    assert picture._repr_png_().startswith(b'\x89PNG')
    assert (picture.rgb != variables['found'].show(score_threshold=1).rgb).any()


@pytest.mark.slow
def test_the_notebook_runs_in_a_kernel(after_demo):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / 'docs/first_look.ipynb', as_version=4)
    assert not any(cell.get('outputs') for cell in notebook.cells)
    Path('docs').mkdir()
    nbclient.execute(notebook, cwd='docs', timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get('outputs', ())]
    shown = [output['data'] for output in outputs if 'data' in output]
    assert sum('image/png' in data for data in shown) == 4
    pages = ''.join(data.get('text/html', '') for data in shown)
    assert '<th>track_id</th>' in pages and '<video' in pages
    assert not [output['text'] for output in outputs if output.get('name') == 'stderr']
    assert len(package.read_boxes('work_dirs/first_look/simulated_001_bbox.npy'))


def test_the_tutorials_notebook(after_demo):
    save_examples('docs/tutorial.md')
    assert len(runpy.run_path('look.py')['recording']) > 1000


@pytest.mark.slow
def test_four_commands_lead_from_a_labelled_video_to_boxes_on_a_recording(after_demo, mmevent):
    assert [words[0] for words in commands('docs/recipes/from_video.md')] == ['simulate', 'init', 'train', 'infer']
    follow_recipe('from_video')
    assert ',ball' in Path('found/simulated_000_bbox.csv').read_text()
    Path('truth').mkdir()
    shutil.copy('work_dirs/demo/data/test/simulated_000_bbox.npy', 'truth')
    scores = json.loads(mmevent('score', 'truth', 'found', '--protocol', 'coco', '--json').out)
    assert scores['mAP_50'] > 0.3


@pytest.mark.slow
def test_five_commands_lead_from_a_bare_real_recording_to_tracks(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('my_data').mkdir()
    shutil.copyfile(shared / 'samples/road/road.aedat4', 'my_data/road.aedat4')
    follow_recipe('first_boxes')
    boxes = package.read_boxes('found/road_bbox.npy')
    times = np.unique(boxes['t'])
    cars = true_cars(shared / 'samples/road')
    counts = tally(boxes, times, cars)
    assert counts.found >= 0.8 * counts.cars and counts.other_kept <= 45, counts
    tracks = [boxes[boxes['track_id'] == track] for track in np.unique(boxes['track_id'])]
    for car in np.unique(cars['track_id']):
        way = cars[cars['track_id'] == car]
        assert max(tally(track, times, way).found for track in tracks) >= 0.4 * len(way), car


def test_the_readme_shows_the_five_commands_of_the_first_recipe():
    (block,) = code_blocks('docs/recipes/first_boxes.md', 'bash')
    assert len(block.splitlines()) == 5
    assert block in code_blocks('README.md', 'text')


def test_a_live_camera(after_demo):
    script = follow_recipe('live_camera')
    assert script['frame'].time == 500_000 and len(script['last_frames']) == 1


def test_a_loop_of_ones_own(after_demo):
    script = follow_recipe('own_loop')
    assert script['loader'].epoch == 2 and torch.isfinite(script['loss'])


@pytest.mark.slow
def test_lightning_gives_the_scores_of_our_test_and_resumes_when_it_is_run_again(after_demo):
    script = follow_recipe('lightning')
    assert 0 < script['scores']['event/mAP'] == pytest.approx(read_json('scores.json')['event/mAP'], abs=1e-6)
    assert Path('found/simulated_000_bbox.npy').exists() and Path('lit.onnx').exists()
    Path('lit.py').write_text(Path('lit.py').read_text().replace('max_epochs=3', 'max_epochs=4'))
    again = runpy.run_path('lit.py', run_name='__main__')['trainer']
    assert again.global_step == 4 * again.num_training_batches
    assert not Path('work_dirs/lit/last-v1.ckpt').exists()


def test_scoring_in_a_loop_of_ones_own_gives_the_demos_score(after_demo):
    score = follow_recipe('own_scoring')['scores']['event/mAP']
    assert score == pytest.approx(read_json('work_dirs/demo/metrics.json')['mAP'], abs=1e-3)


@pytest.mark.slow
def test_two_ranks_give_the_demos_score(after_demo):
    Path('tools').symlink_to(ROOT / 'tools')
    follow_recipe('several_gpus')
    assert Path('work_dirs/two/iter_20.pth').exists()
    expected = read_json('work_dirs/demo/metrics.json')['mAP']
    assert read_json('scores.json')['event/mAP'] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_the_seed_counts_and_a_checkpoint_runs_with_the_average(after_demo):
    follow_recipe('seed_and_ema')
    first, second = (read_checkpoint(f'work_dirs/{run}/iter_20.pth') for run in ('averaged', 'seed_2'))
    key = 'backbone.stem.0.weight'
    assert not first['state_dict'][key].equal(second['state_dict'][key])
    assert not first['state_dict'][key].equal(first['ema_state_dict'][f'module.{key}'])
    running = StreamingDetector('work_dirs/averaged/iter_20.pth', device='cpu').model
    assert running.state_dict()[key].equal(first['state_dict'][key])


@pytest.mark.slow
def test_a_table_for_a_paper(after_demo, in_this_process):  # noqa: F811
    """With one seed, and short runs on a few recordings."""
    page = 'docs/recipes/paper_table.md'
    save_examples(page)
    (words,) = commands(page)
    words = [word for word in words if word not in ('1', '2')]
    small = ['setup.max_iters=2', 'test_dataloader.dataset.indices=1', 'val_dataloader=None']
    assert main([*words, '--cfg-options', *small]) == 0
    switches = [line.split(' | ')[:3] for line in Path('ablation/results.md').read_text().splitlines()[2:6]]
    assert [[cell.endswith('True') for cell in row].count(True) for row in switches] == [0, 1, 1, 1]
    configs = [path.read_text() for path in Path('ablation').glob('runs/*/config.py')]
    parts = sorted(('ClipMosaic' in config, 'EMAHook' in config) for config in configs)
    assert parts == [(False, False), (False, True), (True, False)]


@pytest.mark.slow
def test_a_published_dataset(tmp_path, monkeypatch):
    """With one small recording for each split, and two steps in the place of the whole schedule."""
    for split in ('train', 'val', 'test'):
        trees.prophesee(tmp_path / 'data/gen1', split, (304, 240))
    monkeypatch.chdir(tmp_path)
    inspecting, training, testing = commands('docs/recipes/published_dataset.md')
    last_checkpoint = f'iter_{load_config("rvt_tiny_gen1").train_cfg.max_iters}.pth'
    assert main(inspecting) == 0
    assert main([*training, 'train_cfg.max_iters=2', 'train_dataloader.batch_size=1', 'setup.clip_length=2']) == 0
    Path('work_dirs/rvt_tiny_gen1/iter_2.pth').rename(f'work_dirs/rvt_tiny_gen1/{last_checkpoint}')
    assert main(testing) == 0


@pytest.mark.slow
def test_events_and_pictures_together(simulated, tmp_path, monkeypatch):
    """With short clips in small batches."""
    add_pictures(shutil.copytree(simulated, tmp_path / 'my_data'))
    monkeypatch.chdir(tmp_path)
    writing, *others = commands('docs/recipes/events_and_pictures.md')
    assert main(writing) == 0
    with Path('both.py').open('a') as file:
        file.write("train_dataloader = dict(batch_size=2, num_workers=1)\nsetup['clip_length'] = 2\n")
    for words in others:
        assert main(words) == 0, words
    assert len(list(Path('sheets').glob('*.png'))) == 2 and Path('found/simulated_000.webm').exists()


ALL_FOUR_EXTENSIONS = """
_base_ = ['augmented.py']
custom_imports = dict(imports=['mmevent', 'my_representation', 'my_memory', 'my_transform', 'my_protocol'])
setup = dict(representation=dict(type='BlurredCounts', sigma=0.8))
model = dict(backbone=dict(memory=dict(type='LeakyMemory')))
test_evaluator = dict(protocol='lower_half')
"""


@pytest.mark.slow
def test_four_extensions_work_together(after_demo, mmevent):
    for name in ('representation', 'memory', 'transform', 'protocol'):
        for source in save_examples(f'docs/recipes/own_{name}.md').values():
            assert len(source.splitlines()) < 30
    Path('extended.py').write_text(ALL_FOUR_EXTENSIONS)
    mmevent('train', 'extended.py', '--cfg-options', 'train_cfg.max_iters=60')
    mmevent('test', 'extended.py', 'work_dirs/extended/iter_60.pth', '--out', 'detections')
    printed = mmevent('score', 'work_dirs/demo/data/test', 'detections', '--protocol', 'lower_half')
    assert 'Protocol lower_half' in printed.out
    scores = {
        protocol: json.loads(mmevent('score', 'detections/labels', 'detections', '--protocol', protocol, '--json').out)
        for protocol in ('lower_half', 'coco')
    }
    assert 0.02 < scores['lower_half']['mAP_50'] != scores['coco']['mAP_50']
    model = 'extended.py', 'work_dirs/extended/iter_60.pth'
    mmevent('infer', *model, 'work_dirs/demo/data/test/simulated_000_td.dat', '--out', 'found', '--no-video')
    tested, streamed = (np.load(f'{folder}/simulated_000_bbox.npy') for folder in ('detections', 'found'))
    np.testing.assert_allclose(*(np.sort(each['class_confidence'])[-50:] for each in (tested, streamed)), atol=1e-3)
    mmevent('export', *model, 'extended.onnx')
    data = Runner.build_dataloader(load_config('extended.py').train_dataloader, 0).dataset
    assert any(len(data[n]['data_samples'].ignored_instances.get('sides', ())) for n in range(200))


def test_a_robot_and_onnxruntime_alone(after_demo):
    assert follow_recipe('robot')['frame'].track_ids is not None
    save_examples('docs/reference/onnx.md')
    without_us = 'import runpy, sys; sys.modules.update(torch=None, mmevent=None); runpy.run_path("run_onnx.py")'
    printed = np.array([line.split() for line in run([sys.executable, '-c', without_us]).splitlines()[-10:]], float)
    detector = StreamingDetector('work_dirs/demo/config.py', 'work_dirs/demo/model.pth', score_threshold=0)
    frames = detector.stream().feed(open_events('work_dirs/demo/data/test/simulated_000_td.dat').read())[:10]
    np.testing.assert_allclose(
        printed, [[frame.time, frame.labels[0], *frame.boxes[0]] for frame in frames], rtol=0, atol=1e-2
    )


@pytest.mark.parametrize('page', ['docs/reference/samplers.md', 'docs/reference/transforms.md'])
def test_config_fragments_build(simulated, page):
    fragment = {}
    exec(code_blocks(page, 'python')[0], {}, fragment)
    options = {'train_dataloader.dataset.pipeline': fragment['pipeline']} if 'pipeline' in fragment else fragment
    loader = Runner.build_dataloader(
        load_config('convlstm_demo', dict(options, data_root=str(simulated))).train_dataloader, 0
    )
    assert len(next(iter(loader))['inputs']) == loader.batch_sampler.batch_size


def test_the_commands_for_checking_rvt(shared, tmp_path, monkeypatch, capsys):
    """With zero weights of the right shapes in the place of the download, and one small recording."""
    shapes = json.loads((shared / 'reference/rvt_model/gen1_state_dict_shapes.json').read_text())['tiny']
    weights = {key: torch.full(shape, -9.0 if 'obj_preds' in key else 0.0) for key, shape in shapes.items()}
    torch.save(dict(state_dict=weights), tmp_path / 'rvt-t.ckpt')
    trees.rvt(tmp_path / 'data/gen1_rvt', 'test')
    monkeypatch.chdir(tmp_path)
    package.write_dat('street.dat', random_events(100, (304, 240), 1, 100_000), (304, 240))
    content = Path('rvt-t.ckpt').read_bytes()
    publish(monkeypatch, 'rvt_tiny_gen1', content)
    with running_mirror(monkeypatch) as mirror:
        mirror.answer = sending(content)
        follow_recipe('published_weights')
    assert Path('found/street.webm').exists()
    assert 'event/protocol: gen1' in capsys.readouterr().out
    assert StreamingDetector('rvt_tiny_gen1.pth').classes == ('car', 'pedestrian')
