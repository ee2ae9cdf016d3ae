from pathlib import Path

import pytest

from tests.labels.walk import walk_table


@pytest.fixture
def walk(tmp_path, monkeypatch):
    """A working folder with the ``frames.json`` of a video."""
    monkeypatch.chdir(tmp_path)
    walk_table().write(Path('frames.json'))
