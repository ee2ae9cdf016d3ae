"""Runs the tests of ``cases.py``, in processes that have the stand-in."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from tests.helpers import ROOT, finish, run, start

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
FAMILIES = sorted(path.stem for path in ROOT.glob('configs/*/*_demo.py'))


def why_not():
    if not shutil.which('g++'):
        return 'the stand-in for a GPU needs g++'
    if not torch.__version__.startswith('2.13.') or torch.backends.cuda.is_built():
        return f'the stand-in for a GPU needs a CPU build of torch 2.13, and this is {torch.__version__}'
    return None


@pytest.fixture(scope='session')
def library(tmp_path_factory):
    reason = why_not()
    if reason:
        assert not os.environ.get('MMEVENT_EXPECT_STAND_IN'), reason
        pytest.skip(reason)
    folder = tmp_path_factory.getbasetemp()
    if 'PYTEST_XDIST_WORKER' in os.environ:
        folder = folder.parent
    compiled = folder / 'stand_in_gpu.so'
    torch_folder = Path(torch.__file__).parent
    flags = ['-std=c++20', '-shared', '-fPIC', f'-I{torch_folder}/include']
    linking = [f'-L{torch_folder}/lib', f'-Wl,-rpath,{torch_folder}/lib', '-ltorch_cpu', '-lc10']
    with FileLock(f'{compiled}.lock'):
        if not compiled.exists():
            run(['g++', *flags, HERE / 'hooks.cpp', *linking, '-o', compiled])
    return compiled


@pytest.fixture
def run_cases(library, tmp_path):
    def run_chosen(keywords, file=HERE / 'cases.py'):
        command = [sys.executable, '-m', 'tests.stand_in_gpu', 'pytest', file, '-k', keywords]
        process = start([*command, '--basetemp', tmp_path / 'cases'], cwd=ROOT, STAND_IN_LIBRARY=library)
        return finish(process, timeout=1200)

    return run_chosen


@pytest.mark.parametrize('name', FAMILIES)
def test_a_family_trains_in_each_precision_resumes_tests_infers_and_exports(run_cases, name):
    assert '4 passed' in run_cases(f'(resumes or exports) and {name}')


def test_the_lightning_recipe_in_each_precision(run_cases):
    assert '3 passed' in run_cases('lightning')


def test_the_check_command(run_cases):
    assert '1 passed' in run_cases('check_passes')


def test_the_other_cases(run_cases):
    assert 'skipped' not in run_cases('not (resumes or exports or check_passes or lightning)')


def test_each_binned_representation_renders_on_the_device(run_cases):
    assert '8 passed' in run_cases('device_rendering and cuda', ROOT / 'tests/datasets/test_device_rendering.py')


def test_the_count_of_traffic_follows_cudas_autocast(run_cases):
    assert '2 passed' in run_cases('autocast', HERE / 'traffic_cases.py')
