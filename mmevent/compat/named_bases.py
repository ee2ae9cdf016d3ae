"""``_base_ = ['mmevent::rvt/rvt_tiny_gen1.py']``, and the same for MMDetection. Importing this module enables both.

MMEngine knows a fixed list of packages, and finds them with ``pkg_resources``, which setuptools no longer has.
Remove when MMEngine finds the configs of any installed package.
"""

import importlib.util
from pathlib import Path

from mmengine.config import Config

from mmevent.utils.errors import MissingInputError, nearest_name

_PACKAGE = Path(__file__).parent.parent
CONFIG_FOLDER = _PACKAGE / 'configs'
if not CONFIG_FOLDER.is_dir():  # A wheel has the configs inside the package, and a clone has them beside it.
    CONFIG_FOLDER = _PACKAGE.parent / 'configs'
_stock_path = Config._get_cfg_path


def _config_folder(package: str) -> Path | None:
    """Where a package keeps its configs. None unless it is mmevent or an installed MMDetection."""
    if package == 'mmevent':
        return CONFIG_FOLDER
    if package != 'mmdet':
        return None
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return None
    return Path(spec.origin).parent / '.mim' / 'configs'


def named_config(name: str) -> Path | None:
    """The file of a name such as ``mmdet::yolox/yolox_s_8xb8-300e_coco.py``. None for any other kind of name."""
    if '::' not in name:
        return None
    package, _, relative = name.partition('::')
    folder = _config_folder(package)
    if folder is None:
        return None
    path = folder / f'{relative.removesuffix(".py")}.py'
    if path.is_file():
        return path
    known = {each.stem: each.relative_to(folder).as_posix() for each in folder.glob('**/*.py')}
    nearest = nearest_name(path.stem, known, 0.6)
    if nearest:
        raise MissingInputError(f'There is no config {name}. Did you mean {package}::{known[nearest]}?')
    raise MissingInputError(f'There is no config {name}. The configs are in {folder}.')


def _base_path(name: str, child: str) -> tuple[str, str | None]:
    """The path and the scope of a base that the file ``child`` names."""
    path = named_config(name)
    if path is None:
        return _stock_path(name, child)
    if name.startswith('mmdet::'):
        return str(path), 'mmdet'
    # Our configs' types are in MMDetection's scope, or in the two registries that need no scope.
    return str(path), None


Config._get_cfg_path = staticmethod(_base_path)
