"""Label Studio's JSON: a task for each picture, or one for a video. Boxes are in percent, and frames count from 1."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.outlines import NO_BOX, Corners, around_brush, around_ellipse, around_points
from mmevent.labels.formats.tool_labels import FOREIGN, TAGS, Drawn, Hints
from mmevent.labels.formats.values import number, whole
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import NEVER, Reason

Entry = dict[str, Any]
_SIDES = ('x', 'y', 'width', 'height')
_GEOMETRY = ('x', 'y', 'points', 'vertices', 'rle', 'sequence', 'imageDataURL')
_ABOUT_A_REGION = ('choices', 'textarea', 'rating', 'number', 'taxonomy', 'datetime', 'timelinelabels')
_VIDEO = re.compile(r'.*\.(mp4|webm|mov|mkv|avi)', re.IGNORECASE)
_PICTURE = re.compile(r'.*\.(png|jpe?g|bmp|webp|tiff?)', re.IGNORECASE)
_OUR_ID = re.compile(r'track_(\d+)_')

UNSUBMITTED = Reason('tasks', 'dropped', 'that nobody submitted', NEVER)
EARLIER_ANNOTATIONS = Reason('annotations', 'dropped', 'before the last of their task', NEVER)
RELATIONS = Reason('relations', 'dropped', 'between regions', NEVER)
OTHER_VIDEOS = Reason('videos', 'dropped', 'of other recordings', NEVER)
RETIMED = Reason('key frames', 'moved', "from Label Studio's frame rate to the video's", NEVER)
SHOWN_AT_ANOTHER_RATE = Reason(
    'tracks',
    'moved',
    'back to the frames on which they were exported, since Label Studio showed them at another frame rate',
    advice='Corrections to them may be on the wrong frames.',
)
CUT = Reason('boxes', 'cut', 'to the picture, as Label Studio asks', NEVER)


class _Region(NamedTuple):
    """A shape with its class, which is empty if it has none."""

    result: Entry
    label: str


def frame_rate_setting(table: FrameTable) -> str:
    """A sentence on the setting without which Label Studio counts 24 frames a second."""
    return f'Set frameRate="{1e6 / table.period:.6g}" in the <Video> tag of the project in Label Studio.'


def _label(results: Sequence[Entry]) -> str:
    """Give the first class that these results name, or '' if there is none."""
    for result in results:
        for key, names in result['value'].items():
            if not key.endswith('labels') or not names:
                continue
            if isinstance(names, str):
                return names
            return str(names[0])
    return ''


def _regions(results: Sequence[Entry]) -> list[_Region]:
    """Group results into regions. Each control that says something about one repeats its id and its shape."""
    groups: dict[object, list[Entry]] = {}
    for position, result in enumerate(results):
        shape = {key: result['value'][key] for key in _GEOMETRY if key in result['value']}
        if shape and result.get('type') not in _ABOUT_A_REGION:
            groups.setdefault((result.get('id', position), json.dumps(shape)), []).append(result)
    return [_Region(group[0], _label(group)) for group in groups.values()]


def _tags(results: Sequence[Entry], regions: Sequence[_Region]) -> list[tuple[Entry, str]]:
    """The value and the name of each result that is about no region."""
    shapes = {id(region.result) for region in regions}
    region_ids = {region.result.get('id') for region in regions} - {None}
    tags = []
    for result in results:
        if id(result) not in shapes and result.get('id') not in region_ids:
            choices = result['value'].get('choices') or [_label([result]) or result.get('from_name', '')]
            tags.append((result['value'], str(choices[0])))
    return tags


def _corners(value: Entry, size: Sequence[float], drawn: Drawn) -> Corners:
    """The box around a shape, in the pixels of a picture of ``size``."""

    def pixels(x: Any, y: Any) -> tuple[float, float]:
        return number(x, 'x') * size[0] / 100, number(y, 'y') * size[1] / 100

    if 'rle' in value:
        return drawn.outline(around_brush(value['rle'], int(size[0])), 'masks')
    if 'points' in value:
        return drawn.outline(around_points([pixels(*point) for point in value['points']]), 'polygons')
    if 'vertices' in value:
        return drawn.outline(around_points([pixels(each['x'], each['y']) for each in value['vertices']]), 'polygons')
    if 'radiusX' in value:
        centre = pixels(value['x'], value['y'])
        radii = pixels(value['radiusX'], value['radiusY'])
        degrees = number(value.get('rotation') or 0, 'rotation')
        return drawn.outline(around_ellipse(*centre, *radii, degrees), 'ellipses')
    if 'height' not in value:
        return NO_BOX
    x, y = pixels(value['x'], value['y'])
    width, height = pixels(value['width'], value['height'])
    left, right = sorted([x, x + width])
    top, bottom = sorted([y, y + height])
    return drawn.turned((left, top, right, bottom), value.get('rotation'), (x, y))


def _our_track(result: Entry) -> int | None:
    """Give the track id that our export put in a region's id. Label Studio's own ids are random text."""
    found = _OUR_ID.match(str(result.get('id')))
    if not found:
        return None
    return int(found[1])


def _stated_count(value: Entry, table: FrameTable) -> float:
    """How many frames Label Studio took the video to have. It counts 24 a second unless someone changed that."""
    if value.get('framesCount'):
        return number(value['framesCount'], 'framesCount')
    seconds = [number(key.get('time') or 0, 'time') for key in value['sequence']]
    if seconds and min(seconds) > 0:
        rates = [number(key['frame'], 'frame') / second for key, second in zip(value['sequence'], seconds)]
        if max(rates) < 1.01 * min(rates):
            return rates[-1] * len(table.times) * table.period / 1e6
    return len(table.times)


def _frame_scale(value: Entry, table: FrameTable) -> float:
    """The video's frames for each frame that Label Studio counted."""
    count = len(table.times)
    stated = _stated_count(value, table)
    if abs(stated - count) <= 1:
        return 1
    expected = count * table.period / 1e6
    duration = number(value.get('duration') or expected, 'duration')
    if abs(duration - expected) > 2 * table.period / 1e6 or stated <= 0:
        raise table.another_duration(duration)
    return count / stated


