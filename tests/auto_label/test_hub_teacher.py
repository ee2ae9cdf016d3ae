"""Runs ``hub_cases.py`` in processes that have the extra "teachers", which the other tests must not pay for."""

import os
import sys

import pytest

from tests.helpers import ROOT, finish, start
from tests.stand_in_gpu.test_on_the_stand_in import library  # noqa: F401  It is a fixture.

pytestmark = pytest.mark.slow
EXTRA = ROOT / '.venv-teachers'
CASES = 'tests/auto_label/hub_cases.py'


def run_with_extra(arguments, folder, **environment):
    if not (EXTRA / 'transformers').is_dir():
        reason = f'{EXTRA} is absent; `make test-slow` installs it'
        assert not os.environ.get('MMEVENT_EXPECT_TEACHERS'), reason
        pytest.skip(reason)
    command = [sys.executable, '-m', *arguments, '--basetemp', folder / 'cases']
    path = os.pathsep.join([str(ROOT), str(EXTRA)])
    return finish(start(command, cwd=ROOT, PYTHONPATH=path, **environment), timeout=1200)


def test_the_cases_with_the_extra(tmp_path):
    assert ' passed' in run_with_extra(['pytest', CASES], tmp_path)


def test_each_kind_of_detector_on_the_stand_in_for_a_gpu(library, tmp_path):  # noqa: F811
    files = CASES, 'tests/auto_label/test_mmdet_teacher.py'
    chosen = 'detr_gives or each_class or Owlv2 or (own_also and yolox) or by_itself'
    arguments = ['tests.stand_in_gpu', 'pytest', *files, '-k', chosen]
    assert '6 passed' in run_with_extra(arguments, tmp_path, STAND_IN_LIBRARY=library)
