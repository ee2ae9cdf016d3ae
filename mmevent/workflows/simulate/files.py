"""The files of one simulated recording."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmevent.events import Events
from mmevent.events.packed import MAX_SPAN, pack_words
from mmevent.io.formats.dat import dat_header
from mmevent.labels import empty_frames, model_labels
from mmevent.labels.boxes import write_boxes
from mmevent.simulation import SensorSettings
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import OutputGuard, atomic_path, reading_earlier_results, write_json, write_text
from mmevent.visualization.writers import write_picture
from mmevent.workflows.simulate.scenes import Scene
from mmevent.workflows.simulate.source_labels import Labels

RECORD_VERSION = 1
_RECORD_ENDING = '_simulation.json'
_PART_ENDING = re.compile(r'(_\d{6})?_simulation\.json$')


class _Stretch(NamedTuple):
    """What a recording was made from: its source, and the first and last time on that source's clock."""

    source: Path
    start: int
    stop: int


@reading_earlier_results()
def _recorded_stretch(path: Path) -> _Stretch | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(path.read_bytes())
        start, stop = (int(record[key]) + int(record['subtracted']) for key in ('start', 'stop'))
        return _Stretch(Path(record['source']), start, stop)
    return None


class SceneFiles:
    """Writes a scene's events, labels, pictures and record.

    Their times are those of the source. Only where those do not fit into DAT, whole seconds are subtracted.
    """

    def __init__(self, scene: Scene, folder: Path, guard: OutputGuard, picture_rate: float | None) -> None:
        self.scene = scene
        self._stem = folder / scene.name
        self._guard = guard
        self._picture_rate = picture_rate
        self._origin = 0
        if not 0 <= scene.start <= MAX_SPAN:
            self._origin = scene.start // 1_000_000 * 1_000_000

    def _path(self, ending: str) -> Path:
        return self._stem.with_name(self._stem.name + ending)

    @property
    def events(self) -> Path:
        return self._path('_td.dat')

    @property
    def boxes(self) -> Path:
        return self._path('_bbox.npy')

    @property
    def record(self) -> Path:
        return self._path(_RECORD_ENDING)

    @property
    def _empty_frames(self) -> Path:
        return self._path(empty_frames.SUFFIX)

    @property
    def _picture_list(self) -> Path:
        return self._path('_pictures.txt')

    def _kept_pictures(self) -> dict[Path, int]:
        if self._picture_rate is None:
            return {}
        times = self.scene.kept_times(self._picture_rate)
        return {self._path('_pictures') / f'{number:06d}.png': time for number, time in enumerate(times)}

    def check(self) -> None:
        """Refuse files that must not be replaced, before any work is spent."""
        self._guard.check(self.events, self.record, *self._kept_pictures())
        if self.scene.is_labelled:
            self._guard.check(self.boxes, self._empty_frames)
        if self.scene.model_labels is not None:
            self._guard.check(model_labels.record_file(self.boxes))
        if self._picture_rate is not None:
            self._guard.check(self._picture_list)
        earlier = _recorded_stretch(self.record)
        if earlier is None or self._guard.overwrite or not self.events.exists():
            return
        if earlier.source.resolve() != self.scene.source.resolve():
            raise InputError(
                f'{self.events} was simulated from {earlier.source}. '
                'Choose another --out or --name, or pass --overwrite.'
            )

    def write(
        self, pieces: Iterable[Events], labels: Labels | None, sensor: SensorSettings, about: dict[str, object]
    ) -> tuple[int, list[Path]]:
        """Write all files, and remove those of an earlier run that do not belong to these.

        Returns:
            The number of events, and the files that do not belong but are not ours to remove.
        """
        with self._guard.writing(self.events):
            count = self._write_events(pieces)
        written = {*self._write_labeller(labels), *self._write_labels(labels), *self._write_pictures()}
        record = dict(
            version=RECORD_VERSION,
            simulated=True,
            made_by='mmevent simulate',
            source=str(self.scene.source.absolute()),
            **self.scene.about(),
            size=self.scene.size,
            start=self.scene.start - self._origin,
            stop=self.scene.stop - self._origin,
            subtracted=self._origin,
            events=count,
            steps=self.scene.steps,
            find_cuts=self.scene.find_cuts,
            sensor=asdict(sensor),
            **about,
        )
        with self._guard.writing(self.record):
            write_json(self.record, record)
        others = [self.boxes, self._empty_frames, self._picture_list, *sorted(self._path('_pictures').glob('*.png'))]
        others.append(model_labels.record_file(self.boxes))
        strays = self._guard.remove_outdated(path for path in others if path.exists() and path not in written)
        self._guard.remove_emptied_folder(self._path('_pictures'))
        return count, strays

    def _write_events(self, pieces: Iterable[Events]) -> int:
        count = 0
        with atomic_path(self.events) as partial, partial.open('wb') as file:
            file.write(dat_header(self.scene.size, -self._origin))
            for events in pieces:
                file.write(pack_words(Events.unchecked(events.t - self._origin, events.x, events.y, events.p)).data)
                count += len(events)
        return count

    def _write_labeller(self, labels: Labels | None) -> list[Path]:
        """Write the record of the frames that a model labelled, if the scene has any."""
        if labels is None or self.scene.model_labels is None:
            return []
        times = self.scene.model_times(np.union1d(labels.boxes['t'], labels.empty_times))
        if not len(times):
            return []
        boxes = labels.boxes.copy()
        boxes['t'] -= self._origin
        written = model_labels.Labels(boxes, empty_frames.EmptyFrames(labels.empty_times - self._origin))
        path = model_labels.record_file(self.boxes)
        with self._guard.writing(path):
            model_labels.write_record(self.boxes, self.scene.model_labels.labeller, written, times - self._origin)
        return [path]

    def _write_labels(self, labels: Labels | None) -> list[Path]:
        if labels is None:
            return []
        boxes = labels.boxes.copy()
        boxes['t'] -= self._origin
        with self._guard.writing(self.boxes):
            write_boxes(self.boxes, boxes)
        if not len(labels.empty_times):
            return [self.boxes]
        with self._guard.writing(self._empty_frames):
            empty_frames.declare_empty_frames(self.boxes, labels.empty_times - self._origin)
        return [self.boxes, self._empty_frames]

    def _write_pictures(self) -> list[Path]:
        kept = self._kept_pictures()
        if not kept:
            return []
        lines = []
        with self._guard.writing(*kept, self._picture_list):
            for (path, time), picture in zip(kept.items(), self.scene.pictures_at(list(kept.values()))):
                write_picture(path, picture)
                lines.append(f'{(time - self._origin) / 1e6:.6f} {path.parent.name}/{path.name}\n')
            write_text(self._picture_list, ''.join(lines))
        return [*kept, self._picture_list]


