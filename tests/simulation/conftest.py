import pytest

from tests.simulation.clips import write_video


@pytest.fixture
def with_a_video(tmp_path, monkeypatch):
    """Work in an empty folder that has walk.avi."""
    monkeypatch.chdir(tmp_path)
    write_video('walk.avi')
