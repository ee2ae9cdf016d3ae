"""Choosing among the streams of pictures in a file."""

from collections.abc import Callable, Sequence

from mmevent.io.cameras import Camera, CameraChoiceError, choose_camera, find_camera
from mmevent.io.pictures.source import NONE_RECORDED, NoPicturesError


def choose_pictures(
    names: Sequence[str], event_names: Sequence[str], camera: Camera | None, closeness: Callable[[int, int], int]
) -> int:
    """The position among ``names`` of the pictures that belong to ``camera``, or that it names.

    Args:
        names: The streams of pictures.
        event_names: The streams of events. A camera is looked for among these first, as ``open_events`` does.
        camera: The user's choice.
        closeness: For the positions of a stream of pictures and one of events, 0 if they are from different
            cameras, and otherwise more for a likelier pair.
    """
    if not names:
        raise NoPicturesError(NONE_RECORDED)
    events = None
    if camera is not None:
        events = find_camera(event_names, camera)
    elif len(event_names) == 1:
        events = 0
    if events is None:
        return choose_camera(names, camera)
    scores = [closeness(position, events) for position in range(len(names))]
    if max(scores) == 0 and len(event_names) > 1:
        raise NoPicturesError(f'It has no pictures from the camera of {event_names[events]}, only: {", ".join(names)}.')
    if scores.count(max(scores)) > 1:
        raise CameraChoiceError(
            f'It has {len(names)} streams of pictures: {", ".join(names)}. Choose one by its name: camera= to '
            'open_pictures, or "camera" in <name>_pictures.json beside the recording.'
        )
    return scores.index(max(scores))
