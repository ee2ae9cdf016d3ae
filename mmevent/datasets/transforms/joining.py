"""Making one clip of several: of their events or frames, their boxes and their layers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mmevent.datasets.box_table import BoxTable, set_instances
from mmevent.datasets.buffer_pool import allocate
from mmevent.datasets.layers import Layer, replace_layers
from mmevent.datasets.sources import IGNORED_LABEL
from mmevent.datasets.transforms.base import UNLABELLED_REGIONS, Clip, Stage, labelled_frames
from mmevent.datasets.transforms.rendering import apply_pending
from mmevent.events import Size
from mmevent.events.content import PICTURES
from mmevent.representations import Geometry, Representation
from mmevent.representations.binned import Binned
from mmevent.representations.joined_events import PlacedEvents, join_events
from mmevent.runtime.picture_input import PICTURE_LAYER
from mmevent.structures import LABEL_MAP, SAME_POLARITY
from mmevent.utils.errors import InputError

TRACKS_OF_A_CLIP = 2**32
"""A label file's track ids are below this. Each further clip adds it to its own."""

Mix = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Partner(NamedTuple):
    """Another clip of the dataset, at the same step of the pipeline.

    Attributes:
        clip: Its dict, or None if its recording has not begun yet or is over.
        frames: The frames of the asking clip for which it has frames. It has no padding.
        rng: For what is drawn for this partner only. Other draws then do not depend on whether it is there.
    """

    clip: Clip | None
    frames: slice
    rng: np.random.Generator


class Tile(NamedTuple):
    """A clip, the joined frames that show it, and the corners x1, y1, x2, y2 that its frames fill there."""

    clip: Clip | None
    frames: slice
    area: tuple[int, int, int, int]


def join(tiles: Sequence[Tile], size: Size, step: object, is_overlaid: bool) -> Clip:
    """Give the clip of ``size`` that shows all tiles. It is the first tile's in all else, such as its index.

    Args:
        tiles: The clip itself, and then its partners.
        size: The joined (width, height).
        step: The transform, which messages name.
        is_overlaid: Whether the partners lie on the first tile, and not beside it.
    """
    name = type(step).__name__
    assert tiles[0].clip is not None
    joined = dict(tiles[0].clip)
    shown = [(tile, tile.clip) for tile in tiles if tile.clip is not None]
    for _, clip in shown:
        if clip['stage'] is not joined['stage']:
            raise InputError(
                f'{name} cannot join {_describe(joined)} and {_describe(clip)}. Put it after RenderClip, or give each '
                'kind of recording a dataset of its own.'
            )
    if joined['stage'] is Stage.EVENTS:
        parts = []
        for tile, clip in shown:
            events = clip['events'].with_polarity(clip['polarity'])
            parts.append(PlacedEvents(events, clip['geometry'], tile.area[:2], tile.frames.start))
        # Time bins divide the joined window, so a shorter one would have all its events in the last of them.
        representation = joined.get('coming_representation')
        stretch = representation is None or isinstance(representation, Binned)
        joined['events'] = join_events(parts, tiles[0].frames.stop, allocate, stretch)
    else:
        joined['frames'] = _join_frames(shown, size, step, is_overlaid)

    left, top, _, _ = tiles[0].area
    matrix = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]]) @ joined['geometry'].matrix
    clips_before = joined.get('joined_clips', 1)
    joined.update(
        geometry=Geometry.identity(size, matrix),
        polarity=SAME_POLARITY,
        value_changes=(),
        dropped_events=sum(clip['dropped_events'] for _, clip in shown),
        joined_clips=clips_before + len(tiles) - 1,
    )
    set_instances(joined, _join_boxes(tiles, clips_before))
    joined['labelled'], joined[UNLABELLED_REGIONS] = _join_labelled(tiles, is_overlaid)
    replace_layers(joined, _join_layers(shown, size, name, is_overlaid))
    return joined


def _describe(clip: Clip) -> str:
    return f'{clip["recording"].name}, which has {clip["stage"].value},'


def _moved_to(tile: Tile, table: BoxTable) -> BoxTable:
    corner = np.array(tile.area[:2] * 2, np.float32)
    return table.replace(boxes=table['boxes'] + corner, box_frames=table['box_frames'] + tile.frames.start)


def _join_boxes(tiles: Sequence[Tile], clips_before: int) -> BoxTable:
    tables = []
    for number, tile in enumerate(tiles):
        if tile.clip is not None:
            table = _moved_to(tile, tile.clip['instances'])
            if number:
                table = table.replace(track_ids=table['track_ids'] + (clips_before + number - 1) * TRACKS_OF_A_CLIP)
            tables.append(table)
    return BoxTable.concatenate(tables)


