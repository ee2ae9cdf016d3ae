"""Write augmented clips with their boxes, exactly as the model will see them."""

import argparse
from itertools import chain, islice
from pathlib import Path

from mmevent.cli.arguments import add_config, add_overwrite, positive
from mmevent.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    parser.add_argument(
        '--split', choices=('train', 'val', 'test'), default='train', help="which of the config's loaders"
    )
    parser.add_argument('--num-clips', type=positive, default=8, help='default: %(default)s')
    parser.add_argument('--video', action='store_true', help='write WebM videos, not contact sheets')
    parser.add_argument('--fps', type=positive, default=10, help='of the videos (default: %(default)s)')
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmengine.runner import set_random_seed

    from mmevent.config import load_config
    from mmevent.engine import build_loader
    from mmevent.outputs import OutputGuard, make_output_folder
    from mmevent.visualization.drawing import clip_pictures, contact_sheet
    from mmevent.visualization.writers import video_writer, write_picture

    cfg = load_config(args.config, args.cfg_options)
    make_output_folder(args.out)
    guard = OutputGuard('browse', overwrite=args.overwrite)
    set_random_seed((cfg.get('randomness') or {}).get('seed') or 0)
    if settings := cfg.get(f'{args.split}_dataloader'):
        settings['num_workers'] = 0
    loader = build_loader(cfg, args.split)
    if 'inputs' not in loader.dataset[0]:
        raise InputError("The dataset's pipeline must end with PackClipInputs or PackFrameInputs.")
    clips = chain.from_iterable(zip(batch['inputs'], batch['data_samples']) for batch in loader)
    for number, (inputs, sample) in enumerate(islice(clips, args.num_clips)):
        pictures = clip_pictures(inputs, sample)
        path = args.out / f'{number:03d}_{sample.video_name.replace("/", "_")}.{"webm" if args.video else "png"}'
        with guard.writing(path):
            if args.video:
                with video_writer(path, args.fps) as append:
                    for picture in pictures:
                        append(picture)
            else:
                write_picture(path, contact_sheet(pictures))
        print(path)
