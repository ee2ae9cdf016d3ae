"""Pictures with their labels, as every kind of source gives them, and their division into recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmevent.events import Size
from mmevent.io.pictures import Pictures
from mmevent.labels.model_labels import ModelLabels
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.seeds import derive_seed
from mmevent.workflows.simulate.scenes import Scene, StillScene, VideoScene
from mmevent.workflows.simulate.source_labels import Labels

STILL_SIZE = (320, 240)
STILL_SECONDS = 2.0
STILL_LABEL_RATE = 20.0


@dataclass(frozen=True)
class Footage:
    """One video or one still. Its ``labels`` are in the pixels of a picture of ``label_size``."""

    name: str
    source: Path
    pictures: Pictures
    label_size: Size
    labels: Labels | None = None
    model_labels: ModelLabels | None = None

    @property
    def is_still(self) -> bool:
        return len(self.pictures) == 1


@dataclass(frozen=True)
class SceneOptions:
    """How footage becomes recordings. The names are those of ``simulate_recordings``."""

    fps: float | None = None
    size: Size | None = None
    steps: int | None = None
    find_cuts: bool = True
    picture_range: Sequence[int] | None = None
    split: float | None = None
    duration: float | None = None
    seed: int = 0

    def check(self) -> None:
        """Refuse values that no source could make sense of."""
        for flag, value in (('--fps', self.fps), ('--split', self.split), ('--duration', self.duration)):
            if value is not None:
                check_range(flag, value, 0.001, 1_000_000)
        if self.steps is not None:
            check_range('--steps', self.steps, 1, 1000)
        if self.picture_range is not None and len(self.picture_range) != 2:
            raise InputError(f'picture_range={self.picture_range!r} must be a first and a last picture.')


def still_scene(footage: Footage, options: SceneOptions) -> Scene:
    """Set a still picture in motion."""
    stop = round(1e6 * (options.duration or STILL_SECONDS))
    label_period = 1e6 / (options.fps or STILL_LABEL_RATE)
    if stop < round(label_period):
        raise InputError(f'--duration must be at least the {label_period / 1e6:.3g} s from one label to the next.')
    return StillScene(
        name=footage.name,
        source=footage.source,
        size=options.size or STILL_SIZE,
        start=0,
        stop=stop,
        seed=derive_seed(options.seed, footage.name),
        steps=1,  # Its motion is drawn in small steps.
        find_cuts=False,
        picture=footage.pictures,
        source_labels=footage.labels,
        model_labels=footage.model_labels,
        label_size=footage.label_size,
        label_period=label_period,
    )


def video_scenes(footage: Footage, options: SceneOptions) -> Iterator[Scene]:
    """Give the whole video, or the parts that the options ask for. A part is named after its first picture."""
    times = footage.pictures.times
    size = options.size or footage.pictures.size
    labels = footage.labels
    if labels is not None:
        labels = labels.scaled(footage.label_size, size)
    first, last = options.picture_range or (0, len(times) - 1)
    check_range(f'{footage.source}: --range FIRST', first, 0, len(times) - 2)
    check_range(f'{footage.source}: --range LAST', last, first + 1, len(times) - 1)
    starts = _starts_of_parts(times, first, last, options.split)
    for start, stop in zip(starts, [*starts[1:], last + 1]):
        name = footage.name
        if options.picture_range or options.split:
            name = f'{name}_{start:06d}'
        numbers = range(max(start - 1, first), stop)
        yield VideoScene(
            name=name,
            source=footage.source,
            size=size,
            start=int(times[numbers[0]]),
            stop=int(times[numbers[-1]]),
            seed=derive_seed(options.seed, name),
            steps=options.steps,
            find_cuts=options.find_cuts,
            pictures=footage.pictures,
            numbers=numbers,
            source_labels=labels,
            model_labels=footage.model_labels,
            continues=start > first,
        )


def _starts_of_parts(times: np.ndarray, first: int, last: int, seconds: float | None) -> list[int]:
    """Give the number of each part's first picture. The first part has at least two."""
    if seconds is None:
        return [first]
    parts = (times[first : last + 1] - times[first]) // round(seconds * 1e6)
    later = first + 1 + np.flatnonzero(np.diff(parts))
    return [first, *later[later > first + 1].tolist()]
