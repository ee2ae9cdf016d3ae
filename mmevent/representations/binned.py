"""Representations that divide a window into time bins.

As in RVT and ReYOLOv8, the bins divide the span from the window's first event to its last, not the window itself.
Events are sorted, so a bin is a run of them: no event needs a division, and one bin's planes stay in the CPU's cache.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from mmevent.events import Size
from mmevent.events.packed import kernel, word_polarity
from mmevent.representations.base import Representation
from mmevent.representations.bin_edges import DOUBLING, EQUAL, EQUAL_PAST_LAST, bin_edges
from mmevent.representations.canvas import harmless_place, place_of
from mmevent.representations.cell_lists import list_clip_cells
from mmevent.representations.geometry import Geometry
from mmevent.representations.histograms import count_events, count_on_sensor, is_faster_on_sensor
from mmevent.representations.voxels import add_voxels, list_voxels
from mmevent.utils.errors import check_choice, check_range
from mmevent.utils.registry import REPRESENTATIONS
from mmevent.utils.typecheck import checked

MAX_BINS = 256


class Binned(Representation):
    """A representation of time bins. Workers can list its events by cell, for a device to make the frames.

    Attributes:
        division: How the window is divided into bins, from ``bin_edges``.
        reduction: What ``CompactClip`` makes of the events in a cell.
        needs_places: Whether ``list_clip`` takes no None for ``places``.
    """

    bins: int
    division = EQUAL
    reduction: ClassVar[str]
    needs_places = False

    @property
    def largest(self) -> int:
        """The largest count in a cell, or the largest magnitude of a sum of signs."""
        return 255

    @property
    def wraps(self) -> bool:
        """Whether counts are taken modulo 256 before they are cut off."""
        return False

    @property
    def is_plain(self) -> bool:
        """Whether the frames follow from ``list_cells``, which a subclass's own drawing would not."""
        kind = type(self)
        return self.is_compiled and kind.draw.__module__ == __name__ and kind.render is Representation.render

    def list_cells(
        self, words: np.ndarray, bounds: np.ndarray, places: np.ndarray | None, size: Size, cells: np.ndarray
    ) -> np.ndarray:
        """Give each shown event's index in a flat (T, polarity, bin, H, W) of ``size``, as the start of ``cells``.

        Args:
            places: ``Canvas.places``, or None to list every event at its own pixel.
        """
        if len(cells) < (bounds[:, 1] - bounds[:, 0]).sum():
            raise ValueError('There must be room for a cell for each event.')
        count = list_clip_cells(words, bounds, places, size, self.bins, self.division, cells.view(np.uint32))
        return cells[:count]

    def list_clip(
        self, words: np.ndarray, bounds: np.ndarray, places: Any, size: Size, allocate: Callable[..., np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Give the ``cells`` and any ``values`` of a ``CompactClip``. The other arguments are as for ``list_cells``."""
        room = allocate((int((bounds[:, 1] - bounds[:, 0]).sum()),), np.int32)
        return self.list_cells(words, bounds, places, size, room), None


class _Histogram(Binned):
    """Counts of events, for each polarity and bin."""

    @property
    def _is_on_first(self) -> bool:
        return self.reduction == 'on_first_counts'

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        count_events(words, places, planes, self.division, self._is_on_first, self.largest, self.wraps)

    def reversed_frames(self, frames: np.ndarray) -> np.ndarray:
        if not self.is_plain:
            return super().reversed_frames(frames)
        return frames[:, ::-1]  # That reverses the bins, and swaps the polarities.

    def _fill(
        self, words: np.ndarray, bounds: np.ndarray, ends: np.ndarray, geometry: Geometry, frames: np.ndarray
    ) -> None:
        if self.is_plain and is_faster_on_sensor(bounds, geometry, frames):
            count_on_sensor(words, bounds, geometry, frames, self.division, self._is_on_first, self.largest, self.wraps)
        else:
            super()._fill(words, bounds, ends, geometry, frames)


class _Counting(Binned):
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
    def largest(self) -> int:
        return self.cutoff or 255

    @property
    def wraps(self) -> bool:
        return self.overflow == 'wrap'

    @property
    def value_limits(self) -> tuple[float, float] | None:  # type: ignore[override]
        if not self.cutoff:
            return None
        return -self.cutoff, self.cutoff


@REPRESENTATIONS.register_module()
@checked
class StackedHistogram(_Counting, _Histogram):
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
    reduction = 'counts'
    polarity_layout = 'blocks'

    def __init__(self, bins: int = 10, cutoff: int | None = None, overflow: str = 'saturate') -> None:
        super().__init__(bins, cutoff, overflow)
        self.channels = 2 * bins


@REPRESENTATIONS.register_module()
@checked
class OnFirstHistogram(_Histogram):
    """EvRT-DETR's event counts, as int16 and without a cutoff: all ON bins, then all OFF bins.

    The bins divide the span from the first event to one microsecond after the last.

    Args:
        bins: The number of time bins in a frame.

    Example:
        EvRT-DETR's 20 channels::

            frame = OnFirstHistogram(bins=10)(events, (304, 240))
    """

    dtype = np.int16
    division = EQUAL_PAST_LAST
    reduction = 'on_first_counts'
    polarity_layout = 'on_first'

    def __init__(self, bins: int = 10) -> None:
        check_range('bins', bins, 1, MAX_BINS)
        self.bins = bins
        self.channels = 2 * bins

    @property
    def largest(self) -> int:
        return 32767


@kernel
def _draw_mixed_density(words: np.ndarray, places: np.ndarray, planes: np.ndarray, limits: tuple, wrap: bool) -> None:
    bins, pixels = planes.shape
    sums = np.zeros(pixels, np.int32)
    edges = bin_edges(words, bins, DOUBLING)
    for b in range(bins):
        for word in words[edges[b] : edges[b + 1]]:
            place = place_of(word, places)
            sums[harmless_place(place)] += (place >= 0) * (2 * word_polarity(word) - 1)
        for i in range(pixels):
            planes[b, i] = min(max(np.int8(sums[i]) if wrap else sums[i], limits[0]), limits[1])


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
    division = DOUBLING
    reduction = 'running_sums'
    polarity_layout = 'signed'

    def __init__(self, bins: int = 10, cutoff: int | None = None, overflow: str = 'saturate') -> None:
        super().__init__(bins, cutoff, overflow)
        self.channels = bins

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        limits = (-128, 127)
        if self.cutoff:
            limits = (-self.cutoff, self.cutoff)
        _draw_mixed_density(words, places, planes, limits, self.wraps)


@kernel
def _draw_vtei(words: np.ndarray, places: np.ndarray, planes: np.ndarray) -> None:
    edges = bin_edges(words, len(planes), EQUAL)
    for b in range(len(planes)):
        planes[b] = 0
        for word in words[edges[b] : edges[b + 1]]:
            place = place_of(word, places)
            if place >= 0:
                planes[b, place] = 2 * word_polarity(word) - 1


@REPRESENTATIONS.register_module()
@checked
class VTEI(Binned):
    """The volume of ternary event images, as int8: the sign of each pixel's last event in each bin, or 0.

    Args:
        bins: The number of time bins in a frame.

    Example:
        Five channels::

            frame = VTEI(bins=5)(events, (304, 240))
    """

    dtype = np.int8
    reduction = 'last_signs'
    polarity_layout = 'signed'
    value_limits = (-1, 1)

    def __init__(self, bins: int = 5) -> None:
        check_range('bins', bins, 1, MAX_BINS)
        self.channels = self.bins = bins

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        _draw_vtei(words, places, planes)


@REPRESENTATIONS.register_module()
@checked
class VoxelGrid(Binned):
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
    reduction = 'values'
    needs_places = True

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
        planes[:] = 0
        add_voxels(words, places, planes, self.bins, self.variant == 'bilinear')

    def reversed_frames(self, frames: np.ndarray) -> np.ndarray:
        if self.variant != 'bilinear' or not self.is_plain:
            return super().reversed_frames(frames)
        return -frames[:, ::-1]

    def list_clip(
        self, words: np.ndarray, bounds: np.ndarray, places: Any, size: Size, allocate: Callable[..., np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the index in flat (T, C, H, W) frames of each value that is not 0, and those values.

        The sums are made here, since a device would add them in another order, and so round them otherwise.
        """
        planes = np.zeros((self.channels, size[0] * size[1]), np.float32)
        most = int(np.minimum(2 * (bounds[:, 1] - bounds[:, 0]), planes.size).sum()) + 1
        cells = allocate((most,), np.int32)
        values = allocate((most,), np.float32)
        count = list_voxels(words, bounds, places, planes, self.bins, self.variant == 'bilinear', cells, values)
        return cells[:count], values[:count]
