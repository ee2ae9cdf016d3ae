"""Timing this checkout and a release in one run. Each has a process of its own, and they take turns."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


def extract_release(release: str, folder: str | Path) -> Path:
    """The source of a commit. A folder is taken as it is."""
    if Path(release).is_dir():
        return Path(release)
    subprocess.run(['git', 'archive', '--output', Path(folder, 'release.tar'), release], cwd=ROOT, check=True)
    subprocess.run(['tar', 'xf', 'release.tar'], cwd=folder, check=True)
    return Path(folder)


def serve(make_jobs: Callable[[], Mapping[str, Callable]], clock: Callable[[], float] = time.process_time) -> None:
    """For each name that comes in, run that job and answer with its seconds."""
    answers = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        jobs = make_jobs()
        for name in sys.stdin:
            start = clock()
            jobs[name.strip()]()
            print(clock() - start, file=answers, flush=True)


class Server:
    """A script that calls ``serve``, run on the mmevent in ``source``. It ends when its input is closed."""

    def __init__(self, command: Sequence[object], source: Path) -> None:
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        env = dict(os.environ, PYTHONPATH=str(source), PYTHONWARNINGS='ignore')
        self._process = subprocess.Popen([sys.executable, *map(str, command)], env=env, **pipes)

    def time(self, job: str) -> float:
        print(job, file=self._process.stdin)
        return float(self._process.stdout.readline())

    @staticmethod
    def take_turns(servers: Sequence['Server'], job: str, rounds: int, warm_up: int = 1) -> np.ndarray:
        """(rounds, servers) seconds. Each round starts with another server."""
        seconds = np.zeros((warm_up + rounds, len(servers)))
        for turn in range(len(seconds)):
            for side in np.roll(range(len(servers)), turn):
                seconds[turn, side] = servers[side].time(job)
        return seconds[warm_up:]
