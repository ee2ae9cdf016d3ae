"""Draw the pictures of docs/tutorial.md, from simulated events and with the real sampler."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from matplotlib.patches import Rectangle

from mmevent import StackedHistogram, build_loader, open_events, show_events
from mmevent.simulation.demo_scenes import FRAME_PERIOD, SENSOR_SIZE, simulate, write_split

DOCS = Path(__file__).parents[1] / 'docs'
EVENTS, BOXES = simulate(8, seed=5)
FILE = open_events(EVENTS, SENSOR_SIZE)
FOUR_LANES = {'train_dataloader.batch_size': 4}


def save(name: str) -> None:
    pyplot.savefig(DOCS / f'{name}.png', dpi=80, bbox_inches='tight')
    pyplot.close()


def events_and_windows() -> None:
    _, axes = pyplot.subplots(figsize=(10, 2.8))
    shown = EVENTS[::3]
    axes.scatter(shown.t / 1000, shown.x, s=2, c=np.where(shown.p, 'tab:red', 'tab:blue'))
    for end in range(50, 401, 50):
        axes.axvline(end, color='grey', linewidth=0.7)
    axes.axvspan(100, 150, color='gold', alpha=0.25)
    axes.set(xlabel='Time (ms)', ylabel='Column x', xlim=(0, 400), title='Events, and the window from 100 to 150 ms')
    save('windows')


def frame_channels() -> None:
    frame = StackedHistogram(bins=2)(FILE.read(100_000, 150_000), SENSOR_SIZE)
    names = ('OFF, first half', 'OFF, second half', 'ON, first half', 'ON, second half')
    _, row = pyplot.subplots(1, 4, figsize=(10, 2.2))
    for axes, channel, name in zip(row, frame, names):
        axes.imshow(channel, cmap='Greys', vmax=3)
        axes.set(title=name, xticks=[], yticks=[])
    save('channels')


def kinds_of_label() -> None:
    noise = open_events(EVENTS[::150], SENSOR_SIZE)
    panels = [('Labelled', FILE), ('Labelled and empty', noise), ('Unlabelled', FILE)]
    _, row = pyplot.subplots(1, 3, figsize=(10, 2.7))
    width, height = SENSOR_SIZE
    for number, (title, file) in enumerate(panels):
        row[number].imshow(show_events(file, (number + 2) * FRAME_PERIOD).rgb, extent=(0, width, height, 0))
        row[number].set(title=title, xticks=[], yticks=[])
    for box in BOXES[BOXES['t'] == 3 * FRAME_PERIOD]:
        row[0].add_patch(Rectangle((box['x'], box['y']), box['w'], box['h'], fill=False, color='green', linewidth=2))
    save('labels')


def lanes() -> None:
    _, axes = pyplot.subplots(figsize=(10, 2.4))
    with tempfile.TemporaryDirectory() as root:
        write_split(Path(root), 'train', [16, 12, 20, 8])
        for step, batch in enumerate(build_loader('convlstm_demo', 'train', {'data_root': root, **FOUR_LANES})):
            for lane, clip in enumerate(batch['data_samples']):
                axes.add_patch(Rectangle((step - 0.48, lane - 0.45), 0.96, 0.9, color=f'C{clip.video}', alpha=0.35))
                text = f'{"ABCD"[clip.video]} {clip.start}-{clip.stop - 1}'
                if clip.first:
                    text = f'*{text}'
                axes.text(step, lane, text, ha='center', va='center')
    axes.set(xlim=(-0.5, step + 0.5), ylim=(3.5, -0.5), xlabel='Training step', ylabel='Lane', yticks=range(4))
    axes.set_title('Frames of the recordings A to D in each batch. A star marks a fresh memory.')
    save('lanes')


if __name__ == '__main__':
    for draw in (events_and_windows, frame_channels, kinds_of_label, lanes):
        draw()
