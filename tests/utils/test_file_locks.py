"""What sets the three kinds of lock apart."""

import sys

import pytest

from mmevent.utils.file_locks import lock_for_process, lock_open_file, trying_lock, waiting_for_lock
from tests.helpers import run

pytestmark = pytest.mark.skipif(sys.platform == 'win32', reason='Windows has neither fork nor flock.')


def test_a_forked_worker_does_not_inherit_the_lock_of_its_process(tmp_path):
    program = """
import os
from mmevent.utils.file_locks import lock_for_process
with open('lock', 'ab') as file:
    assert lock_for_process(file)
    if os.fork() == 0:
        os._exit(7 if lock_for_process(file) else 0)
    assert os.wait()[1] == 0
"""
    run([sys.executable, '-c', program], cwd=tmp_path)
    with (tmp_path / 'lock').open('ab') as file:
        assert lock_for_process(file)


def test_an_open_file_is_locked_against_its_own_process_until_it_is_closed(tmp_path):
    with (tmp_path / 'file').open('ab') as second:
        with (tmp_path / 'file').open('ab') as first:
            assert lock_open_file(first)
            assert not lock_open_file(second)
        assert lock_open_file(second)


def test_a_lock_file_is_free_only_outside_its_block(tmp_path):
    with waiting_for_lock(tmp_path / 'lock'), trying_lock(tmp_path / 'lock') as is_ours:
        assert not is_ours
    for _ in range(2):
        with trying_lock(tmp_path / 'lock') as is_ours:
            assert is_ours
