"""Pictures: ordinary images with times, from a camera's own file, a video, a list or a folder."""

from mmevent.io.pictures.finding import pictures_of
from mmevent.io.pictures.opening import open_pictures
from mmevent.io.pictures.pictures import Pictures

__all__ = ['Pictures', 'open_pictures', 'pictures_of']
