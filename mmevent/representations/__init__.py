"""Turning events into frames."""

from mmevent.representations.base import Representation
from mmevent.representations.binned import VTEI, MixedDensityStack, OnFirstHistogram, StackedHistogram, VoxelGrid
from mmevent.representations.dense import DenseRepresentation
from mmevent.representations.geometry import Geometry
from mmevent.representations.history import TemporalActiveFocus, TimeSurface
from mmevent.utils.registry import REPRESENTATIONS

__all__ = [
    'REPRESENTATIONS',
    'VTEI',
    'DenseRepresentation',
    'Geometry',
    'MixedDensityStack',
    'OnFirstHistogram',
    'Representation',
    'StackedHistogram',
    'TemporalActiveFocus',
    'TimeSurface',
    'VoxelGrid',
]
