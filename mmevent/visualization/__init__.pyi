from .hook import ClipVisualizationHook
from .notebook import Picture, show_events

__all__ = ['ClipVisualizationHook', 'Picture', 'show_events']