def _scaled(frame: float, scale: float, table: FrameTable) -> float:
    if scale == 1:
        return frame
    return min(round((frame - 1) * scale) + 1, len(table.times))


def _read_track(region: _Region, track_id: int, table: FrameTable, drawn: Drawn) -> None:
    value = region.result['value']
    sequence = sorted(value['sequence'], key=lambda key: number(key['frame'], 'frame'))
    scale = _frame_scale(value, table)
    is_ours = _our_track(region.result) is not None
    if scale != 1 and is_ours and all(number(key['frame']) <= len(table.times) for key in sequence):
        # Label Studio keeps the frame numbers that it is given, whatever its rate.
        drawn.ledger.enter(SHOWN_AT_ANOTHER_RATE, detail=frame_rate_setting(table))
        scale = 1
    if scale != 1:
        drawn.ledger.enter(RETIMED, len(sequence))
    keys: list[Box] = []
    for key in sequence:
        time = table.time_of(_scaled(number(key['frame']), scale, table), 1)
        keys.append(Box(time, _corners(key, table.shown_size, drawn), region.label, track_id))
        if not number(key.get('enabled', True), 'enabled'):
            drawn.add_track(keys, table.times)
            keys = []
    drawn.add_track(keys, table.times, table.times[-1] + 1)


def _read_video(results: list[Entry], table: FrameTable, drawn: Drawn) -> None:
    drawn.seen.update(table.times)
    regions = _regions(results)
    first_free = max((_our_track(region.result) or 0 for region in regions), default=0) + 1
    for position, region in enumerate(regions, first_free):
        if 'sequence' not in region.result['value']:
            raise InputError(f'The region {region.result.get("id")} of the video has no frames. Export it again.')
        track_id = _our_track(region.result)
        if track_id is None:
            track_id = position
        _read_track(region, track_id, table, drawn)
    scale = 1.0
    if regions:
        scale = _frame_scale(regions[0].result['value'], table)
    for value, name in _tags(results, regions):
        if not value.get('ranges'):  # It is about the whole video, and says nothing about any one frame.
            drawn.ledger.enter(TAGS)
        for span in value.get('ranges') or ():
            first = int(_scaled(whole(span['start'], 'start'), scale, table))
            last = int(_scaled(whole(span['end'], 'end'), scale, table))
            for time in table.times[max(first - 1, 0) : last]:
                drawn.leave_out(time, name, TAGS)


def _read_picture(name: str, results: list[Entry], table: FrameTable, drawn: Drawn) -> None:
    time = drawn.see_picture(name, table)
    if time is None:
        return
    regions = _regions(results)
    for result, label in regions:
        width = number(result.get('original_width') or table.shown_size[0], 'original_width')
        height = number(result.get('original_height') or table.shown_size[1], 'original_height')
        corners = drawn.on_sensor(_corners(result['value'], (width, height), drawn), (width, height), table)
        drawn.add(Box(time, corners, label, _our_track(result) or 0))
    for _, tag in _tags(results, regions):
        drawn.leave_out(time, tag, TAGS)


