"""Draw the labels of a recording or a folder on their events. With a config, draw clips as the model will see them."""

import argparse
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mmevent.cli.arguments import add_event_options, add_label_time_unit, add_options, add_overwrite, given, positive
from mmevent.utils.errors import InputError

Clips = Iterator[tuple[str, Iterable[Any]]]
_LAYOUT_OPTIONS = ('sensor_size', 'time_unit', 'camera', 'label_time_unit', 'frame_period')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', metavar='SOURCE', help='an event file, a dataset folder or a config')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    parser.add_argument('--split', choices=('train', 'val', 'test'), help='default: train')
    parser.add_argument('--num-clips', type=positive, default=8, help='or recordings (default: %(default)s)')
    parser.add_argument('--video', action='store_true', help='write WebM videos, not contact sheets')
    parser.add_argument('--fps', type=positive, default=10, help='of the videos (default: %(default)s)')
    add_overwrite(parser)
    add_options(parser)
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='without a config: in the order of their ids')
    parser.add_argument('--frame-period', type=positive, metavar='US', help='without a config')
    add_event_options(parser)
    add_label_time_unit(parser)


def _recordings(args: argparse.Namespace) -> Clips:
    from mmevent.datasets.layouts import LabelRules
    from mmevent.workflows.browse import labelled_picture, recordings_in, sheet_frames

    if args.cfg_options:
        raise InputError('--cfg-options needs a config.')
    rules = LabelRules(args.classes and tuple(args.classes))
    found = recordings_in(Path(args.config).expanduser(), args.split, rules, **given(args, *_LAYOUT_OPTIONS))
    for recording in filter(len, found):
        frames = range(len(recording)) if args.video else sheet_frames(recording)
        yield recording.name, (labelled_picture(recording, frame, rules.classes or ()) for frame in frames)


def _augmented_clips(args: argparse.Namespace) -> Clips:
    from mmengine.runner import set_random_seed

    from mmevent.config import load_config
    from mmevent.datasets.clip_pictures import clip_pictures
    from mmevent.engine import build_loader

    for name in given(args, 'classes', *_LAYOUT_OPTIONS):
        raise InputError(
            f'--{name.replace("_", "-")} is for a recording or a folder. With a config, use --cfg-options.'
        )
    cfg, split = load_config(args.config, args.cfg_options), args.split or 'train'
    set_random_seed((cfg.get('randomness') or {}).get('seed') or 0)
    if settings := cfg.get(f'{split}_dataloader'):
        settings['num_workers'] = 0
    loader = build_loader(cfg, split)
    if 'inputs' not in loader.dataset[0]:
        raise InputError("The dataset's pipeline must end with PackClipInputs or PackFrameInputs.")
    clips = chain.from_iterable(zip(batch['inputs'], batch['data_samples']) for batch in loader)
    for number, (inputs, sample) in enumerate(clips):
        yield f'{number:03d}_{sample.video_name}', clip_pictures(inputs, sample)


def run(args: argparse.Namespace) -> None:
    from mmevent.config import shipped_configs
    from mmevent.utils.outputs import OutputGuard, make_output_folder
    from mmevent.visualization.drawing import contact_sheet
    from mmevent.visualization.writers import video_writer, write_picture

    source = Path(args.config).expanduser()
    guard = OutputGuard('browse', overwrite=args.overwrite)
    is_config = source.suffix.lower() in ('', '.py', '.json', '.yaml', '.yml') and not source.is_dir()
    is_config |= args.config in shipped_configs()
    make_output_folder(args.out)
    for name, pictures in islice((_augmented_clips if is_config else _recordings)(args), args.num_clips):
        path = args.out / f'{name.replace("/", "_")}.{"webm" if args.video else "png"}'
        with guard.writing(path):
            if args.video:
                with video_writer(path, args.fps) as append:
                    for picture in pictures:
                        append(picture)
            else:
                write_picture(path, contact_sheet(list(pictures)))
        print(path)
