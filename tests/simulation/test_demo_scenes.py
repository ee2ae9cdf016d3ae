"""The demo's recordings are those that the releases wrote."""

import subprocess
import sys

import numpy as np
import pytest

from mmevent import open_events
from mmevent.simulation.demo_scenes import write_split
from tests.helpers import ROOT, run
from tests.simulation.scenes import columns


@pytest.mark.slow
@pytest.mark.parametrize('release', ['e9fdd6e', 'a61633a'])
def test_a_release_wrote_the_same_events(tmp_path, release):
    archive = subprocess.run(['git', 'archive', release, 'mmevent'], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f'this is not a clone that has the commit {release}')
    subprocess.run(['tar', 'x'], cwd=tmp_path, input=archive.stdout, check=True)
    program = """
from pathlib import Path
from mmevent.demo import simulator
assert Path(simulator.__file__).resolve().is_relative_to(Path.cwd())
simulator.write_split(Path('old'), 'test', [12])
"""
    run([sys.executable, '-c', program], cwd=tmp_path)
    write_split(tmp_path / 'new', 'test', [12])
    old, new = (open_events(tmp_path / side / 'test/simulated_000_td.dat').read() for side in ('old', 'new'))
    assert len(old) > 1000
    np.testing.assert_array_equal(columns(new), columns(old))
