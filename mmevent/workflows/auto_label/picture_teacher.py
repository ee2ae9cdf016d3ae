"""A detector of ordinary pictures as a teacher. It looks at a source's pictures, or at a reconstruction."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import cv2
import numpy as np

from mmevent.events import Size
from mmevent.io.cache import checksum_of
from mmevent.io.pictures.finding import WHERE_PICTURES_ARE, doubt_about_clocks
from mmevent.io.pictures.second_camera import in_full_detail, seen_pixels
from mmevent.labels.boxes import mirror_corners
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import Reason
from mmevent.workflows.auto_label.cleaner import CleaningSettings
from mmevent.workflows.auto_label.picture_detectors.class_choice import ClassChoice
from mmevent.workflows.auto_label.picture_detectors.detector import Found, PictureDetector
from mmevent.workflows.auto_label.teacher import Sighting, Source, Teacher, View
from mmevent.workflows.auto_label.unseen_regions import bounds_of, unseen_regions

PICTURES = 'pictures'
RECONSTRUCTION = 'reconstruction'
_LEAST_SIDE = 480
"""Smaller pictures are enlarged until their shorter side has this many pixels."""
_SHARE_OF_RECONSTRUCTION = 0.75
"""The finest detail of a reconstruction is mostly false and misleads a detector, so it is shown this much smaller."""
_LEAST_SIDE_OF_RECONSTRUCTION = 180
WITHOUT_EVENTS = Reason(
    'label times',
    'dropped',
    'of pictures from before or after the events',
    share=0.25,
    advice='If both cameras ran at the same time, check "time_offset" in <name>_pictures.json.',
)


class PictureTeacher(Teacher):
    """Shows a picture detector the pictures of a source, and brings its boxes to the sensor's grid.

    Args:
        detector: The loaded detector, which answers in the classes of ``choice``.
        choice: The user's classes.
        look_at: 'pictures' or 'reconstruction'. Without it, a source's pictures are taken if it has any.
        mirror: Also look at each picture's mirror image.
    """

    def __init__(
        self, detector: PictureDetector, choice: ClassChoice, look_at: str | None = None, mirror: bool = True
    ) -> None:
        self.detector = detector
        self.choice = choice
        self.look_at = look_at
        self.classes = choice.names
        self.views = [View()]
        if mirror:
            self.views = [View(), View(mirrored=True)]
        self.cleaning = CleaningSettings(drop_below=detector.trust.doubtful, ignore_below=detector.trust.sure)

    def _takes_pictures(self, source: Source) -> bool:
        if self.look_at is None:
            return source.pictures is not None
        return self.look_at == PICTURES

    def describe(self, source: Source) -> dict[str, Any]:
        description = self.detector.describe()
        description['words'] = [list(words) for words in self.choice.words]
        if not self._takes_pictures(source):
            if source.events is None:
                raise InputError(f'{source.path} has no events to reconstruct pictures from. Leave out --look-at.')
            from mmevent.models.reconstruction.weights import SHIPPED_WEIGHTS

            description['reconstruction'] = checksum_of(SHIPPED_WEIGHTS)
            return {**description, 'looks_at': 'a reconstruction from the events'}
        pictures = source.pictures
        if pictures is None:
            raise InputError(f'{source.path} has no pictures. {WHERE_PICTURES_ARE} Or leave out --look-at.')
        if not seen_pixels(pictures).any():
            raise InputError(
                f'The pictures of {pictures.name} lie wholly outside the sensor. Their homography must take a '
                "picture's pixels to the sensor's, and not the other way. Work it out again."
            )
        if source.events is not None:
            doubt = doubt_about_clocks(pictures, source.events)
            if doubt is not None:
                raise InputError(doubt)
        return {**description, 'looks_at': 'the pictures'}

    def _picture_indices(self, source: Source) -> np.ndarray:
        """The pictures that are labelled. A box at a time without events would teach a model to see it in nothing."""
        assert source.pictures is not None
        indices = source.picture_indices()
        events = source.events
        if events is None or events.first_time is None or events.last_time is None or len(indices) < 2:
            return indices
        times = source.pictures.times
        margin = int(np.median(np.diff(times)))
        is_inside = (times[indices] > events.first_time - margin) & (times[indices] < events.last_time + margin)
        if not source.ledger[WITHOUT_EVENTS] and not is_inside.all():
            source.ledger.add_total(WITHOUT_EVENTS.unit, len(indices))
            source.ledger.enter(WITHOUT_EVENTS, int((~is_inside).sum()))
        return indices[is_inside]

    def times(self, source: Source) -> np.ndarray:
        if not self._takes_pictures(source):
            return source.frame_times()
        assert source.pictures is not None
        return source.pictures.times[self._picture_indices(source)]

    def unseen(self, source: Source) -> np.ndarray:
        if not self._takes_pictures(source):
            return super().unseen(source)
        assert source.pictures is not None
        return unseen_regions(seen_pixels(source.pictures))

    def look(self, source: Source, view: View, done: int = 0) -> Iterator[Sighting]:
        if not self._takes_pictures(source):
            side = max(round(_SHARE_OF_RECONSTRUCTION * min(source.size)), _LEAST_SIDE_OF_RECONSTRUCTION)
            return self._sightings(self._reconstructions(source, done), view, side)
        assert source.pictures is not None
        pictures = in_full_detail(source.pictures)
        left, top, right, bottom = bounds_of(seen_pixels(pictures))

        def seen_parts() -> Iterator[tuple[int, np.ndarray]]:
            for index in self._picture_indices(source)[done:].tolist():
                picture = pictures.read_if_sound(index)
                if picture is not None:
                    yield int(pictures.times[index]), picture[top:bottom, left:right]

        scale = source.size[0] / pictures.size[0], source.size[1] / pictures.size[1]
        side = max(min(right - left, bottom - top), _LEAST_SIDE)
        return self._sightings(seen_parts(), view, side, (left, top), scale)

    def _reconstructions(self, source: Source, done: int) -> Iterator[tuple[int, np.ndarray]]:
        from mmevent.apis.reconstruction import iter_reconstructions

        assert source.events is not None
        times = self.times(source)[done:].tolist()
        return zip(times, iter_reconstructions(source.events, times))

    def _sightings(
        self,
        timed: Iterable[tuple[int, np.ndarray]],
        view: View,
        wanted_side: int,
        origin: Size = (0, 0),
        scale: tuple[float, float] = (1, 1),
    ) -> Iterator[Sighting]:
        """Detect in batches. The pictures begin at ``origin`` of a grid, whose pixels are ``scale`` of the sensor's."""
        timed = iter(timed)
        while True:
            batch = list(islice(timed, self.detector.batch_size))
            if not batch:
                return
            shown = [_as_shown(picture, view) for _, picture in batch]
            for (time, picture), found in zip(batch, self.detector.detect(shown, wanted_side)):
                corners = (_unmirrored(found, picture, view) + origin * 2) * (scale * 2)
                yield Sighting(time, corners.astype(np.float32), found.scores, found.labels)


def _as_shown(picture: np.ndarray, view: View) -> np.ndarray:
    if picture.ndim == 2:
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    if view.mirrored:
        picture = picture[:, ::-1]
    return np.ascontiguousarray(picture)


def _unmirrored(found: Found, picture: np.ndarray, view: View) -> np.ndarray:
    """The corners in the picture as it is, cut to its edges."""
    height, width = picture.shape[:2]
    corners = found.corners.clip(0, [width, height, width, height])
    if view.mirrored:
        return mirror_corners(corners, width)
    return corners
