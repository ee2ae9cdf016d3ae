"""What the channels of frames can hold, as the ``content`` of a recording and of a sample."""

EVENTS = 'events'
"""Events, whether they are rendered on loading or were stored as frames."""
PICTURES = 'pictures'
"""The colours or the brightness of ordinary pictures."""
