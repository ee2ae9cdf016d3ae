"""Advice for those who run one of MMDetection's scripts that cannot work on events, or on a config's ``setup``.

A script's own lines fail, where no code of ours runs, so the advice comes from ``sys.excepthook``. What works is never
changed. Remove a script's entry when it no longer assumes picture files.
"""

import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

from mmevent.utils.errors import InputError, warn

_FOR_PICTURES = {
    'browse_dataset.py': 'draws colour pictures, and no events. Use: mmevent browse CONFIG --out DIR',
    'confusion_matrix.py': 'reads only the labels of pictures. Use: mmevent test --out, then mmevent report',
    'analyze_results.py': 'reads picture files, and no events. Use: mmevent test --out, then mmevent report',
}
_COMMANDS = {'train.py': 'train', 'test.py': 'test', 'eval_metric.py': 'score', 'get_flops.py': 'benchmark'}
_CAUTIONS = {
    'get_flops.py': 'takes a whole clip of events for one picture, and overlooks the memory. Use: mmevent benchmark',
    'print_config.py': "does not apply the setup of mmevent's configs. Use: mmevent config",
}


def _lines(path: Path) -> set[bytes]:
    return set(path.read_bytes().splitlines())


def _is_mmdetections(script: Path) -> bool:
    """Whether a script has every line of MMDetection's tool of that name. An added import does not matter."""
    spec = importlib.util.find_spec('mmdet')
    if spec is None or spec.origin is None or not script.is_file():
        return False
    tools = Path(spec.origin).parent / '.mim' / 'tools'
    originals = [tools / folder / script.name for folder in ('', 'analysis_tools', 'misc')]
    return any(original.is_file() and _lines(original) <= _lines(script) for original in originals)


def _config_of_script(trace: TracebackType | None) -> Any:
    """The config that the failed script has loaded, or None if it did not get so far."""
    for frame, _ in traceback.walk_tb(trace):
        if frame.f_globals.get('__name__') == '__main__' and 'cfg' in frame.f_locals:
            return frame.f_locals['cfg']
    return None


def _names_our_dataset(node: Any) -> bool:
    if isinstance(node, Mapping):
        return 'EventVideoDataset' in str(node.get('type')) or _names_our_dataset(list(node.values()))
    return isinstance(node, list | tuple) and any(_names_our_dataset(item) for item in node)


def _advice(name: str, error: BaseException, cfg: Any) -> str | None:
    """One line on why the script of that name has failed, or None if that is not for us to say."""
    if not isinstance(error, Exception) or cfg is None or not _names_our_dataset(dict(cfg)):
        return None
    if name in _FOR_PICTURES:
        return f"MMDetection's {name} {_FOR_PICTURES[name]}"
    if cfg.get('setup'):
        return (
            f"MMDetection's {name} does not apply a config's setup. Use: mmevent {_COMMANDS[name]}. "
            'Or flatten the config first: mmevent config mine.py > flat.py'
        )
    if 'tta_model' in cfg:
        return f"MMDetection's {name} --tta flips pictures, and no events. Use: mmevent test --tta"
    if isinstance(error, InputError):
        return str(error)
    return None


def _report_failure(
    name: str, usual_hook: Callable[..., Any], kind: type, error: BaseException, trace: TracebackType | None
) -> None:
    advice = _advice(name, error, _config_of_script(trace))
    if advice is None or os.environ.get('MMEVENT_TRACEBACK'):
        usual_hook(kind, error, trace)
    if advice is not None:
        print(f'mmevent: {advice}', file=sys.stderr)


def advise_users_of_tools() -> None:
    """If the running script is one of MMDetection's tools, name our equivalent where the tool fails or misleads."""
    script = Path(getattr(sys.modules.get('__main__'), '__file__', None) or '')
    name = script.name
    if name not in {*_FOR_PICTURES, *_COMMANDS, *_CAUTIONS} or not _is_mmdetections(script):
        return
    if name in _CAUTIONS:
        warn(f"MMDetection's {name} {_CAUTIONS[name]}")
    if name in _FOR_PICTURES or name in _COMMANDS:
        sys.excepthook = partial(_report_failure, name, sys.excepthook)
