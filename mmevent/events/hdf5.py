"""Where version 0.1 had ``mmevent.events.files.hdf5``."""

from mmevent.events.files.hdf5 import Hdf5File, open_hdf5

__all__ = ['Hdf5File', 'open_hdf5']
