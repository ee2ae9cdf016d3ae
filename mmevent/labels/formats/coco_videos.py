"""Where the files of a COCO or COCO-VID dataset lie, and which of its pictures make one video."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mmevent.labels.formats.coco_json import Entry, coco_id
from mmevent.utils.errors import InputError, MissingInputError

VIDEO_SUFFIXES = ('.avi', '.mkv', '.mov', '.mp4', '.webm')
USUAL_FILES = ('annotations/{}.json', 'annotations/instances_{}.json', '{}.json', '{}/_annotations.coco.json')


def files_of_splits(root: Path) -> dict[str, Path]:
    """Find the file of each split below ``root``, in the usual places."""
    files: dict[str, Path] = {}
    for pattern in USUAL_FILES:
        for path in sorted(root.glob(pattern.format('[!.]*'))):
            if b'"images"' not in path.read_bytes():
                continue
            if path.name.startswith('_'):  # Roboflow's file lies in the folder of its split.
                files.setdefault(path.parent.name, path)
            else:
                files.setdefault(path.stem.removeprefix('instances_'), path)
    return files


def usual_prefixes(split: str) -> list[str]:
    """Give the folders, below the root, from which the file names of a split may start."""
    return [split, f'images/{split}', 'images', '']


def video_id_of(image: Entry) -> str | None:
    """Give the id of the video that a picture belongs to, if any."""
    if image.get('video_id') in (None, -1):
        return None
    return coco_id(image['video_id'])


def relative_path(name: str) -> Path:
    return Path(name.replace('\\', '/'))


def frame_id_of(image: Entry) -> int | None:
    number = image.get('frame_id', image.get('frame_index'))
    if number is None:
        return None
    return int(coco_id(number))


def stated_size_of(image: Entry) -> tuple[int, int] | None:
    if not image.get('width'):
        return None
    return int(coco_id(image['width'])), int(coco_id(image['height']))


def titled_groups(content: Entry, images: dict[str, Entry]) -> Iterator[tuple[Path, list[Entry]]]:
    """Give the title and the pictures of each recording: those of one video, or one picture that is in none."""
    videos = {coco_id(video['id']): video for video in content.get('videos') or ()}
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for image_id, image in images.items():
        video_id = video_id_of(image)
        if video_id is None:
            groups['image', image_id].append(image)
        else:
            groups['video', video_id].append(image)
    for (kind, key), group in groups.items():
        if kind == 'image':
            title = group[0]['file_name']
        else:
            video = videos.get(key, {})
            title = video.get('file_name') or video.get('name') or f'video_{key}'
        yield relative_path(title), group


def in_frame_order(images: list[Entry], name: str, path: Path) -> list[Entry]:
    """Sort the pictures by ``frame_id``. Unless each has one, they stay in the file's order."""
    numbers = [frame_id_of(image) for image in images]
    if None in numbers:
        return images
    if len(set(numbers)) < len(numbers):
        raise InputError(f'{path}: the video {name} has a frame_id twice. Give each frame its own.')
    return sorted(images, key=lambda image: frame_id_of(image) or 0)


def frames_since_first(images: list[Entry]) -> list[int]:
    """Count the frames from the first of these sorted pictures to each, with those that ``frame_id`` skips."""
    numbers = [frame_id_of(image) for image in images]
    stated = [number for number in numbers if number is not None]
    if len(stated) < len(images):
        return list(range(len(images)))
    return [number - stated[0] for number in stated]


def folder_with(file: Path, folders: list[Path], path: Path) -> Path:
    for folder in folders:
        if (folder / file).is_file():
            return folder
    raise MissingInputError(f'{path} lists {file}, which is not in {folders[0]}. Set img_prefix.')
