"""Pictures and videos of events and boxes."""

from mmevent.visualization.hook import ClipVisualizationHook
from mmevent.visualization.notebook import Picture, show_events

__all__ = ['ClipVisualizationHook', 'Picture', 'show_events']
