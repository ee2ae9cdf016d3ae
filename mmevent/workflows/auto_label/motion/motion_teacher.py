"""The teacher that puts a box around whatever moves before a fixed camera."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmevent.io.event_frames import frame_times
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import Reason
from mmevent.workflows.auto_label.cleaner import CleaningSettings
from mmevent.workflows.auto_label.motion.activity import Activity, steady_density
from mmevent.workflows.auto_label.motion.blobs import Blob, find_blobs
from mmevent.workflows.auto_label.motion.usual_shapes import UsualShapes
from mmevent.workflows.auto_label.teacher import DEFAULT_PERIOD, Sighting, Source, Teacher, View

_WINDOW = 40_000
"""The events of so many microseconds around a time show what moves then."""
_STRETCH = 20_000_000
"""The steady activity is measured anew for about every so many microseconds."""
_SHORTEST_STRETCH = 1_000_000
_STEADY_SAMPLES = 12
_SHAPE_SAMPLES = 100
_CLEAR = 0.8
"""Shapes are learned from the blobs of at least this certainty."""
_FAIR_LIKENESS = 0.4
_DOUBTFUL = 0.35
"""The score of a blob that surely moves, but may be a group, a part of an object or another kind of thing."""

CAMERA_MOVES = Reason(
    'label times',
    'doubted',
    'at which the camera seems to move',
    share=0.1,
    advice='Much of the picture changes then, so the boxes may show the background. The teacher motion needs a fixed '
    'camera and steady light. For a camera that moves, give a picture detector as --teacher.',
)


class _Moment(NamedTuple):
    blobs: list[Blob]
    camera_moves: bool


class _Scene:
    """The blobs at any time of one recording. They do not depend on which other times are asked for."""

    def __init__(self, source: Source) -> None:
        self._events = source.require_events('motion')
        self._size = source.size
        self._start, self._stop = self._events.limit(None, None)
        self._steady: dict[int, np.ndarray] = {}

    def _activity(self, time: int) -> Activity:
        """Read the window around a time. At the recording's ends it is moved inside."""
        start = max(min(time - _WINDOW // 2, self._stop - _WINDOW), self._start)
        return Activity(self._events.read(start, start + _WINDOW), self._size)

    def _steady_density(self, time: int) -> np.ndarray | float:
        """Give the steady density in the stretch around a time. A very short recording cannot show any."""
        duration = self._stop - self._start
        if duration < _SHORTEST_STRETCH:
            return 0.0
        count = max(round(duration / _STRETCH), 1)
        stretch = min(max((time - self._start) * count // duration, 0), count - 1)
        if stretch not in self._steady:
            places = (stretch + np.linspace(0, 1, _STEADY_SAMPLES)) / count
            samples = [self._activity(self._start + int(place * duration)) for place in places]
            self._steady = {stretch: steady_density(samples)}
        return self._steady[stretch]

    def at(self, time: int) -> _Moment:
        activity = self._activity(time)
        strength = activity.strength(self._steady_density(time))
        blobs = find_blobs(activity, strength)
        return _Moment(blobs, activity.shows_moving_camera(strength, _corners(blobs)))

    def survey(self) -> dict[int, _Moment]:
        """Look at some times from all over the recording."""
        times = frame_times(self._events, DEFAULT_PERIOD)
        return {time: self.at(time) for time in times[:: len(times) // _SHAPE_SAMPLES + 1]}


def _usual_shapes(moments: Iterable[_Moment]) -> UsualShapes:
    """Learn the shapes of clear blobs, and learn them again once the groups among those are split."""
    examples: list[Blob] = []
    for moment in moments:
        examples.extend(blob for blob in moment.blobs if blob.certainty >= _CLEAR)
    with_groups = UsualShapes(_corners(examples))
    return UsualShapes(_corners([part for blob in examples for part in with_groups.split(blob)]))


def _corners(blobs: list[Blob]) -> np.ndarray:
    return np.array([blob.corners for blob in blobs], np.float32).reshape(-1, 4)


def _sighting(time: int, blobs: list[Blob], shapes: UsualShapes) -> Sighting:
    """Turn blobs into objects. A score is high if the motion is clear and the shape is usual."""
    objects = shapes.joined([part for blob in blobs for part in shapes.split(blob)])
    likeness = shapes.likeness(_corners(objects))
    trust = _DOUBTFUL + (1 - _DOUBTFUL) * likeness**2 / (likeness**2 + _FAIR_LIKENESS**2)
    scores = trust * [blob.certainty for blob in objects]
    return Sighting(time, _corners(objects), scores.astype(np.float32), np.zeros(len(objects), np.int64))


class Survey(NamedTuple):
    """What a first look over a recording has shown: its usual shapes, and what moves at the times that it took."""

    shapes: UsualShapes
    seen: dict[int, tuple[Sighting, bool]]


def survey_motion(source: Source) -> Survey:
    """Look at some times from all over a recording. The result is small, and serves any number of ``what_moves``."""
    moments = _Scene(source).survey()
    shapes = _usual_shapes(moments.values())
    seen = {time: (_sighting(time, moment.blobs, shapes), moment.camera_moves) for time, moment in moments.items()}
    return Survey(shapes, seen)


def what_moves(source: Source, times: np.ndarray, survey: Survey | None = None) -> Iterator[tuple[Sighting, bool]]:
    """Give the moving objects at each of these rising times, and whether the camera seems to move then."""
    if survey is None:
        survey = survey_motion(source)
    scene = _Scene(source)
    for time in times.tolist():
        if time in survey.seen:
            yield survey.seen[time]
        else:
            moment = scene.at(time)
            yield _sighting(time, moment.blobs, survey.shapes), moment.camera_moves


class MotionTeacher(Teacher):
    """Finds what moves before a fixed camera, and gives all of it one class.

    Args:
        classes: The name of that class, in a list. Without one, it is 'object'.
    """

    cleaning = CleaningSettings(drop_below=0.3, ignore_below=0.5)

    def __init__(self, classes: Sequence[str] = ()) -> None:
        if len(classes) > 1:
            raise InputError(
                f'The teacher motion cannot tell {" from ".join(classes[:2])}: all that moves gets one class. Give '
                '--classes one name, or give a picture detector as --teacher.'
            )
        self.classes = list(classes) or ['object']

    def describe(self, source: Source) -> dict[str, Any]:
        source.require_events('motion')
        return dict(teacher='motion', looks_at='events', window=_WINDOW)

    def times(self, source: Source) -> np.ndarray:
        _, stop = source.require_events('motion').limit(None, None)
        times = source.frame_times()
        # The last frame may end long after the last event, and nothing shows where the objects are by then.
        if len(times) > 1 and times[-1] > stop + _WINDOW // 2:
            return times[:-1]
        return times

    def look(self, source: Source, view: View, done: int = 0) -> Iterator[Sighting]:
        times = self.times(source)[done:]
        source.ledger.add_total(CAMERA_MOVES.unit, len(times))
        with source.ledger.deferred():
            for sighting, camera_moves in what_moves(source, times):
                if camera_moves:
                    source.ledger.enter(CAMERA_MOVES)
                yield sighting
