"""Draw the README's docs/first_boxes.png: the commands of that recipe, run on the demo's simulated scenes.

Only the scenes' events are written, so no command sees a true box. It takes a minute or two.
"""

import os
import re
import shlex
import tempfile
from pathlib import Path

import cv2

from mmevent import open_events, read_boxes, write_dat
from mmevent.cli import main as run_command
from mmevent.labels.boxes import corners_of
from mmevent.simulation.demo_scenes import FRAME_PERIOD, SENSOR_SIZE, simulate
from mmevent.visualization.drawing import contact_sheet, draw_boxes, draw_text, enlarge, seconds_text, window_picture

DOCS = Path(__file__).resolve().parents[1] / 'docs'
SCENES = 40
FRAMES = 48
SHOWN_SCENE = 5
SHOWN_TIMES = (450_000, 900_000, 1_650_000)


def write_scenes() -> None:
    Path('my_data').mkdir()
    for seed in range(SCENES):
        events, _ = simulate(FRAMES, seed)
        write_dat(f'my_data/scene_{seed}.dat', events, SENSOR_SIZE)


def follow_recipe() -> None:
    """Run the recipe's commands, with the names of this recording and its class."""
    for line in re.findall(r'^mmevent (.+)', (DOCS / 'recipes/first_boxes.md').read_text(), re.MULTILINE):
        line = line.replace('road.aedat4', f'scene_{SHOWN_SCENE}.dat').replace('--classes car', '--classes object')
        if run_command(shlex.split(line)):
            raise SystemExit(f'mmevent {line} failed.')


def draw() -> None:
    file = open_events(f'my_data/scene_{SHOWN_SCENE}.dat')
    boxes = read_boxes(f'found/scene_{SHOWN_SCENE}_bbox.npy')
    panels = []
    for time in SHOWN_TIMES:
        panel, factor = enlarge(window_picture(file, time - FRAME_PERIOD, time))
        found = boxes[boxes['t'] == time]
        corners = corners_of(found) * factor
        draw_boxes(panel, corners, found['class_id'], ['object'], found['class_confidence'], found['track_id'])
        draw_text(panel, f'Simulated, {seconds_text(time / 1e6)}', (0, 0))
        panels.append(panel)
    cv2.imwrite(str(DOCS / 'first_boxes.png'), contact_sheet(panels), [cv2.IMWRITE_PNG_COMPRESSION, 9])


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_scenes()
        follow_recipe()
        draw()
        os.chdir(DOCS)
