"""Tests that write a module of the same name each get their own, in any order."""

from pathlib import Path

import pytest
from mmdet.registry import MODELS

from mmevent import LAYOUTS
from mmevent.evaluation.protocols import PROTOCOLS

EXTENSION = """
from mmdet.registry import MODELS
from mmevent import LAYOUTS, Protocol, register_protocol

@MODELS.register_module('twice')
@LAYOUTS.register_module('twice')
class Twice(Protocol):
    version = {version}

register_protocol('twice', Twice())
"""


@pytest.mark.parametrize('version', [1, 2, 3])  # Of three tests on two workers, two share a process.
def test_a_test_imports_the_module_that_it_wrote(version, mmevent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('extension.py').write_text(EXTENSION.format(version=version))
    Path('config.py').write_text(
        "_base_ = ['mmevent::convlstm/convlstm_demo.py']\ncustom_imports = dict(imports=['mmevent', 'extension'])"
    )
    mmevent('config', 'config.py')
    assert MODELS.get('twice').version == LAYOUTS.get('twice').version == PROTOCOLS['twice'].version == version
