"""From log brightness to grey levels."""

import numpy as np

_LEAST_RANGE = 0.6
"""A picture with less log brightness from dark to light is not stretched further, so that noise stays faint."""


def grey_picture(log_brightness: np.ndarray) -> np.ndarray:
    """Stretch a picture of log brightness over the grey levels, as uint8. Its extremes are clipped."""
    dark, light = np.percentile(log_brightness, [0.3, 99.7])
    shares = (log_brightness - (dark + light) / 2) / max(light - dark, _LEAST_RANGE) + 0.5
    return np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
