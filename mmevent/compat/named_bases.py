"""``_base_ = ['mmevent::rvt/rvt_tiny_gen1.py']``, and the same for MMDetection. Importing this module enables both.

MMEngine knows a fixed list of packages, and finds them with ``pkg_resources``, which setuptools no longer has.
"""

import importlib.util
from pathlib import Path

from mmengine.config import Config

from mmevent.utils.errors import MissingInputError, nearest_name

_PACKAGE = Path(__file__).parent.parent
CONFIG_FOLDER = _PACKAGE / 'configs' if (_PACKAGE / 'configs').is_dir() else _PACKAGE.parent / 'configs'
_stock_path = Config._get_cfg_path


def named_config(name: str) -> Path | None:
    """The file of a name such as ``mmdet::yolox/yolox_s_8xb8-300e_coco.py``. None for any other kind of name."""
    package, is_named, relative = name.partition('::')
    spec = importlib.util.find_spec(package) if is_named and package in ('mmevent', 'mmdet') else None
    if spec is None or spec.origin is None:
        return None
    folder = CONFIG_FOLDER if package == 'mmevent' else Path(spec.origin).parent / '.mim' / 'configs'
    path = folder / f'{relative.removesuffix(".py")}.py'
    if not path.is_file():
        known = {each.stem: each.relative_to(folder).as_posix() for each in folder.glob('**/*.py')}
        nearest = nearest_name(path.stem, known, 0.6)
        hint = f'Did you mean {package}::{known[nearest]}?' if nearest else f'The configs are in {folder}.'
        raise MissingInputError(f'There is no config {name}. {hint}')
    return path


def _base_path(name: str, child: str) -> tuple[str, str | None]:
    path = named_config(name)
    if path is None:
        return _stock_path(name, child)
    # Our configs' types are in MMDetection's scope, or in the two registries that need no scope.
    return str(path), 'mmdet' if name.startswith('mmdet::') else None


Config._get_cfg_path = staticmethod(_base_path)
