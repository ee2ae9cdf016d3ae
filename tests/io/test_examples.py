"""The examples in the docstrings of events, readers and errors are true."""

import doctest
import importlib
import textwrap

import pytest

from mmevent import Events, open_events, write_dat


@pytest.mark.parametrize('name', ['events.events', 'io.opening', 'utils.errors'])
def test_the_examples_of_a_module(name):
    failed, attempted = doctest.testmod(importlib.import_module(f'mmevent.{name}'))
    assert attempted and not failed


def test_the_example_of_write_dat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = textwrap.dedent(write_dat.__doc__.partition('Example::')[2])
    exec(example, dict(Events=Events, write_dat=write_dat))
    assert open_events('three_td.dat').read().t.tolist() == [100, 250, 900]
