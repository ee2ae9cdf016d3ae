from .notebook import Picture, show_events

__all__ = ['Picture', 'show_events']
