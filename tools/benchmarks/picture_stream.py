"""What pictures cost a stream: ``fusion_davis`` against the same model without them, in torch and in ONNX Runtime.

It plays a real DAVIS346 recording with its pictures, on one thread. The weights are random, so NMS is idle.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from common import SAMPLE, describe_machine, interleaved_medians, print_table

from mmevent import OnnxDetector, StreamingDetector, build_model, load_config, open_events, pictures_of
from mmevent.apis import export_onnx
from mmevent.io.event_frames import iter_frames

FRAMES = 20


def without_pictures(cfg: Any) -> Any:
    backbone = cfg.model.backbone
    backbone.update(type='ConvLSTMBackbone', in_channels=backbone.in_channels - backbone.pop('picture_channels'))
    dataset = cfg.test_dataloader.dataset
    dataset.pipeline = [step for step in dataset.pipeline if step['type'] != 'LoadPictures']
    return cfg


def player(detector: Any, recording: Path) -> Callable[[], None]:
    """Give a function that streams the recording's first frames from memory, with a new picture for each."""
    file = open_events(recording)
    pictures = pictures_of(recording)
    assert pictures is not None, f'{recording} has no pictures.'
    start = int(pictures.ends[0])
    frames = list(iter_frames(file, detector.frame_period, start=start))[:FRAMES]
    numbers = pictures.latest_at([time for time, _ in frames])
    fed = [(pictures.read(number), pictures.times[number], pictures.ends[number]) for number in numbers]
    stream = detector.stream(file.size)

    def play() -> None:
        stream.reset()
        stream.advance(start - 1)
        for (time, events), picture in zip(frames, fed):
            if detector.picture_input is not None:
                stream.feed_picture(*picture)
            stream.feed(events)
            stream.advance(time)

    return play


def compare(recording: Path, folder: Path, rounds: int) -> None:
    torch.set_num_threads(1)
    describe_machine()
    configs = {'events': without_pictures(load_config('fusion_davis')), 'both': load_config('fusion_davis')}
    jobs = {}
    for name, cfg in configs.items():
        torch.save(build_model(cfg).state_dict(), folder / f'{name}.pth')
        detector = StreamingDetector(cfg, folder / f'{name}.pth', 'cpu')
        export_onnx(detector, folder / f'{name}.onnx')
        jobs[f'torch {name}'] = player(detector, recording)
        jobs[f'ONNX {name}'] = player(OnnxDetector(folder / f'{name}.onnx', threads=1), recording)
    seconds = interleaved_medians(jobs, rounds)
    rows = []
    for runtime in ('torch', 'ONNX'):
        rows.append([runtime, *(1e3 * seconds[f'{runtime} {name}'] / FRAMES for name in configs)])
    print_table(['CPU ms a frame', 'Events alone', 'With pictures'], rows)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--recording', type=Path, default=SAMPLE.parents[1] / 'road/road.aedat4')
    parser.add_argument('--rounds', type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        compare(args.recording, Path(temporary), args.rounds)
