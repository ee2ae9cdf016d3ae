"""From a sequence of pictures to its simulated events."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from mmevent.events import Events, Size
from mmevent.simulation.interpolation import FlowFinder, GreyPicture, Transition
from mmevent.simulation.sensor import Sensor, checked_grey, checked_time
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.ledger import Ledger, Reason

SCENE_CUT = Reason(
    'picture changes',
    'dropped',
    'at a scene cut',
    advice='A camera sees no cuts, so the change from one scene to the next gives no events.',
)


def simulate_events(
    timed_pictures: Iterable[tuple[int, np.ndarray]],
    settings: SensorSettings,
    seed: int = 0,
    steps: int | None = None,
    *,
    optical_flow: bool = True,
    find_cuts: bool = True,
    quiet_start: bool = True,
    ledger: Ledger | None = None,
) -> Iterator[Events]:
    """Give the simulated events of a sequence of pictures, in sorted pieces that follow each other.

    Args:
        timed_pictures: Pairs of a time in microseconds and a picture, grey or BGR. They are read one at a time.
        settings: The sensor.
        seed: Decides each pixel's flaws, and the noise.
        steps: Into how many steps the way from one picture to the next is divided. 1 fills nothing in, and None takes
            as many as the motion needs, up to 16.
        optical_flow: Whether things move along their flow in those steps. Otherwise one picture fades into the next.
        find_cuts: Whether to look for scene cuts. A cut gives no events but noise.
        quiet_start: Whether every pixel begins a whole threshold away from its first event, as in ``Sensor``.
        ledger: Hears of the scene cuts. Without one, the first cut still gives a warning.

    Example:
        >>> pictures = [(0, np.full((2, 3), 50, np.uint8)), (40_000, np.full((2, 3), 150, np.uint8))]
        >>> Events.concatenate(list(simulate_events(pictures, SensorSettings.load('clean'))))
        Events(24 from 9979 to 39915 us)
    """
    if steps is not None:
        check_range('steps', steps, 1)
        if steps % 1:
            raise InputError(f'steps={steps} must be a whole number.')
    if ledger is None:
        ledger = Ledger()
    pictures = _grey_pictures(timed_pictures)
    earlier = next(pictures, None)
    if earlier is None:
        return
    sensor = Sensor(settings, _size_of(earlier.grey), seed, quiet_start=quiet_start)
    sensor.see(earlier.grey, earlier.time)
    find_flow = FlowFinder()
    for picture in pictures:
        transition = Transition(earlier, picture, find_flow)
        is_cut = find_cuts and transition.is_cut()
        if is_cut:
            ledger.enter(SCENE_CUT, detail=f'One comes just before {picture.time / 1e6:.3f} s.')
        elif steps != 1:
            for time, grey in pictures_between(transition, earlier.time, picture.time, steps, optical_flow):
                yield sensor.see(grey, time)
        yield sensor.see(picture.grey, picture.time, cut=is_cut)
        earlier = picture


def pictures_between(
    transition: Transition, start: int, stop: int, steps: int | None = None, optical_flow: bool = True
) -> Iterator[tuple[int, np.ndarray]]:
    """Give the times and the pictures that fill in between two pictures at ``start`` and ``stop``, without those."""
    duration = stop - start
    count = min(int(steps or transition.steps_needed()), duration)
    fill_in = transition.moved if optical_flow else transition.blended
    for step in range(1, count):
        elapsed = duration * step // count
        yield start + elapsed, fill_in(elapsed / duration)


def as_grey(picture: np.ndarray) -> np.ndarray:
    """Give the grey of a picture that is grey, BGR or BGRA."""
    picture = np.asarray(picture)
    if picture.ndim == 2:
        return picture
    if picture.ndim != 3 or picture.shape[2] not in (1, 3, 4):
        raise InputError(f'A picture must be (height, width) or (height, width, 3), not of shape {picture.shape}.')
    if picture.shape[2] == 1:
        return picture[:, :, 0]
    if picture.dtype != np.uint8:
        picture = picture.astype(np.float32)
    return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)


def _size_of(grey: np.ndarray) -> Size:
    return grey.shape[1], grey.shape[0]


def _grey_pictures(timed_pictures: Iterable[tuple[int, np.ndarray]]) -> Iterator[GreyPicture]:
    size = None
    previous_time = None
    for time, picture in timed_pictures:
        grey = as_grey(picture)
        size = size or _size_of(grey)
        if _size_of(grey) != size:
            raise InputError(
                f'The picture at {time} us is {grey.shape[1]}x{grey.shape[0]}, but the first is {size[0]}x{size[1]}. '
                'Bring all to one size.'
            )
        previous_time = checked_time(time, previous_time)
        # It is copied, since a video reader may write the next picture into the same array.
        yield GreyPicture(previous_time, checked_grey(grey, size).copy())