def _results(task: Entry, drawn: Drawn) -> list[Entry] | None:
    """The results of the latest annotation, or None if the task was skipped or never opened."""
    if 'annotations' not in task and 'predictions' not in task:
        raise InputError("It is not Label Studio's full JSON. Export as JSON, and not as JSON-MIN.")
    done = [each for each in task.get('annotations') or () if not number(each.get('was_cancelled') or 0)]
    if not done:
        drawn.ledger.enter(UNSUBMITTED)
        return None
    drawn.ledger.enter(EARLIER_ANNOTATIONS, len(done) - 1)
    results = [result for result in done[-1]['result'] if result.get('type') != 'relation']
    drawn.ledger.enter(RELATIONS, len(done[-1]['result']) - len(results))
    return results


def _choose_video(videos: list[tuple[str, list[Entry]]], table: FrameTable, drawn: Drawn) -> list[Entry]:
    if len(videos) == 1:
        name, results = videos[0]
        if name:
            table.question_video(name)
        return results
    chosen = [results for name, results in videos if table.is_video(name)]
    if len(chosen) != 1:
        raise InputError(
            f'It has {len(videos)} videos, and {len(chosen)} are named {table.recording}. Export just one.'
        )
    drawn.ledger.enter(OTHER_VIDEOS, len(videos) - 1)
    return chosen[0]


def _file_of(task: Entry, pattern: re.Pattern[str]) -> str:
    """Give the first address in a task's data that fits ``pattern``, or '' if there is none."""
    for value in task.get('data', {}).values():
        # A cloud's address ends in a signature. That of local storage has the name after "?d=".
        address = re.sub(r'\?(?!d=|fileuri=).*', '', str(value)).strip()
        if pattern.fullmatch(address):
            return address
    return ''


def read_label_studio(tasks: list[Entry], table: FrameTable, hints: Hints | None = None) -> Drawn:
    """Read the tasks of one export. Of each, only the latest annotation that was submitted counts."""
    drawn = Drawn('Label Studio', hints=hints)
    videos = []
    for task in tasks:
        results = _results(task, drawn)
        if results is None:
            continue
        picture = _file_of(task, _PICTURE)
        video = _file_of(task, _VIDEO)
        if any('sequence' in result['value'] for result in results) or (video and not picture):
            videos.append((video, results))
        elif picture:
            _read_picture(picture, results, table, drawn)
        else:
            drawn.ledger.enter(FOREIGN)
    if videos:
        _read_video(_choose_video(videos, table, drawn), table, drawn)
    return drawn.finish()


def _percent(box: Box, table: FrameTable, drawn: Drawn) -> dict[str, float]:
    """Give a box's sides in percent of the picture. Label Studio takes none over 100."""
    width, height = table.shown_size
    limits = width, height, width, height
    if any(value > limit for value, limit in zip(box.xywh, limits)):
        left, top, right, bottom = (min(max(value, 0), limit) for value, limit in zip(box.corners, limits))
        box = box._replace(corners=(left, top, right, bottom))
        drawn.ledger.enter(CUT)
    sides = {side: 100 * value / limit for side, value, limit in zip(_SIDES, box.xywh, limits)}
    return dict(sides, rotation=0)


def _video_task(video: str, drawn: Drawn, table: FrameTable) -> Entry:
    results = []
    for position, runs in enumerate(drawn.tracks(table)):
        sequence = []
        for run in runs:
            for box in run:
                frame = table.frame_at[box.time] + 1
                when = dict(frame=frame, time=frame * table.period / 1e6, enabled=box is not run[-1])
                sequence.append(_percent(box, table, drawn) | when)
        count = len(table.times)
        first = runs[0][0]
        value = dict(sequence=sequence, labels=[first.label], framesCount=count, duration=count * table.period / 1e6)
        name = f'track_{first.track_id}_{position}'
        results.append(dict(id=name, type='videorectangle', from_name='box', to_name='video', value=value))
    return dict(data=dict(video=_served(video)), annotations=[dict(result=results)])


def _picture_task(frame: int, boxes: list[Box], drawn: Drawn, table: FrameTable) -> Entry:
    results = [
        dict(
            type='rectanglelabels',
            from_name='label',
            to_name='image',
            id=f'track_{box.track_id}_{frame}_{position}',
            original_width=table.shown_size[0],
            original_height=table.shown_size[1],
            value=dict(_percent(box, table, drawn), rectanglelabels=[box.label]),
        )
        for position, box in enumerate(boxes)
    ]
    return dict(data=dict(image=_served(table.picture_name(frame))), annotations=[dict(result=results)])


def write_label_studio(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    """Give the JSON of the tasks. The names of the controls are those of Label Studio's own templates."""
    if table.video:
        return json.dumps([_video_task(table.video, drawn, table)])
    frames = drawn.by_time().items()
    return json.dumps([_picture_task(table.frame_at[time], boxes, drawn, table) for time, boxes in frames])


def _served(name: str) -> str:
    return f'/data/local-files/?d={quote(name)}'
