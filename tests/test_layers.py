"""The layers of docs/architecture.md, and what importing each one loads."""

import ast
import re
import sys

import pytest

from tests.helpers import ROOT, run


def floors():
    table = (ROOT / 'docs/architecture.md').read_text().partition('| Package | Job |')[2].partition('\n\n')[0]
    rows = [re.findall(r'`(\w+)`', line.split('|')[1]) for line in table.splitlines()[2:]]
    return {name: number for number, names in enumerate(rows) for name in names}


def test_no_import_points_up_the_table():
    floor, checked = floors(), 0
    for path in (ROOT / 'mmevent').rglob('*.py'):
        package = path.relative_to(ROOT / 'mmevent').parts[0].removesuffix('.py')
        for node in ast.walk(ast.parse(path.read_text())) if not package.startswith('_') else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f'{node.module}.' if isinstance(node, ast.ImportFrom) else ''
                for parts in ((prefix + alias.name).split('.') for alias in node.names):
                    if parts[0] == 'mmevent' and parts[1] != package:
                        assert floor[parts[1]] > floor[package], f'{path} imports {".".join(parts)}'
                        checked += 1
    assert checked > 300


def modules_of(package):
    paths = (ROOT / 'mmevent' / package).rglob('*.py')
    return ['.'.join(path.relative_to(ROOT).with_suffix('').parts).removesuffix('.__init__') for path in paths]


def test_the_table_names_every_package():
    assert set(floors()) == {path.parent.name for path in ROOT.glob('mmevent/*/__init__.py')}


def test_nothing_from_the_runtime_down_needs_torch_or_openmmlab():
    lower = [
        name for package, floor in floors().items() if floor >= floors()['runtime'] for name in modules_of(package)
    ]
    blocked = 'import sys; sys.modules.update(dict.fromkeys(["torch", "mmengine", "mmcv", "mmdet"]))'
    assert len(lower) > 100
    run([sys.executable, '-c', f'{blocked}; import {", ".join(lower)}'])


def test_the_paths_that_the_page_names_exist():
    named = re.findall(r'`([\w./]+(?:\.py|/))`', (ROOT / 'docs/architecture.md').read_text())
    assert len(named) > 20
    assert not [path for path in named if not (ROOT / path).exists() and not (ROOT / 'mmevent' / path).exists()]


def test_reading_windowing_and_rendering_need_no_torch(simulated):
    lower = [f'mmevent.{name}' for name, floor in floors().items() if floor >= floors()['config']]
    program = f"""
import sys, numpy as np, {', '.join(lower)}
from mmevent.events.boxes import make_boxes
from mmevent.events.windows import Window
from mmevent import StackedHistogram, open_events
file = open_events({str(simulated / 'test/simulated_000_td.dat')!r})
assert StackedHistogram()(Window(50_000).cut(file, np.array([50_000]), None).of_frame(0), file.size).any()
assert not {{'torch', 'mmdet', 'mmcv'}} & set(sys.modules)
"""
    run([sys.executable, '-c', program])


@pytest.mark.parametrize(
    'imports',
    [
        'import mmevent; import mmdet.models',
        'import torch, mmevent',
        'from mmevent.models import RVTHead',
        'import mmevent; from mmengine.runner import Runner',
        pytest.param('import mmdet.registry, mmevent', marks=pytest.mark.slow),
    ],
)
def test_everything_registers_in_any_order_of_imports(imports):
    check = (
        "from mmdet.registry import HOOKS, MODELS; MODELS.module_dict['RVTHead'], HOOKS.module_dict['DivergenceHook']"
    )
    run([sys.executable, '-c', f'{imports}; {check}'])


@pytest.mark.parametrize('imports', ['import mmevent.events, torch', 'import torch, mmevent.events'])
def test_torch_alone_neither_loads_mmdetection_nor_needs_mmcv(tmp_path, imports):
    program = f"""
import sys
sys.modules['mmcv'] = None
{imports}
torch.save(torch.ones(1), 'one.pth')
assert torch.load('one.pth') == 1 and not {{'mmdet', 'mmengine.runner'}} & set(sys.modules)
"""
    run([sys.executable, '-c', program], cwd=tmp_path)


@pytest.mark.slow
def test_a_plain_torch_load_opens_our_checkpoints(trained):
    run([sys.executable, '-c', 'import mmevent, torch; torch.load("logs/iter_120.pth")'], cwd=trained)
