"""A teacher whose answers the tests know, and recordings for it. As a program, it labels a folder."""

import os
import signal
import sys
from time import sleep

import numpy as np

from mmevent import Events, Sighting, Teacher, auto_label, write_dat
from mmevent.workflows.auto_label.cleaner import CleaningSettings
from mmevent.workflows.auto_label.teacher import View

SIZE = (64, 48)
TIMES = list(range(50_000, 1_000_001, 50_000))
WEAK_TIME = 800_000
WORDS = 'model-labelled by a script, looking at events'


def write_events(path, seed=0, start=0):
    """Write a second of events, which crowd where the teacher sees its object."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(1, 1_000_000, 4000))
    x = times // 50_000 + rng.integers(5, 15, 4000)
    events = Events(start + times, x, rng.integers(10, 20, 4000), rng.integers(2, size=4000))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_dat(path, events, SIZE)
    return path


class ScriptedTeacher(Teacher):
    """Sees one object on the first 12 frames, a doubtful one on the 16th, and nothing on the others."""

    views = (View(), View(mirrored=True, reversed=True))
    cleaning = CleaningSettings()

    def __init__(self, classes=('car',), top=10, after=None, then=None):
        self.classes = classes
        self.top = top
        self.looked = 0
        self.after = after
        self.then = then

    def describe(self, source):
        return dict(teacher='a script', looks_at='events', top=self.top)

    def times(self, source):
        if source.events is None:
            return source.pictures.times[source.picture_indices()]
        return source.frame_times()

    def look(self, source, view, done=0):
        numbered = list(enumerate(self.times(source).tolist(), 1))
        if view.reversed:
            numbered.reverse()
        for number, time in numbered[done:]:
            if self.looked == self.after:
                self.then()
            self.looked += 1
            if number <= 12:
                corners = [[number + 4.3, self.top, number + 15.1, self.top + 10]]
                yield Sighting(time, np.array(corners), np.array([0.95 - number / 100]), np.array([0]))
            elif number == 16:
                yield Sighting(time, np.array([[45, 30, 60, 45]]), np.array([0.4]), np.array([0]))
            else:
                yield Sighting.of_nothing(time)


def contents(folder):
    """Give all that a job has left, but for locks and the guard's list, whose order depends on who came first."""
    paths = [path for path in sorted(folder.rglob('*')) if path.is_file() and path.name != '.mmevent-written']
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.suffix != '.lock'}


if __name__ == '__main__':
    killed_after = int(os.environ.get('KILLED_AFTER', '-1'))
    scripted = ScriptedTeacher(after=killed_after, then=lambda: os.kill(os.getpid(), signal.SIGKILL))
    if 'slow' in sys.argv[3:]:
        scripted = ScriptedTeacher(after=5, then=lambda: sleep(12))
    made = auto_label(sys.argv[1], sys.argv[2], teacher=scripted)
    assert 'torch' not in sys.modules
    print(f'labelled {",".join(made.paths)} with {scripted.looked} looks', flush=True)
