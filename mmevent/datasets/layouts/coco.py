"""COCO and COCO-VID JSON, over image files or video files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmevent.datasets.layouts.base import LabelRules, Layout
from mmevent.datasets.layouts.coco_labels import CocoLabels
from mmevent.datasets.layouts.picture_frames import ImageFrames, VideoFrames
from mmevent.datasets.recording import Recording
from mmevent.events.content import EVENTS, PICTURES
from mmevent.labels.formats.coco_json import Entry, coco_images
from mmevent.labels.formats.coco_videos import (
    USUAL_FILES,
    VIDEO_SUFFIXES,
    files_of_splits,
    folder_with,
    frame_id_of,
    in_frame_order,
    relative_path,
    stated_size_of,
    titled_groups,
    usual_prefixes,
)
from mmevent.utils.errors import InputError, MissingInputError, check_choice, naming_errors
from mmevent.utils.ledger import Ledger
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.typecheck import checked


class CocoVideo(NamedTuple):
    """The pictures of one recording.

    Attributes:
        name: Unique within the file.
        images: Its entries, in order.
        source: Where its pictures are read.
        length: How many pictures it has.
        frames: The number of each entry's picture.
    """

    name: str
    images: list[Entry]
    source: ImageFrames | VideoFrames
    length: int
    frames: np.ndarray


def _label_maps(images: list[Entry], frames: np.ndarray, folder: Path) -> dict[int, Path]:
    return {
        frame: folder / relative_path(image['seg_map']) for frame, image in zip(frames, images) if image.get('seg_map')
    }


@LAYOUTS.register_module('coco')
@checked
class CocoLayout(Layout):
    """Images with one ``video_id`` are a recording, in the order of ``frame_id``. Any other image is its own.

    If the video's ``file_name`` or ``name`` is a video file, frames come from it, counted from 0, and those without
    an image entry are unlabelled. So is an image with ``"labelled": false``; any other without a box is empty. An image
    entry may name a label map as ``seg_map``. Crowd boxes are ignored boxes. Boxes, tracks and scores are read as
    ``mmevent labels import`` reads them.

    Args:
        ann_file: Relative to ``data_root``. The default is the first that exists of ``annotations/<split>.json``,
            ``annotations/instances_<split>.json``, ``<split>.json`` and ``<split>/_annotations.coco.json``.
        img_prefix: Where file names start from. The default is ``<split>``, ``images/<split>``, ``images`` or the root.
        grayscale: Give one channel, not three.
        content: What the files show: ordinary 'pictures', or 'events' that were rendered and stored.
        options: Those of ``Layout``. Without a ``frame_period``, a video file's frames come at its own rate.

    Example:
        >>> layout = CocoLayout(ann_file='labels/train.json', img_prefix='pictures', grayscale=True)
    """

    expects = f"The layout 'coco' expects {', '.join(USUAL_FILES).replace('{}', '<split>')}, or its ann_file."

    def __init__(
        self,
        ann_file: str | None = None,
        img_prefix: str | None = None,
        grayscale: bool = False,
        content: str = PICTURES,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.ann_file = ann_file
        self.img_prefix = img_prefix
        self.grayscale = grayscale
        check_choice('content', content, (PICTURES, EVENTS))
        self.content = content
        self._states_period = 'frame_period' in options

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        return sorted(files_of_splits(root))

    def recordings_with_labels_in(
        self, root: Path, label_root: Path, split: str, rules: LabelRules
    ) -> Iterator[Recording]:
        raise InputError("A COCO dataset takes no label_root. Give the path of its labels as the layout's ann_file.")

    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        path = self._find_file(root, split)
        prefixes = usual_prefixes(split)
        if self.img_prefix is not None:
            prefixes = [self.img_prefix]
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f'{path} is not valid JSON ({error}). Correct it, or export it again.') from error
        try:
            yield from self._read(content, path, [(root / prefix).absolute() for prefix in prefixes], rules)
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f'{path} is not COCO JSON: an entry lacks {error}. Export it again as COCO.') from error
        except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
            raise InputError(f'{path} is not COCO JSON: {error}. Export it again as COCO.') from error

    def _find_file(self, root: Path, split: str) -> Path:
        candidates = [root / name.format(split) for name in USUAL_FILES]
        if self.ann_file:
            candidates = [root / self.ann_file]
        for path in candidates:
            if path.is_file():
                return path
        raise MissingInputError(f'{candidates[0]} does not exist. {self.expects}')

    def _read(self, content: Entry, path: Path, folders: list[Path], rules: LabelRules) -> Iterator[Recording]:
        with naming_errors(path):
            images = coco_images(content)
        labels = CocoLabels(content, images, path, rules)
        return self._make_recordings(self._videos(content, images, path, folders), labels, path, rules)

    def _videos(self, content: Entry, images: dict[str, Entry], path: Path, folders: list[Path]) -> Iterator[CocoVideo]:
        names: set[str] = set()
        orientations = Ledger(path)  # All share it, so that a dataset of photos warns only once.
        for title, group in titled_groups(content, images):
            name = title.stem
            if name in names:
                name = f'{name}_{len(names)}'
            names.add(name)
            group = in_frame_order(group, name, path)
            yield CocoVideo(name, group, *self._open_frames(title, group, folders, path, orientations))

    def _make_recordings(
        self, videos: Iterator[CocoVideo], labels: CocoLabels, path: Path, rules: LabelRules
    ) -> Iterator[Recording]:
        for name, group, source, length, frames in videos:
            times = np.rint(self._period_of(source, rules) * np.arange(1, length + 1)).astype(np.int64)
            labelled = np.zeros(length, bool)
            labelled[frames] = [labels.is_labelled(image) for image in group]
            boxes = rules.clean(labels.boxes(group, times[frames]), source.size, path)
            yield Recording(name, source, source.size, times, labelled, boxes, content=self.content)

    def _open_frames(
        self, title: Path, images: list[Entry], folders: list[Path], path: Path, orientations: Ledger
    ) -> tuple[ImageFrames | VideoFrames, int, np.ndarray]:
        """Give the source of a recording's frames, how many it has, and the frame of each entry of ``images``."""
        frames = np.arange(len(images))
        is_video_file = title.suffix.lower() in VIDEO_SUFFIXES and any((folder / title).is_file() for folder in folders)
        if not is_video_file:
            folder = folder_with(relative_path(images[0].get('file_name', str(title))), folders, path)
            files = [folder / relative_path(image['file_name']) for image in images]
            pictures = ImageFrames(
                files, stated_size_of(images[0]), self.grayscale, _label_maps(images, frames, folder), orientations
            )
            return pictures, len(images), frames

        folder = folder_with(title, folders, path)
        numbers = [frame_id_of(image) for image in images]
        if None not in numbers:
            frames = np.array(numbers)
        video = VideoFrames(folder / title, self.grayscale, _label_maps(images, frames, folder))
        length = video.stored_frames
        if not 0 <= frames[0] <= frames[-1] < length:
            raise InputError(f'{path} labels frame {frames[-1]}, but {title} has {length}. Count frame_id from 0.')
        return video, length, frames

    def _period_of(self, source: ImageFrames | VideoFrames, rules: LabelRules) -> float:
        """Give the microseconds between two frames. A stated period holds, since a video may be in slow motion."""
        period = self.timeline.frame_period
        if not isinstance(source, VideoFrames) or source.frame_rate is None:
            return period
        own_period = 1e6 / source.frame_rate
        if not self._states_period:
            return own_period
        if abs(own_period / period - 1) > 0.02:
            rules.census.doubt(
                'videos at another rate than frame_period',
                f'{source.path} has {source.frame_rate:.4g} frames a second, but frame_period={period} takes it for '
                f'{1e6 / period:.4g}. Unless that is meant, set frame_period={own_period:.0f}.',
            )
        return period
