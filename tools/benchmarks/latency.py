"""The time of one frame at batch 1, stage by stage, on a real GEN1 recording."""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import PERIOD, describe_machine, print_table, street_events, write_tiled
from mmdet.registry import MODELS
from mmengine.device import get_device

from mmevent import StreamingDetector, open_events
from mmevent.config import load_config


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def timed(self, name: str, function: Callable) -> Callable:
        def run(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            self.seconds[name].append(time.perf_counter() - start)
            return result

        return run


def main(args: argparse.Namespace, folder: Path) -> None:
    if args.checkpoint is None:
        print('Weights: random, so NMS has almost nothing to do. Give --checkpoint for its real time.')
        untrained = MODELS.build(load_config(args.config).model)
        for objectness in untrained.bbox_head.multi_level_conv_obj:
            torch.nn.init.constant_(objectness.bias, -4.6)  # The 1% at which training starts.
        torch.save(untrained.state_dict(), folder / 'random.pth')
    detector = StreamingDetector(args.config, args.checkpoint or folder / 'random.pth', score_threshold=args.score_thr)
    file = open_events(write_tiled(folder, street_events(), args.warm_up + args.frames))
    stream = detector.stream(file.size)
    model = detector.model
    watch = Stopwatch()
    model.extract_feat = watch.timed('Backbone', model.extract_feat)
    model.head_outputs = watch.timed('Neck and head', model.head_outputs)
    model.detect_frames = watch.timed('Decoding and NMS', model.detect_frames)
    stream.frames.make = watch.timed('Render, cast and pad', stream.frames.make)
    detect = watch.timed('Whole stream', lambda events, end: stream.feed(events) + stream.advance(end))
    with torch.autocast(get_device(), enabled=args.amp):
        for end in PERIOD * np.arange(1, args.warm_up + args.frames + 1):
            detect(watch.timed('Read from the file', file.read)(end - PERIOD + 1, end + 1), end)
    ms = {name: 1e3 * np.array(values[args.warm_up :]) for name, values in watch.seconds.items()}
    ms['Decoding and NMS'] -= ms['Neck and head']
    ms['Stream outside the network'] = (
        ms['Whole stream'] - ms['Backbone'] - ms['Neck and head'] - ms['Decoding and NMS']
    )
    precision = 'mixed precision' if args.amp else 'float32'
    title = f'{args.config}, {get_device()}, {precision}, {args.frames} frames after {args.warm_up} to warm up'
    print_table(
        [title, 'Median ms', '99th percentile'], [[name, *np.percentile(v, [50, 99])] for name, v in ms.items()]
    )


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--config', default='rvt_tiny_gen1')
    parser.add_argument('--checkpoint')
    parser.add_argument('--score-thr', type=float, default=0.1)
    parser.add_argument('--amp', action='store_true')
    parser.add_argument('--frames', type=int, default=300)
    parser.add_argument('--warm-up', type=int, default=20)
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
