"""Look at a folder of labelled recordings, and write a short config to train or fine-tune on it."""

import argparse
import shlex
from pathlib import Path

from mmevent.cli import arguments
from mmevent.utils.errors import InputError, MissingInputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('data', type=Path, metavar='DATA')
    parser.add_argument('--from', dest='base', required=True, metavar='CONFIG_OR_CHECKPOINT')
    parser.add_argument('--out', type=Path, required=True, metavar='mine.py')
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='in the order of their ids')
    parser.add_argument('--iters', type=arguments.positive, metavar='N', help='default: about 30 passes over the data')
    parser.add_argument('--weights', type=Path, metavar='CHECKPOINT', help='to start from, if --from is a config')
    arguments.add_event_options(parser)
    arguments.add_label_time_unit(parser)
    arguments.add_imports(parser)
    arguments.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.config.source_text import as_source
    from mmevent.labels.importing import check_classes
    from mmevent.utils.outputs import OutputGuard, write_text
    from mmevent.workflows.init_config import base_of_checkpoint, base_of_config, fine_tuning_config

    if args.out.suffix != '.py' or '.' in args.out.stem:
        raise InputError(f'--out {args.out} must be a Python file with no other dot in its name, such as mine.py.')
    check_classes(args.classes or ())
    arguments.import_user_modules(args.modules)
    source, weights = Path(args.base).expanduser(), args.weights
    if source.suffix.lower() in ('.pth', '.pt', '.ckpt'):
        base, weights = base_of_checkpoint(source, args.out), weights or source
    else:
        base = base_of_config(args.base, args.out)
    if weights and not weights.is_file():
        raise MissingInputError(f'The checkpoint {weights} does not exist. Check the path.')
    options = arguments.given(args, 'sensor_size', 'time_unit', 'camera', 'label_time_unit')
    text = fine_tuning_config(args.data.expanduser(), base, weights, args.classes, args.iters, **options)
    if args.modules:
        inherited = (base.cfg.get('custom_imports') or {}).get('imports') or ()
        modules = ['mmevent', *([inherited] if isinstance(inherited, str) else inherited), *args.modules]
        text += f'custom_imports = {as_source(dict(imports=list(dict.fromkeys(modules))))}\n'
    files = {args.out: text} | ({args.out.with_name(base.name): base.source} if base.source else {})
    with OutputGuard('init', [weights], args.overwrite).writing(*files):
        for path, content in files.items():
            write_text(path, content)
    print(f'{text}\n# Wrote {" and ".join(map(str, files))}. Next: mmevent train {shlex.quote(str(args.out))}')
