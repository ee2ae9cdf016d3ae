"""COCO and COCO-VID JSON, over image files or video files."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.layouts.base import LabelRules, Layout
from mmevent.datasets.layouts.frame_labels import class_id_of
from mmevent.datasets.layouts.picture_frames import ImageFrames, VideoFrames
from mmevent.datasets.recording import Recording
from mmevent.events.content import EVENTS, PICTURES
from mmevent.labels.boxes import make_boxes
from mmevent.labels.label_filter import AT_THE_END
from mmevent.utils.errors import InputError, MissingInputError, check_choice
from mmevent.utils.ledger import Reason
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.text_rows import to_number
from mmevent.utils.typecheck import checked

VIDEO_SUFFIXES = ('.avi', '.mkv', '.mov', '.mp4', '.webm')
_USUAL_FILES = ('annotations/{}.json', 'annotations/instances_{}.json', '{}.json', '{}/_annotations.coco.json')
Entry = dict[str, Any]
_UNKNOWN_CROWD = Reason(
    'boxes',
    'dropped',
    'ignored, of a class that is not listed',
    advice="What they cover is trained as background. To keep them, add the class to metainfo['classes'].",
    least_total=AT_THE_END,
)


def _relative(name: str) -> Path:
    return Path(name.replace('\\', '/'))


def _id(value: object) -> str:
    """7, 7.0 and "7" are one id."""
    return str(value).strip().removesuffix('.0')


def _frame_id(image: Entry) -> int | None:
    number = image.get('frame_id', image.get('frame_index'))
    return None if number is None else int(_id(number))


def _track_id(annotation: Entry, named: dict[str, int]) -> int:
    """COCO-VID's ``instance_id``, TAO's ``track_id`` or CVAT's attribute. A name that is no number is given one."""
    stated = annotation.get('instance_id', annotation.get('track_id'))
    attributes = annotation.get('attributes')
    text = _id(attributes.get('track_id') if stated is None and isinstance(attributes, dict) else stated)
    if text in ('None', '-1', ''):
        return 0
    return int(text) if text.isdecimal() and int(text) < 2**31 else named.setdefault(text, 2**31 + len(named))