def question_earlier_parts(all_files: Sequence[SceneFiles]) -> None:
    """Warn of the recordings that hold some of the same pictures, from a run that cut the video in other places."""
    written = {files.record for files in all_files}
    stale = []
    scenes_of_video = defaultdict(list)
    for files in all_files:
        scenes_of_video[_PART_ENDING.sub('', str(files.record))].append(files.scene)
    for folder in sorted({path.parent for path in written}):
        for path in sorted(set(folder.glob(f'*{_RECORD_ENDING}')) - written):
            events = path.with_name(path.name.removesuffix(_RECORD_ENDING) + '_td.dat')
            scenes = scenes_of_video.get(_PART_ENDING.sub('', str(path)))
            if not scenes or not events.exists():
                continue
            earlier = _recorded_stretch(path)
            if earlier is None or earlier.source.resolve() != scenes[0].source.resolve():
                continue
            if earlier.start < scenes[-1].stop and scenes[0].start < earlier.stop:
                stale.append(str(events))
    if not stale:
        return
    remedy = 'Remove its files.'
    if len(stale) > 1:
        remedy = f'The same holds for {", ".join(stale[1:])}. Remove the files of all {len(stale)}.'
    warn(f'{stale[0]} is from an earlier run, and has some of the same pictures. {remedy}')
