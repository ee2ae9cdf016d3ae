"""Label Studio's JSON: a task for each picture, or one for a video. Boxes are in percent, and frames count from 1."""

import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from mmevent.errors import InputError
from mmevent.labelling.drawn import Box, Corners, Drawn, number, rotated
from mmevent.labelling.frame_table import FrameTable

_SIDES = ('x', 'y', 'width', 'height')
_VIDEO = re.compile(r'.*\.(mp4|webm|mov|mkv|avi)', re.IGNORECASE)
_PICTURE = re.compile(r'.*\.(png|jpe?g)', re.IGNORECASE)


def _corners(value: dict[str, Any], table: FrameTable, drawn: Drawn) -> Corners:
    x, y, width, height = (number(value[side], side) * size / 100 for side, size in zip(_SIDES, 2 * table.shown_size))
    if degrees := number(value.get('rotation') or 0, 'rotation'):
        drawn.notes['rotated boxes taken as the box around them'] += 1
    return rotated((x, y, x + width, y + height), degrees, (x, y))


def _label(result: dict[str, Any]) -> str:
    names = result['value'].get('rectanglelabels') or result['value'].get('labels')
    if not names:
        raise InputError(f'The region {result.get("id")} has no label. Give it one, and export again.')
    return str(names[0])


def _track(result: dict[str, Any], otherwise: int) -> int:
    """Label Studio's ids are random text. Those that we wrote hold ours."""
    found = re.match(r'track_(\d+)_', str(result.get('id')))
    return int(found[1]) if found else otherwise


def _read_track(result: dict[str, Any], track: int, table: FrameTable, drawn: Drawn) -> None:
    value, count = result['value'], len(table.times)
    # It counts frames at the rate in its own settings, which is 24 a second unless someone changed it.
    stated = number(value.get('framesCount') or count, 'framesCount')
    duration = number(value.get('duration') or count * table.period / 1e6, 'duration')
    if abs(duration - count * table.period / 1e6) > 2 * table.period / 1e6 and abs(stated - count) > 1:
        raise InputError(f'Its video lasts {duration:g} s, unlike that of frames.json. Give the right frames.json.')
    rate = 1 if abs(stated - count) <= 1 else count / stated
    keys: list[Box] = []
    for key in sorted(value['sequence'], key=lambda key: number(key['frame'], 'frame')):
        frame = number(key['frame'])
        if rate != 1:
            frame = min(round((frame - 1) * rate) + 1, count)
            drawn.notes["key frames moved from Label Studio's frame rate to the video's"] += 1
        keys.append(Box(table.time_of(frame, 1), _corners(key, table, drawn), _label(result), track))
        if not number(key.get('enabled', True), 'enabled'):
            drawn.add_track(keys, table.times)
            keys = []
    drawn.add_track(keys, table.times, table.times[-1] + 1)


def _results(task: dict[str, Any], drawn: Drawn) -> list[dict[str, Any]] | None:
    """Of the latest annotation. None if the task was skipped, or never opened."""
    if 'annotations' not in task and 'predictions' not in task:
        raise InputError("It is not Label Studio's full JSON. Export as JSON, and not as JSON-MIN.")
    done = [each for each in task.get('annotations') or () if not each.get('was_cancelled')]
    if len(done) > 1:
        drawn.notes['tasks with several annotations, of which the last was taken'] += 1
    if not done:
        drawn.notes['tasks that nobody submitted, left unlabelled'] += 1
    return done[-1]['result'] if done else None


def read_label_studio(tasks: list[dict[str, Any]], table: FrameTable) -> Drawn:
    drawn = Drawn('Label Studio')
    videos: dict[str, list[dict[str, Any]]] = {}
    for task in tasks:
        if (results := _results(task, drawn)) is None:
            continue
        sources = [str(value).partition('?X-')[0] for value in (task.get('data') or {}).values()]
        picture = next(filter(_PICTURE.fullmatch, sources), None)
        if picture is None or any('sequence' in result['value'] for result in results):
            videos[next(filter(_VIDEO.fullmatch, sources), str(len(videos)))] = results
        elif (time := drawn.see_picture(picture, table)) is not None:
            for result in results:
                if 'height' in result['value'] and result['value'].keys() & {'rectanglelabels', 'labels'}:
                    corners = _corners(result['value'], table, drawn)
                    drawn.boxes.append(Box(time, corners, _label(result), _track(result, 0)))
                elif result['type'] != 'rectangle':  # That comes with a result of the type 'labels'.
                    drawn.notes[f'results of the type {result["type"]}, left out'] += 1
    ours = re.compile(rf'(.*[/=])?([0-9a-f]{{8}}-)?{re.escape(table.recording.replace(" ", "_"))}\.\w+')
    chosen = [results for name, results in videos.items() if len(videos) == 1 or ours.fullmatch(name)]
    if videos and len(chosen) != 1:
        raise InputError(
            f'It has {len(videos)} videos, and {len(chosen)} are named {table.recording}. Export just one.'
        )
    if len(videos) == 1 and _VIDEO.fullmatch(name := next(iter(videos))):
        table.question_video(name)
    for results in chosen:
        drawn.seen.update(table.times)
        regions = [result for result in results if 'sequence' in result['value']]
        first_free = max((_track(result, 0) for result in regions), default=0) + 1
        for position, result in enumerate(regions, first_free):
            _read_track(result, _track(result, position), table, drawn)
    return drawn


def _percent(box: Box, table: FrameTable) -> dict[str, float]:
    sides = {side: 100 * value / size for side, value, size in zip(_SIDES, box.xywh, 2 * table.shown_size)}
    return dict(sides, rotation=0)


def write_label_studio(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    """The names of the controls are those of Label Studio's own templates."""
    tasks = []
    if table.video:
        results: list[dict[str, Any]] = []
        for position, runs in enumerate(drawn.tracks(table)):
            sequence = [
                dict(_percent(box, table), frame=table.frame_at[box.time] + 1, enabled=box is not run[-1])
                for run in runs
                for box in run
            ]
            value = dict(sequence=sequence, labels=[runs[0][0].label], framesCount=len(table.times))
            name = f'track_{runs[0][0].track}_{position}'
            results.append(dict(id=name, type='videorectangle', from_name='box', to_name='video', value=value))
        tasks.append(dict(data=dict(video=_served(table.video)), annotations=[dict(result=results)]))
    for time, boxes in () if table.video else drawn.by_time().items():
        frame, (width, height) = table.frame_at[time], table.shown_size
        common: dict[str, Any] = dict(type='rectanglelabels', from_name='label', to_name='image')
        results = [
            common
            | dict(
                id=f'track_{box.track}_{frame}_{position}',
                original_width=width,
                original_height=height,
                value=dict(_percent(box, table), rectanglelabels=[box.label]),
            )
            for position, box in enumerate(boxes)
        ]
        tasks.append(dict(data=dict(image=_served(table.picture_name(frame))), annotations=[dict(result=results)]))
    return json.dumps(tasks)


def _served(name: str) -> str:
    return f'/data/local-files/?d={quote(name)}'
