"""Events in memory, with their windows and the times of their frames."""

from mmevent.events.events import Events, Size

__all__ = ['Events', 'Size']
