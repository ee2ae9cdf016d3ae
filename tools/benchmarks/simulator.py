"""The simulator against eventcv on one thread, and its memory on a video ten times as long.

Run it with ``make benchmark-simulator``. Both get the same decoded grey pictures, steps, mismatch, refractory period
and noise rates. eventcv's low-pass filter is off, since we have none. It undoes sRGB's gamma, so our thresholds are
set to give as many events as it does.
"""

import os

os.environ['RAYON_NUM_THREADS'] = '1'  # eventcv reads this when it is imported.

import argparse
import resource
import subprocess
import sys
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from mmevent.io.pictures import open_pictures
from mmevent.simulation import SensorSettings, simulate_events
from mmevent.simulation.video_events import as_grey

VIDEO = Path(os.environ.get('MMEVENT_TEST_DATA', Path(__file__).parents[3] / 'shared'), 'samples/video/pets.mp4')
PERIOD = 100_000
PAN_SPEED = 4
NOISES = {'none': (0, 0), "eventcv's default": (1, 10)}
"""The rates of leak and of shot noise."""
SHORT_LENGTH = 79


def panning(greys: np.ndarray) -> np.ndarray:
    """Move the whole picture a few pixels each time, which is the most work for the flow."""
    return np.stack([np.roll(grey, PAN_SPEED * index, axis=1) for index, grey in enumerate(greys)])


def ours(greys: np.ndarray, settings: SensorSettings, steps: int, optical_flow: bool) -> int:
    timed = zip(range(0, len(greys) * PERIOD, PERIOD), greys)
    return sum(len(events) for events in simulate_events(timed, settings, steps=steps, optical_flow=optical_flow))


def theirs(greys: np.ndarray, noise: tuple[float, float], steps: int) -> int:
    import eventcv

    upsample = str(steps)
    if steps == 1:
        upsample = 'off'
    rates = dict(leak_rate_hz=noise[0], shot_noise_rate_hz=noise[1])
    return len(eventcv.simulate(greys, fps=1e6 / PERIOD, upsample=upsample, cutoff_hz=0, **rates))


def with_as_many_events(
    wanted: int, greys: np.ndarray, noise: tuple[float, float], steps: int, optical_flow: bool
) -> SensorSettings:
    """Bisect our threshold until the events are within 3% of the wanted number."""
    low, high = 0.02, 1.0
    for _ in range(12):
        threshold = (low * high) ** 0.5
        settings = SensorSettings(threshold, threshold, leak_rate=noise[0], shot_noise_rate=noise[1], hot_pixel_share=0)
        ratio = ours(greys, settings, steps, optical_flow) / wanted
        if abs(ratio - 1) < 0.03:
            return settings
        if ratio > 1:
            low = threshold
        else:
            high = threshold
    sys.exit(f'No threshold gives {wanted:,} events.')


def compare_speed(video: Path, pictures: int, rounds: int) -> None:
    from common import describe_machine, interleaved_medians, print_table

    describe_machine()
    fixed = np.stack([as_grey(picture) for picture in islice(open_pictures(video), pictures)])
    print(f'{len(fixed)} pictures of {fixed.shape[2]}x{fixed.shape[1]}. Times are CPU milliseconds a picture.')
    cases = [('fixed', fixed, noise, steps) for noise in NOISES for steps in (1, 4, 8)]
    cases.append(('panning', panning(fixed), 'none', 4))
    rows = []
    for camera, greys, noise, steps in cases:
        jobs = dict(eventcv=partial(theirs, greys, NOISES[noise], steps))
        events = jobs['eventcv']()
        for name, optical_flow in (('blending', False), ('flow', True)):
            if steps > 1 or not optical_flow:
                settings = with_as_many_events(events, greys, NOISES[noise], steps, optical_flow)
                jobs[name] = partial(ours, greys, settings, steps, optical_flow)
        seconds = interleaved_medians(jobs, rounds)
        cells = dict(flow='')
        for name, taken in seconds.items():
            cells[name] = f'{1000 * taken / len(greys):.2f}'
            if name != 'eventcv':
                cells[name] += f' ({seconds["eventcv"] / taken:.1f}x)'
        rows.append([camera, noise, steps, events // len(greys), cells['eventcv'], cells['blending'], cells['flow']])
    print_table(['Camera', 'Noise', 'Steps', 'Events a picture', 'eventcv', 'Ours, blending', 'Ours, flow'], rows)


def report_memory(video: Path, length: int) -> None:
    """Decode and simulate this many pictures, and print the peak memory of this process."""
    pictures = open_pictures(video)
    timed = islice(zip(pictures.times, pictures), length)
    events = sum(len(piece) for piece in simulate_events(timed, SensorSettings.load('noisy')))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f'{length} pictures, {events:,} events: {peak:.0f} MiB at the peak', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--video', type=Path, default=VIDEO)
    parser.add_argument('--pictures', type=int, default=60)
    parser.add_argument('--rounds', type=int, default=15)
    parser.add_argument('--memory-of', type=int, help='only measure the memory, for this many pictures')
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if arguments.memory_of:
        report_memory(arguments.video, arguments.memory_of)
        return
    # A child's peak includes its parent's, so memory comes before torch is imported. The first run compiles.
    command = [sys.executable, __file__, '--video', str(arguments.video), '--memory-of']
    subprocess.run([*command, '3'], check=True, stdout=subprocess.DEVNULL)
    for length in (SHORT_LENGTH, 10 * SHORT_LENGTH):
        subprocess.run([*command, str(length)], check=True)
    compare_speed(arguments.video, arguments.pictures, arguments.rounds)


if __name__ == '__main__':
    main()