@LAYOUTS.register_module('coco')
@checked
class CocoLayout(Layout):
    """Images with one ``video_id`` are a recording, in the order of ``frame_id``. Any other image is its own.

    If the video's ``file_name`` or ``name`` is a video file, frames come from it, counted from 0, and those without
    an image entry are unlabelled. So is an image with ``"labelled": false``; any other without a box is empty. An image
    entry may name a label map as ``seg_map``. Crowd boxes are ignored boxes.

    Args:
        ann_file: Relative to ``data_root``. The default is the first of ``_USUAL_FILES`` that exists.
        img_prefix: Where file names start from. The default is ``<split>``, ``images/<split>``, ``images`` or the root.
        grayscale: Give one channel, not three.
        content: What the files show: ordinary 'pictures', or 'events' that were rendered and stored.
        options: Those of ``Layout``. Without a ``frame_period``, a video file's frames come at its own rate.
    """

    expects = f"The layout 'coco' expects {', '.join(_USUAL_FILES).replace('{}', '<split>')}, or its ann_file."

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
        paths = [path for pattern in _USUAL_FILES for path in root.glob(pattern.format('[!.]*'))]
        paths = [path for path in paths if b'"images"' in path.read_bytes()]
        return sorted({p.parent.name if p.name[0] == '_' else p.stem.removeprefix('instances_') for p in paths})

    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        candidates = [root / self.ann_file] if self.ann_file else [root / name.format(split) for name in _USUAL_FILES]
        path = next(filter(Path.is_file, candidates), None)
        if path is None:
            raise MissingInputError(f'{candidates[0]} does not exist. {self.expects}')
        prefixes = [split, f'images/{split}', 'images', ''] if self.img_prefix is None else [self.img_prefix]
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f'{path} is not valid JSON ({error}). Correct it, or export it again.') from error
        try:
            yield from self._read(content, path, [(root / prefix).absolute() for prefix in prefixes], rules)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            fault = f'an entry lacks {error}' if isinstance(error, KeyError) else error
            raise InputError(f'{path} is not COCO JSON: {fault}. Export it again as COCO.') from error

    def _read(self, content: Entry, path: Path, folders: list[Path], rules: LabelRules) -> Iterator[Recording]:
        images: dict[str, Entry] = {_id(image['id']): dict(image, rows=[]) for image in content['images']}
        if len(images) < len(content['images']):
            raise InputError(f'{path} uses an image id twice. Give each image its own.')
        is_labelled = 'annotations' in content
        if is_labelled:
            self._attach_boxes(content, images, path, rules)
        else:
            rules.missing(path, '"annotations"')
        videos = {_id(video['id']): video for video in content.get('videos') or ()}
        groups: dict[tuple[bool, str], list[Entry]] = defaultdict(list)
        for image_id, image in images.items():
            in_video = image.get('video_id') not in (None, -1)
            groups[in_video, _id(image['video_id']) if in_video else image_id].append(image)
        names: set[str] = set()
        for (in_video, key), group in groups.items():
            video = videos.get(key, {}) if in_video else {}
            title = (
                video.get('file_name') or video.get('name') or (f'video_{key}' if in_video else group[0]['file_name'])
            )
            name = _relative(title).stem
            name = f'{name}_{len(names)}' if name in names else name
            names.add(name)
            yield self._recording(name, _relative(title), group, folders, path, rules, is_labelled)

    @staticmethod
    def _attach_boxes(content: Entry, images: dict[str, Entry], path: Path, rules: LabelRules) -> None:
        categories = sorted(content['categories'], key=lambda category: int(_id(category['id'])))
        names = {_id(category['id']): str(category['name']) for category in categories}
        rules.classes = rules.classes or tuple(dict.fromkeys(names.values()))
        # A class_map goes by position among the file's own categories.
        known = rules.classes if rules.filter.class_map is None else list(names.values())
        track_names: dict[str, int] = {}
        for annotation in content['annotations']:
            image, category = _id(annotation['image_id']), _id(annotation['category_id'])
            if image not in images or category not in names:
                raise InputError(f'{path} has a box of image {image} and category {category}; list both, or remove it.')
            is_ignored = any(_id(annotation.get(key, 0)).lower() in ('1', 'true') for key in ('iscrowd', 'ignore'))
            if is_ignored and names[category].strip().casefold() not in (name.strip().casefold() for name in known):
                rules.census.ledger.add_total('boxes', 1)
                rules.census.ledger.enter(_UNKNOWN_CROWD, detail=f'One is a {names[category]!r} in {path}.')
                continue
            bbox = [value for item in annotation['bbox'] or () if (value := to_number(str(item))) is not None]
            if len(bbox) != 4:
                raise InputError(f'{path}: image {image} has the bbox {annotation["bbox"]}. It must be 4 numbers.')
            x, y, width, height = bbox
            class_id, track = class_id_of(names[category], known, path), _track_id(annotation, track_names)
            images[image]['rows'].append((x, y, x + width, y + height, class_id, track, is_ignored))

    def _recording(
        self,
        name: str,
        title: Path,
        images: list[Entry],
        folders: list[Path],
        path: Path,
        rules: LabelRules,
        is_labelled: bool,
    ) -> Recording:
        numbers = [_frame_id(image) for image in images]
        is_numbered = None not in numbers
        if is_numbered:
            if len(set(numbers)) < len(numbers):
                raise InputError(f'{path}: the video {name} has a frame_id twice. Give each frame its own.')
            images = sorted(images, key=lambda image: _frame_id(image) or 0)
        is_video_file = title.suffix.lower() in VIDEO_SUFFIXES and any((folder / title).is_file() for folder in folders)
        first_file = title if is_video_file or 'file_name' not in images[0] else _relative(images[0]['file_name'])
        folder = next((folder for folder in folders if (folder / first_file).is_file()), None)
        if folder is None:
            raise MissingInputError(f'{path} lists {first_file}, which is not in {folders[0]}. Set img_prefix.')
        frames = np.array(
            [_frame_id(image) for image in images] if is_video_file and is_numbered else range(len(images))
        )
        maps = {n: folder / _relative(image['seg_map']) for n, image in zip(frames, images) if image.get('seg_map')}
        source: ImageFrames | VideoFrames
        if is_video_file:
            source = VideoFrames(folder / title, self.grayscale, maps)
            length = source.stored_frames
            if not 0 <= frames[0] <= frames[-1] < length:
                raise InputError(f'{path} labels frame {frames[-1]}, but {title} has {length}. Count frame_id from 0.')
        else:
            stated = images[0].get('width') and (int(_id(images[0]['width'])), int(_id(images[0]['height'])))
            files = [folder / _relative(image['file_name']) for image in images]
            source, length = ImageFrames(files, stated or None, self.grayscale, maps), len(images)
        times = np.rint(self._period_of(source, rules) * np.arange(1, length + 1)).astype(np.int64)
        is_seen = [
            _id(image.get('labelled', image.get('labeled', 1))).lower() not in ('0', 'false') for image in images
        ]
        if unseen := next((image for image, seen in zip(images, is_seen) if image['rows'] and not seen), None):
            raise InputError(f'{path}: image {unseen["id"]} has boxes, but "labelled": false. Remove one of the two.')
        labelled = np.isin(np.arange(length), frames[is_seen]) & is_labelled
        rows = np.array([row for image in images for row in image['rows']]).reshape(-1, 7)
        box_times = np.repeat(times[frames], [len(image['rows']) for image in images])
        columns = dict(track_id=rows[:, 5], **(dict(ignore=rows[:, 6] > 0) if rows[:, 6].any() else {}))
        boxes = make_boxes(box_times, rows[:, :4], rows[:, 4], 1.0, **columns)
        boxes = rules.clean(boxes, source.size, path)
        return Recording(name, source, source.size, times, labelled, boxes, content=self.content)

    def _period_of(self, source: ImageFrames | VideoFrames, rules: LabelRules) -> float:
        """Microseconds from one frame to the next. A stated period holds, since a video may be in slow motion."""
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
