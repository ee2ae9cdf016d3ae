"""The commands and examples of the manual, run as they are written, in a folder where the demo has run."""

import inspect
import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.runner import Runner

import mmevent as package
from mmevent import StreamingDetector, open_events
from mmevent.cli import build_parser, main
from mmevent.config import load_config, shipped_configs
from tests.datasets import trees
from tests.helpers import ROOT, code_blocks, named_examples, run

PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ('*.md', 'docs/*.md', 'configs/*/*.md')
    for path in sorted(ROOT.glob(pattern))
]


@pytest.fixture
def after_demo(trained, tmp_path, monkeypatch):
    demo = shutil.copytree(
        trained, tmp_path / 'work_dirs/demo', ignore=shutil.ignore_patterns('iter_*.pth', 'last_checkpoint')
    )
    (demo / 'config.py').write_text((demo / 'config.py').read_text().replace(str(trained), str(demo)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def commands(page):
    lines = '\n'.join(code_blocks(page, 'bash')).replace('\\\n', '').splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith('mmevent ')]


def run_commands(page, capsys):
    assert commands(page)
    for words in commands(page):
        words, target = (words[:-2], words[-1]) if '>' in words else (words, None)
        capsys.readouterr()
        assert main(words) == 0, words
        if target:
            Path(target).write_text(capsys.readouterr().out)


@pytest.mark.parametrize(
    'page', ['README.md', *(f'docs/{name}.md' for name in ('own_data', 'configs', 'samplers', 'scoring', 'tracking'))]
)
def test_the_commands_and_examples_of_a_page(after_demo, capsys, page):
    examples = named_examples(page)
    for name, source in examples.items():
        Path(name).write_text(source)
    run_commands(page, capsys)
    for name, source in examples.items():
        if '_base_' in source:
            assert 'model = dict(' in load_config(name).pretty_text
        else:
            run([sys.executable, name])


def test_the_notebook_and_the_loop_of_ones_own(after_demo):
    for page, name in (('docs/concepts.md', 'look.py'), ('docs/own_loop.md', 'loop.py')):
        Path(name).write_text(named_examples(page)[name])
    assert len(runpy.run_path('look.py')['recording']) > 1000
    loop = runpy.run_path('loop.py')
    assert loop['loader'].epoch == 2 and torch.isfinite(loop['loss'])


def test_public_names_document_every_argument():
    checked = 0
    for name in package.__all__:
        value = getattr(package, name)
        function = vars(value).get('__init__') if inspect.isclass(value) else value
        if inspect.isfunction(function):
            documented = ' '.join(re.findall(r'^\s+([\w, ]+):', value.__doc__, re.MULTILINE)).replace(',', '').split()
            assert not set(inspect.signature(function).parameters) - {'self', *documented}, name
            checked += 1
    assert checked > 50


@pytest.mark.slow
def test_the_four_ways_to_extend(after_demo, capsys, mmevent):
    examples = named_examples('docs/extending.md')
    for name, source in examples.items():
        assert len(source.splitlines()) < 30
        Path(name).write_text(source)
    assert len(examples) == 5
    run_commands('docs/extending.md', capsys)
    assert 'Protocol lower_half' in capsys.readouterr().out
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


def test_inference_and_onnxruntime_alone(after_demo, capsys):
    for page in ('docs/inference.md', 'docs/deployment.md'):
        run_commands(page, capsys)
        for name, source in named_examples(page).items():
            Path(name).write_text(source)
    runpy.run_path('live.py')
    without_us = 'import runpy, sys; sys.modules.update(torch=None, mmevent=None); runpy.run_path("run_onnx.py")'
    printed = np.array([line.split() for line in run([sys.executable, '-c', without_us]).splitlines()[-10:]], float)
    detector = StreamingDetector('work_dirs/demo/config.py', 'work_dirs/demo/model.pth', score_threshold=0)
    frames = detector.stream().feed(open_events('work_dirs/demo/data/test/simulated_000_td.dat').read())[:10]
    np.testing.assert_allclose(
        printed, [[frame.time, frame.labels[0], *frame.boxes[0]] for frame in frames], rtol=0, atol=1e-2
    )


@pytest.mark.parametrize('page', ['docs/samplers.md', 'docs/transforms.md'])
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
    for words in commands('docs/models.md'):
        assert main(words) == 0 if words[0] != 'demo' else build_parser().parse_args(words)
    assert 'event/protocol: gen1' in capsys.readouterr().out
    assert StreamingDetector('rvt_tiny_gen1.pth').classes == ('car', 'pedestrian')


def test_the_table_of_configs_is_whole_and_true():
    rows = re.findall(r'^\| `(\w+)` \| ([\d,]+) \|', (ROOT / 'docs/models.md').read_text(), re.MULTILINE)
    variants = ('_preprocessed', '_chimera', '_frames', '_causal', '_published')
    expected = [
        name
        for name, path in shipped_configs().items()
        if not name.endswith(variants) and path.parent.name != 'test_modes'
    ]
    assert sorted(name for name, _ in rows) == sorted(expected)
    for name, count in rows:
        assert f'{sum(p.numel() for p in MODELS.build(load_config(name).model).parameters()):,}' == count, name


@pytest.mark.parametrize('page', PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(r'\]\((?!http)([^)]+)\)', (ROOT / page).read_text()):
        name, _, anchor = target.partition('#')
        path = (ROOT / page).parent / name if name else ROOT / page
        assert path.exists(), target
        assert not anchor or f'# {anchor.replace("-", " ")}\n' in re.sub("[',]", '', path.read_text().lower()).replace(
            '-', ' '
        ), target