def _join_labelled(tiles: Sequence[Tile], is_overlaid: bool) -> tuple[np.ndarray, BoxTable]:
    """Tell which frames are labelled in any tile, and where those frames are not."""
    labelled = np.zeros((len(tiles), tiles[0].frames.stop), bool)
    tables = []
    for row, tile in zip(labelled, tiles):
        if tile.clip is not None:
            row[tile.frames] = labelled_frames(tile.clip)
            if UNLABELLED_REGIONS in tile.clip:
                tables.append(_moved_to(tile, tile.clip[UNLABELLED_REGIONS]))
    in_any = np.logical_or.reduce(labelled)
    lacking = in_any & ~labelled
    if is_overlaid:  # Without a frame, a partner hides no object.
        for row, tile in zip(lacking, tiles):
            row[: tile.frames.start] = False
            row[tile.frames.stop :] = False
    areas = [tile.area for tile in tiles]
    masks = list(lacking.copy())
    # A query is left out if it lies mostly in one region. So two tiles side by side make one, which has no seam.
    for first, second in combinations(np.flatnonzero(lacking.any(axis=1)), 2):
        both = _rectangle_of(areas[first], areas[second])
        if both is not None:
            areas.append(both)
            masks.append(lacking[first] & lacking[second])
            masks[first] &= ~masks[-1]
            masks[second] &= ~masks[-1]
    regions, frames = np.nonzero(masks)
    tables.append(BoxTable(boxes=np.array(areas, np.float32)[regions], box_frames=frames))
    return in_any, BoxTable.concatenate(tables)


def _rectangle_of(first: Sequence[int], second: Sequence[int]) -> tuple[int, int, int, int] | None:
    """Give the rectangle that two areas fill side by side, if they do."""
    is_row = first[1::2] == second[1::2] and (first[2] == second[0] or second[2] == first[0])
    is_column = first[0::2] == second[0::2] and (first[3] == second[1] or second[3] == first[1])
    if not (is_row or is_column):
        return None
    return min(first[0], second[0]), min(first[1], second[1]), max(first[2], second[2]), max(first[3], second[3])


def _paste(
    parts: Sequence[tuple[Tile, np.ndarray]], length: int, size: Size, fill: float, mix: Mix | None, what: str
) -> np.ndarray:
    """Put each (T, ..., H, W) array at its tile's place. With ``mix``, the later ones are mixed with what is there."""
    shapes = {values.shape[1:-2] for _, values in parts}
    if len(shapes) > 1:
        raise InputError(f'The clips to be joined differ in the channels of {what}: {sorted(shapes)}. Make them alike.')
    target = allocate((length, *shapes.pop(), size[1], size[0]), np.result_type(*(values for _, values in parts)))
    target.fill(fill)
    for number, (tile, values) in enumerate(parts):
        left, top, right, bottom = tile.area
        place = target[tile.frames, ..., top:bottom, left:right]
        values = values[: len(place)]
        if mix is not None and number:
            values = mix(place, values)
        place[:] = values
    return target


def _join_frames(shown: Sequence[tuple[Tile, Clip]], size: Size, step: object, is_overlaid: bool) -> np.ndarray:
    _, own = shown[0]
    representation = own['representation'] or own.get('coming_representation')
    parts = [(tile, apply_pending(dict(clip, representation=representation), step)) for tile, clip in shown]
    mix: Mix | None = None
    if is_overlaid and own['recording'].content == PICTURES:
        mix = _mean
    elif is_overlaid:
        if representation is None:
            raise InputError(f'{type(step).__name__} must know what stored frames hold. Give RenderClip their kind.')
        mix = partial(_as_if_one_sensor, representation)
    return _paste(parts, own['clip_length'], size, 0, mix, 'their frames')


def _mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype.kind == 'f':
        return (first + second) / 2
    return (first >> 1) + (second >> 1) + ((first | second) & 1)


def _as_if_one_sensor(representation: Representation, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give about the frames that the events of both would have made."""
    if representation.holds_ages:
        return np.maximum(first, second)
    if first.dtype.kind == 'f':
        total = first + second
    else:
        limits = np.iinfo(first.dtype)
        total = np.add(first, second, dtype=f'i{min(2 * first.itemsize, 8)}').clip(limits.min, limits.max)
    if representation.value_limits:
        total = total.clip(*representation.value_limits)
    return total


def _mix_pictures(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The last channel is the freshness. A picture of only one scene would deny the other's objects, so it goes."""
    freshness = np.minimum(first[:, -1:], second[:, -1:])
    return np.concatenate([_mean(first[:, :-1], second[:, :-1]) * (freshness > 0), freshness], axis=1)


def _mix_label_maps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(first == second, first, IGNORED_LABEL)


_LAYER_MIXES: dict[str, Mix] = {PICTURE_LAYER: _mix_pictures, LABEL_MAP: _mix_label_maps}


def _join_layers(shown: Sequence[tuple[Tile, Clip]], size: Size, step: str, is_overlaid: bool) -> dict[str, Layer]:
    examples: dict[str, Layer] = {}
    for _, clip in shown:
        for name, layer in clip['layers'].items():
            examples.setdefault(name, layer)
    length = shown[0][1]['clip_length']
    layers = {}
    for name, example in examples.items():
        parts = []
        for tile, clip in shown:
            if name in clip['layers']:
                parts.append((tile, clip['layers'][name].values))
            else:
                left, top, right, bottom = tile.area
                like = example.values
                shape = (length, *like.shape[1:-2], bottom - top, right - left)
                parts.append((tile, np.full(shape, example.fill, like.dtype)))
        mix = None
        if is_overlaid:
            if name not in _LAYER_MIXES:
                raise InputError(
                    f'{step} cannot tell what the layer {name!r} is where two scenes lie on each other. It mixes only '
                    'pictures and label maps. Use ClipMosaic, which keeps any layer.'
                )
            mix = _LAYER_MIXES[name]
        values = _paste(parts, length, size, example.fill, mix, f'the layer {name!r}')
        layers[name] = Layer(values, example.fill, example.as_input)
    return layers
