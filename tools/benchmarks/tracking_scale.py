"""The time and the memory of ``score --tracking`` for 2,000 and for 20,000 simulated tracks.

Each measurement has a process of its own. The time is CPU time, without imports and without loading the kernels.
"""

import contextlib
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mmevent import make_boxes, write_boxes
from mmevent.cli import main

COUNTS = (2_000, 20_000)
LIFE = 6
"""The frames of each object."""
ROUNDS = 3
SCENES = {
    'Ten objects at a time, each with its own track': (10, False),
    'Ten at a time, and ids switch so that all tracks form one chain': (10, True),
    'All objects at once, in one chain': (None, True),
}


def write_scene(folder: Path, count: int, at_once: int | None, is_chain: bool) -> None:
    """In a chain, each object changes to the track that the next object in its place, or beside it, begins with."""
    at_once = at_once or count
    turns = count // at_once
    objects = np.arange(count).repeat(LIFE)
    ages = np.tile(np.arange(LIFE), count)
    places, turn = np.divmod(objects, turns)
    corner = 30 * np.stack(np.divmod(places, 150), axis=1)
    labels = make_boxes(50_000 * (1 + LIFE * turn + ages), np.c_[corner, corner + 20], 0, track_id=objects + 1)
    found = labels.copy()
    found['x'] += np.random.default_rng(0).normal(0, 1, len(found))
    if is_chain:
        found['track_id'] += ages >= LIFE // 2
    write_boxes(folder / 'labels/a_bbox.npy', labels)
    write_boxes(folder / 'found/a_bbox.npy', found)


def seconds_to_score(folder: Path) -> float:
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        status = main(['score', str(folder / 'labels'), str(folder / 'found'), '--protocol', 'coco', '--tracking'])
    assert status == 0
    return time.process_time() - start


def measure(scene: str, count: int) -> list[float]:
    """The seconds, and the process's largest memory in MB."""
    with tempfile.TemporaryDirectory() as name:
        write_scene(Path(name), 20, *SCENES[scene])
        seconds_to_score(Path(name))
        write_scene(Path(name), count, *SCENES[scene])
        seconds = np.median([seconds_to_score(Path(name)) for _ in range(ROUNDS)])
    return [seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]


def compare() -> None:
    print('| Simulated scene | 2,000 tracks | 20,000 tracks | Ratio | Memory for 20,000 |\n|---|---|---|---|---|')
    for scene in SCENES:
        commands = ([sys.executable, __file__, scene, str(count)] for count in COUNTS)
        (small, _), (large, memory) = (json.loads(subprocess.check_output(command)) for command in commands)
        print(f'| {scene} | {small:.2f} s | {large:.2f} s | {large / small:.1f} | {memory:.0f} MB |', flush=True)


if __name__ == '__main__':
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        compare()
