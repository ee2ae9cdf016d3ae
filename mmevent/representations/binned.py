"""Representations that divide a window into time bins.

As in RVT and ReYOLOv8, the bins divide the span from the window's first event to its last, not the window itself.
Events are sorted, so a bin is a run of them: no event needs a division, and one bin's planes stay in the CPU's cache.
"""

import math

import numpy as np

from mmevent.events import Size
from mmevent.events.packed import COORDINATE_MASK, elapsed, first_at, kernel, word_polarity
from mmevent.representations.base import Representation
from mmevent.representations.canvas import place_of
from mmevent.utils.errors import check_choice, check_range
from mmevent.utils.registry import REPRESENTATIONS
from mmevent.utils.typecheck import checked

MAX_BINS = 256
_BATCH = 2048


@kernel
def _span(words: np.ndarray) -> int:
    """Give the microseconds from the first event to the last, and at least 1."""
    if not len(words):
        return 1
    return max(elapsed(words[-1], words[0]), 1)


@kernel
def _bin_edges(words: np.ndarray, bins: int) -> np.ndarray:
    """Find where each of ``bins`` equal bins begins in ``words``, and where the last one ends."""
    edges = np.full(bins + 1, len(words))
    if len(words):
        for b in range(bins):
            edges[b] = first_at(words, words[0], -(-b * _span(words) // bins))
    return edges


@kernel
def _list_cells(words: np.ndarray, places: np.ndarray, off_at: int, on_offset: int, cells: np.ndarray) -> int:
    """Write the cell of each shown event, and return how many there are.

    An unseen event is written too, and overwritten by the next: a branch here would be mispredicted all the time.
    """
    count = np.uint64(0)
    for i in range(len(words)):
        place = place_of(words[i], places)
        cells[count] = place + off_at + word_polarity(words[i]) * on_offset
        count += np.uint64(place >= 0)
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _draw_histogram(words: np.ndarray, places: np.ndarray, planes: np.ndarray, cutoff: int, wrap: bool) -> None:
    bins, pixels = len(planes) // 2, planes.shape[1]
    counts = planes.reshape(-1)
    cells = np.empty(_BATCH, np.uint32)
    edges = _bin_edges(words, bins)
    ceiling = 256 if wrap else cutoff
    for b in range(bins):
        planes[b] = 0
        planes[bins + b] = 0
        overflowing = np.uint8(0)
        for start in range(edges[b], edges[b + 1], _BATCH):
            batch = words[start : min(start + _BATCH, edges[b + 1])]
            for i in range(_list_cells(batch, places, b * pixels, bins * pixels, cells)):
                count = counts[cells[i]]
                counts[cells[i]] = count + (count < ceiling)
                overflowing |= count >= cutoff
        if wrap and overflowing:
            for plane in (planes[b], planes[bins + b]):
                for i in range(pixels):
                    plane[i] = min(plane[i], np.uint8(cutoff))


@kernel
def _list_all_cells(words: np.ndarray, width: int, off_at: int, on_offset: int, cells: np.ndarray) -> int:
    """Do as ``_list_cells`` where the canvas is the sensor itself. Without a table to look in, it compiles to SIMD."""
    for i in range(len(words)):
        address = np.uint32(words[i] >> 32)
        x = address & COORDINATE_MASK
        y = address >> 14 & COORDINATE_MASK
        p = address >> 28 & 1
        cells[i] = off_at + p * on_offset + y * width + x
    return len(words)


@kernel
def _histogram_cells(
    words: np.ndarray, bounds: np.ndarray, places: np.ndarray | None, size: Size, bins: int, cells: np.ndarray
) -> int:
    count = 0
    pixels = size[0] * size[1]
    for frame in range(len(bounds)):
        window = words[bounds[frame, 0] : bounds[frame, 1]]
        edges = _bin_edges(window, bins)
        for b in range(bins):
            run = window[edges[b] : edges[b + 1]]
            off_at = (2 * bins * frame + b) * pixels
            if places is None:
                count += _list_all_cells(run, size[0], off_at, bins * pixels, cells[count:])
            else:
                count += _list_cells(run, places, off_at, bins * pixels, cells[count:])
    return count


class _Counting(Representation):
    def __init__(self, bins: int, cutoff: int | None, overflow: str) -> None:
        largest = int(np.iinfo(self.dtype).max)  # type: ignore[type-var]
        check_range('bins', bins, 1, MAX_BINS)
        if cutoff is not None:
            check_range('cutoff', cutoff, 1, largest)
        check_choice('overflow', overflow, ('saturate', 'wrap'))
        self.bins = bins
        self.cutoff = cutoff
        self.overflow = overflow

    @property
    def value_limits(self) -> tuple[float, float] | None:  # type: ignore[override]
        if not self.cutoff:
            return None
        return -self.cutoff, self.cutoff


@REPRESENTATIONS.register_module()
@checked
class StackedHistogram(_Counting):
    """Event counts, as uint8: all OFF bins, then all ON bins.

    Args:
        bins: The number of time bins in a frame.
        cutoff: The largest count. RVT's is 10.
        overflow: 'saturate', or 'wrap' to count modulo 256 before the cutoff, as RVT and ReYOLOv8 do.

    Example:
        RVT's 20 channels::

            frame = StackedHistogram(bins=10, cutoff=10)(events, (304, 240))
    """

    dtype = np.uint8
    polarity_layout = 'blocks'

    def __init__(self, bins: int = 10, cutoff: int | None = None, overflow: str = 'saturate') -> None:
        super().__init__(bins, cutoff, overflow)
        self.channels = 2 * bins

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        _draw_histogram(words, places, planes, self.cutoff or 255, self.overflow == 'wrap')

    @property
    def is_plain(self) -> bool:
        """Whether the frames are the counts of ``list_cells``, which a subclass's own drawing would not be."""
        kind = type(self)
        return self.is_compiled and kind.draw is StackedHistogram.draw and kind.render is StackedHistogram.render

    def list_cells(
        self, words: np.ndarray, bounds: np.ndarray, places: np.ndarray | None, size: Size, cells: np.ndarray
    ) -> np.ndarray:
        """Give each shown event's index in flat (T, C, H, W) frames of ``size``, as the first part of ``cells``.

        Args:
            places: ``Canvas.places``, or None to list every event at its own pixel.
        """
        if len(cells) < (bounds[:, 1] - bounds[:, 0]).sum():
            raise ValueError('There must be room for a cell for each event.')
        return cells[: _histogram_cells(words, bounds, places, size, self.bins, cells.view(np.uint32))]


@kernel
def _draw_on_first(words: np.ndarray, places: np.ndarray, planes: np.ndarray) -> None:
    bins, pixels = len(planes) // 2, planes.shape[1]
    counts = planes.reshape(-1)
    cells = np.empty(_BATCH, np.uint32)
    counts[:] = 0
    if not len(words):
        return
    span = elapsed(words[-1], words[0]) + 1
    start = 0
    for b in range(bins):
        stop = first_at(words, words[0], -(-(b + 1) * span // bins))
        for low in range(start, stop, _BATCH):
            batch = words[low : min(low + _BATCH, stop)]
            for i in range(_list_cells(batch, places, (bins + b) * pixels, -bins * pixels, cells)):
                counts[cells[i]] += counts[cells[i]] < 32767
        start = stop


@REPRESENTATIONS.register_module()
@checked
class OnFirstHistogram(Representation):
    """EvRT-DETR's event counts, as int16 and without a cutoff: all ON bins, then all OFF bins.

    The bins divide the span from the first event to one microsecond after the last.

    Args:
        bins: The number of time bins in a frame.

    Example:
        EvRT-DETR's 20 channels::

            frame = OnFirstHistogram(bins=10)(events, (304, 240))
    """

    dtype = np.int16
    polarity_layout = 'on_first'

    def __init__(self, bins: int = 10) -> None:
        check_range('bins', bins, 1, MAX_BINS)
        self.bins = bins
        self.channels = 2 * bins

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        _draw_on_first(words, places, planes)


@kernel
def _draw_mixed_density(words: np.ndarray, places: np.ndarray, planes: np.ndarray, limits: tuple, wrap: bool) -> None:
    bins, pixels = planes.shape
    sums = np.zeros(pixels, np.int32)
    start = 0
    for b in range(bins):
        share = 0.5 ** (bins - 1 - b)
        if b == bins - 1 or not len(words):
            stop = len(words)
        elif share > 1e-6:
            stop = first_at(words, words[0], int(np.ceil(share * _span(words))))
        else:  # The peers clamp the relative time to 1e-6, which empties the bins below that.
            stop = 0
        for word in words[start:stop]:
            place = place_of(word, places)
            if place >= 0:
                sums[place] += 2 * word_polarity(word) - 1
        for i in range(pixels):
            planes[b, i] = min(max(np.int8(sums[i]) if wrap else sums[i], limits[0]), limits[1])
        start = stop


@REPRESENTATIONS.register_module()
@checked
class MixedDensityStack(_Counting):
    """Signed sums, as int8. The last channel holds all events, and each before it the older half of the next.

    Args:
        bins: The number of time bins in a frame.
        cutoff: The largest magnitude. RVT's is 32.
        overflow: 'saturate', or 'wrap' to sum in int8 before the cutoff, as RVT and ReYOLOv8 do.

    Example:
        Ten channels with values from -32 to 32::

            frame = MixedDensityStack(bins=10, cutoff=32)(events, (304, 240))
    """

    dtype = np.int8
    polarity_layout = 'signed'

    def __init__(self, bins: int = 10, cutoff: int | None = None, overflow: str = 'saturate') -> None:
        super().__init__(bins, cutoff, overflow)
        self.channels = bins

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        limits = (-128, 127)
        if self.cutoff:
            limits = (-self.cutoff, self.cutoff)
        _draw_mixed_density(words, places, planes, limits, self.overflow == 'wrap')


@kernel
def _draw_vtei(words: np.ndarray, places: np.ndarray, planes: np.ndarray) -> None:
    edges = _bin_edges(words, len(planes))
    for b in range(len(planes)):
        planes[b] = 0
        for word in words[edges[b] : edges[b + 1]]:
            place = place_of(word, places)
            if place >= 0:
                planes[b, place] = 2 * word_polarity(word) - 1


@REPRESENTATIONS.register_module()
@checked
class VTEI(Representation):
    """The volume of ternary event images, as int8: the sign of each pixel's last event in each bin, or 0.

    Args:
        bins: The number of time bins in a frame.

    Example:
        Five channels::

            frame = VTEI(bins=5)(events, (304, 240))
    """

    dtype = np.int8
    polarity_layout = 'signed'
    value_limits = (-1, 1)

    def __init__(self, bins: int = 5) -> None:
        check_range('bins', bins, 1, MAX_BINS)
        self.channels = self.bins = bins

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        _draw_vtei(words, places, planes)


@kernel
def _to_half(value: float) -> float:
    """Round to the 11 significant bits of float16, which Numba lacks."""
    mantissa, exponent = math.frexp(value)
    return math.ldexp(np.rint(mantissa * 2048), exponent - 11)


@kernel
def _draw_voxels(words: np.ndarray, places: np.ndarray, planes: np.ndarray, bins: int, bilinear: bool) -> None:
    planes[:] = 0
    span = _span(words)
    for word in words:
        place = place_of(word, places)
        if place < 0:
            continue
        position = elapsed(word, words[0]) * (bins - 1 if bilinear else bins) / span
        b = min(int(position), bins - 1)
        if bilinear:
            sign = 2 * word_polarity(word) - 1
            planes[b, place] += sign * (1 - (position - b))
            if b + 1 < bins:
                planes[b + 1, place] += sign * (position - b)
        else:
            channel = word_polarity(word) * bins + b
            planes[channel, place] = _to_half(planes[channel, place] + _to_half(1 - (position - b)))


@REPRESENTATIONS.register_module()
@checked
class VoxelGrid(Representation):
    """Events weighted by their place in time, as float32.

    Args:
        bins: The number of time bins in a frame.
        variant: 'bilinear' shares each signed event between its two nearest bins. 'chimera' keeps the polarities
            apart, in twice the channels, gives the later bin nothing, and sums with the precision of float16.

    Example:
        Five signed channels::

            frame = VoxelGrid(bins=5)(events, (304, 240))
    """

    dtype = np.float32

    def __init__(self, bins: int = 5, variant: str = 'bilinear') -> None:
        check_range('bins', bins, 1, MAX_BINS)
        check_choice('variant', variant, ('bilinear', 'chimera'))
        self.bins = bins
        self.variant = variant
        if variant == 'bilinear':
            self.channels = bins
            self.polarity_layout = 'signed'
        else:
            self.channels = 2 * bins
            self.polarity_layout = 'blocks'

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        _draw_voxels(words, places, planes, self.bins, self.variant == 'bilinear')
