"""The motion of tracked boxes: a Kalman filter each for the centre's x and y, the width and the height.

Time is in seconds and not in frames, and all noise is in units of the box's own size.
"""

import numpy as np

TRACK_DTYPE = np.dtype(
    [
        ('id', 'i8'),
        ('label', 'i8'),
        ('time', 'i8'),
        ('has_course', '?'),  # Whether a box has ever come where the track expected it.
        ('value', 'f8', 4),
        ('speed', 'f8', 4),
        ('variance', 'f8', 4),
        ('covariance', 'f8', 4),
        ('speed_variance', 'f8', 4),
    ]
)
_MEASUREMENT_VARIANCE = 0.05**2
_FIRST_SPEED_VARIANCE = 2.0**2
_ACCELERATION = 1.0
"""How much the variance of any speed grows in a second."""
_TURNING = 0.3
"""How much more it grows for the centre, as a share of the squared speed. A turn changes a high speed by more."""
_SLOW = 2.0
"""Up to so many sizes a second, a speed may be only the boxes' jitter."""


def centres_and_sizes(corners: np.ndarray) -> np.ndarray:
    """Turn (N, 4) corners into the four values that are filtered."""
    return np.c_[(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]


def track_corners(tracks: np.ndarray) -> np.ndarray:
    """Give the (N, 4) corners of the tracks' boxes."""
    centres = tracks['value'][:, :2]
    sizes = tracks['value'][:, 2:]
    return np.c_[centres - sizes / 2, centres + sizes / 2]


def sizes_of(values: np.ndarray) -> np.ndarray:
    """Give the size of each box, which is the side of a square of the same area."""
    return np.sqrt(values[..., 2] * values[..., 3])


def in_sizes(offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The lengths of offsets in pixels, over the sizes of boxes."""
    return np.hypot(offsets[..., 0], offsets[..., 1]) / sizes_of(values)


def started(values: np.ndarray, time: int) -> np.ndarray:
    """New tracks, which are taken to be at rest."""
    tracks = np.zeros(len(values), TRACK_DTYPE)
    tracks['time'] = time
    tracks['value'] = values
    tracks['variance'] = _MEASUREMENT_VARIANCE
    tracks['speed_variance'] = _FIRST_SPEED_VARIANCE
    return tracks


def predicted(tracks: np.ndarray, time: int) -> np.ndarray:
    """The tracks as they are expected at a later time."""
    seconds = (time - tracks['time'][:, None]) / 1e6
    pace = np.maximum(in_sizes(tracks['speed'], tracks['value']) - _SLOW, 0)
    growth = np.full((len(tracks), 4), _ACCELERATION)
    growth[:, :2] += _TURNING * pace[:, None] ** 2
    growth *= seconds
    moved = tracks.copy()
    moved['time'] = time
    moved['value'] += tracks['speed'] * seconds
    moved['value'][:, 2:] = np.maximum(moved['value'][:, 2:], tracks['value'][:, 2:] / 2)
    moved['variance'] += seconds * (2 * tracks['covariance'] + seconds * (tracks['speed_variance'] + growth / 3))
    moved['covariance'] += seconds * (tracks['speed_variance'] + growth / 2)
    moved['speed_variance'] += growth
    return moved


def surprised(moved: np.ndarray, values: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Predicted tracks whose boxes came elsewhere, with so much doubt of their speed that they will follow those."""
    doubt = in_sizes(values - moved['value'], moved['value'])[:, None] ** 2
    moved = moved.copy()
    moved['variance'][:, :2] += doubt
    moved['covariance'][:, :2] += doubt / seconds[:, None]
    moved['speed_variance'][:, :2] += doubt / seconds[:, None] ** 2
    return moved


def corrected(moved: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Predicted tracks after each has taken its box."""
    error = values - moved['value']
    gain = moved['variance'] / (moved['variance'] + _MEASUREMENT_VARIANCE)
    speed_gain = moved['covariance'] / (moved['variance'] + _MEASUREMENT_VARIANCE)
    tracks = moved.copy()
    tracks['value'] += gain * error
    tracks['speed'] += speed_gain * error
    tracks['variance'] *= 1 - gain
    tracks['covariance'] *= 1 - gain
    tracks['speed_variance'] -= speed_gain * moved['covariance']
    return tracks
