"""How like a real recording's events are those simulated from its own pictures, with the sensor fitted to it.

The measure shares no code with the fit, and leaves out no pixel.
"""

import os
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from mmevent import Events, open_events
from mmevent.io.event_file import EventFile
from mmevent.io.pictures import Pictures, open_pictures
from mmevent.simulation import SensorSettings, fit_sensor, simulate_events

SAMPLES = Path(os.environ.get('MMEVENT_TEST_DATA', Path(__file__).parents[3] / 'shared'), 'samples')
RECORDINGS = dict(road=('road/road.aedat4', 'road/road.aedat4'), mug=('mug/events.h5', 'mug/images.txt'))


def blurred_counts(events: Events, times: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The signed counts between each two pictures, blurred with sigma 1."""
    counts = np.zeros((len(times) - 1, size[1], size[0]), np.float32)
    np.add.at(counts, (np.searchsorted(times, events.t) - 1, events.y, events.x), 2.0 * events.p - 1)
    return gaussian_filter(counts, (0, 1, 1))


def measure(
    file: EventFile, pictures: Pictures, part: range, settings: SensorSettings, steps: int | None = None
) -> tuple[float, float]:
    """Simulate these pictures. Gives the number of events over the real one, and the correlation."""
    times = pictures.times[part]
    timed = zip(times, map(pictures.read, part))
    simulated = Events.concatenate(list(simulate_events(timed, settings, steps=steps)))
    real = file.read(int(times[0]) + 1, int(times[-1]) + 1)
    maps = [blurred_counts(events, times, pictures.size).ravel() for events in (simulated, real)]
    return len(simulated) / len(real), float(np.corrcoef(*maps)[0, 1])


def main() -> None:
    print('| Recording | Fitted on | Measured on | Thresholds | Offset | Events, over real | Correlation | Fit, s |')
    for name, (event_path, picture_path) in RECORDINGS.items():
        file, pictures = open_events(SAMPLES / event_path), open_pictures(SAMPLES / picture_path)
        middle = len(pictures) // 2
        parts = {
            'all': range(len(pictures)),
            'first half': range(middle + 1),
            'second half': range(middle, len(pictures)),
        }
        for fitted, measured in (('all', 'all'), ('first half', 'second half'), ('second half', 'first half')):
            began = time.process_time()
            times = pictures.times[parts[fitted]]
            fit = fit_sensor(file, pictures, times[0], times[-1])
            seconds = time.process_time() - began
            sensor = fit.settings
            ratio, correlation = measure(file, pictures, parts[measured], sensor)
            print(
                f'| {name} | {fitted} | {measured} | {sensor.on_threshold:.2f}, {sensor.off_threshold:.2f} '
                f'| {sensor.log_offset:g} | {ratio:.2f} | {correlation:.3f} | {seconds:.1f} |',
                flush=True,
            )
            if fitted == 'all':
                summary = fit.summary()
        print(*summary, sep='\n')


if __name__ == '__main__':
    main()
