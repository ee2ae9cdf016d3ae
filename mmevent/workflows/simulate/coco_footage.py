"""The videos and the stills of a COCO or COCO-VID file, each with its labels."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmevent.events import Size
from mmevent.io.pictures import Pictures, open_pictures
from mmevent.io.pictures.given_files import pictures_from_files
from mmevent.labels.formats.coco import read_coco_parts
from mmevent.labels.formats.coco_json import Entry, coco_categories, coco_id, coco_images, is_labelled
from mmevent.labels.formats.coco_videos import (
    VIDEO_SUFFIXES,
    frame_id_of,
    frames_since_first,
    in_frame_order,
    relative_path,
    stated_size_of,
    titled_groups,
    video_id_of,
)
from mmevent.labels.formats.tool_labels import Hints
from mmevent.labels.formats.values import class_key, number
from mmevent.utils.errors import InputError, MissingInputError, naming_errors
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.workflows.simulate.footage import Footage
from mmevent.workflows.simulate.picture_table import PictureTable
from mmevent.workflows.simulate.source_labels import LabelOptions, Labels, to_labels

RENAMED = Reason('recordings', 'moved', 'to a numbered name, since theirs was taken', NEVER)


def read_coco_file(path: Path | None) -> 'CocoFile | None':
    """Read a file if it is COCO's JSON."""
    if path is None or path.suffix.lower() != '.json' or not path.is_file():
        return None
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f'{path} is not valid JSON ({error}). Correct it, or export it again.') from error
    if not isinstance(content, dict) or 'images' not in content:
        return None
    return CocoFile(path, content)


class CocoFile:
    """Pictures with one ``video_id`` are a video, and any other is a still, as in the dataset layout 'coco'."""

    def __init__(self, path: Path, content: Entry) -> None:
        self.path = path
        self._content = content
        self._annotations: dict[str, list[Entry]] = defaultdict(list)
        with self._naming_damage():
            images = coco_images(content)
            self._groups = list(titled_groups(content, images))
            self._videos = {coco_id(video['id']): video for video in content.get('videos') or ()}
            self.has_videos = any(video_id_of(image) is not None for image in images.values())
            for annotation in content.get('annotations') or ():
                image_id = coco_id(annotation['image_id'])
                if image_id not in images:
                    raise InputError(f'It has a box of image {image_id}; list that image, or remove the box.')
                self._annotations[image_id].append(annotation)
        if not images:
            raise InputError(f'{path} lists no pictures. Check the file.')

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            with naming_errors(self.path):
                yield
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f'{self.path} is not COCO JSON: an entry lacks {error}. Export it again.') from error
        except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
            raise InputError(f'{self.path} is not COCO JSON: {error}. Export it again.') from error

    def classes(self, skip: Sequence[str]) -> list[str]:
        """Give the names of the categories in the order of their ids, without those in ``skip``."""
        if 'annotations' not in self._content:
            return []
        with self._naming_damage():
            names = {class_key(name): name for name in coco_categories(self._content).values()}
        skipped = {class_key(name) for name in skip}
        return [name for key, name in names.items() if key not in skipped]

    def stated_size(self) -> Size | None:
        """Give the size that the file states for its first picture."""
        _, group = self._groups[0]
        with self._naming_damage():
            return stated_size_of(group[0])

    def footage(
        self, folders: Sequence[Path], fps: float | None, options: LabelOptions, ledger: Ledger
    ) -> list[Footage]:
        """Give every video and still. Their files are looked for in ``folders``."""
        found = []
        names: set[str] = set()
        with self._naming_damage():
            for title, group in self._groups:
                name = title.stem
                while name.casefold() in names:
                    name = f'{name}_{len(names)}'
                ledger.enter(RENAMED, name != title.stem)
                names.add(name.casefold())
                group = in_frame_order(group, name, self.path)
                source, pictures, numbers = self._open(title, group, folders, fps)
                pictures = pictures.as_labelled(stated_size_of(group[0]) or options.label_size, ledger)
                size = options.label_size or stated_size_of(group[0]) or pictures.size
                labels = self._labels(name, group, numbers, pictures, size, options, ledger)
                found.append(Footage(name, source, pictures, size, labels))
        return found

    def labels_of_video(
        self, name: str, pictures: Pictures, size: Size, options: LabelOptions, ledger: Ledger
    ) -> Labels | None:
        """Give the labels of the file's only video, or of the one called ``name``."""
        with self._naming_damage():
            groups = [group for title, group in self._groups if len(self._groups) == 1 or title.stem == name]
            if len(groups) != 1:
                raise InputError(f'It has {len(self._groups)} videos, and {len(groups)} of them are called {name}.')
            return self._labels(name, groups[0], self._frame_ids(groups[0]), pictures, size, options, ledger)

    def _find(self, file: Path, folders: Sequence[Path]) -> Path:
        for folder in folders:
            if (folder / file).is_file():
                return folder / file
        raise MissingInputError(
            f'{self.path} lists {file}, which is not in {folders[0]}. Give the folder of the pictures as the source, '
            'and this file as --labels.'
        )

    @staticmethod
    def _frame_ids(group: list[Entry]) -> list[int]:
        numbers = [frame_id_of(image) for image in group]
        stated = [each for each in numbers if each is not None]
        if len(stated) < len(group):
            return list(range(len(group)))
        return stated

    def _open(
        self, title: Path, group: list[Entry], folders: Sequence[Path], fps: float | None
    ) -> tuple[Path, Pictures, list[int] | None]:
        """Give the source and its pictures. For a video file, also give the number that each entry states."""
        if title.suffix.lower() in VIDEO_SUFFIXES and any((folder / title).is_file() for folder in folders):
            path = self._find(title, folders)
            return path, open_pictures(path, fps), self._frame_ids(group)
        files = [self._find(relative_path(image.get('file_name', str(title))), folders) for image in group]
        if len(files) == 1:
            return files[0], pictures_from_files(files), None
        video = self._videos.get(video_id_of(group[0]) or '', {})
        rate = fps or number(video.get('fps') or video.get('frame_rate') or 0, 'fps')
        if rate <= 0:
            raise InputError(f'It does not say how many pictures a second {title} has. Give --fps.')
        return files[0].parent, pictures_from_files(files, rate, numbers=frames_since_first(group)), None

    def _labels(
        self,
        name: str,
        group: list[Entry],
        numbers: list[int] | None,
        pictures: Pictures,
        size: Size,
        options: LabelOptions,
        ledger: Ledger,
    ) -> Labels | None:
        """Read one video's entries as a file of their own, whose pictures are named by their numbers."""
        if 'annotations' not in self._content or not any(map(is_labelled, group)):
            return None
        count_from = options.count_from or 0
        if numbers is None:
            numbers = list(range(len(group)))
            count_from = 0
        annotations = []
        for image in group:
            annotations += self._annotations.get(coco_id(image['id']), [])
        images = [dict(image, file_name=f'{each:06d}') for image, each in zip(group, numbers)]
        content = dict(images=images, annotations=annotations, categories=self._content['categories'])
        table = PictureTable.of(name, size, pictures.times)
        drawn = read_coco_parts([content], table, Hints(ledger, options.skip, 'stretch', count_from=count_from))
        return to_labels(drawn, table, self.path, options)
