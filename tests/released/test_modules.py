"""Every module of every release imports, with each of its public names, and takes the arguments that it took."""

import ast
import importlib
import inspect
import io
import re
import subprocess
import sys
import tarfile

import pytest

from mmevent import _moved
from tests.helpers import ROOT, run

RELEASES = ('e9fdd6e', 'a61633a')
_MISSING = object()


def released_modules(release):
    archive = subprocess.run(['git', 'archive', release, 'mmevent'], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f'this is not a clone that has the commit {release}')
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for path in files.getnames():
            if path.endswith(('.py', '.pyi')) and not path.endswith('__main__.py'):
                module = path.rpartition('.')[0].replace('/', '.').removesuffix('.__init__')
                yield module, ast.parse(files.extractfile(path).read())


def public_definitions(body):
    """Each name that these statements define or list in ``__all__``, with its statement."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names = [node.name]
        elif isinstance(node, ast.Assign):
            names = [name.id for target in node.targets for name in ast.walk(target) if isinstance(name, ast.Name)]
        elif isinstance(node, ast.AnnAssign):
            names = [node.target.id]
        else:
            continue
        if names == ['__all__']:
            names = ast.literal_eval(node.value)
        yield from ((name, node) for name in names if not name.startswith('_') or name in ('__init__', '__call__'))


def refused_call(old, function, is_method):
    """Why ``function`` does not take the shortest call, the longest, or the one by names that ``old`` took."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    names = [argument.arg for argument in old.args.args]
    if is_method and inspect.ismethod(function):  # A class method is bound already.
        names = names[1:]
    required = len(names) - len(old.args.defaults)
    keywords = {argument.arg: 0 for argument in old.args.kwonlyargs}
    bound = 1 if names[:1] == ['self'] else 0
    try:
        signature.bind(*names[:required], **keywords)
        signature.bind(*names[:bound], **dict.fromkeys(names[bound:]), **keywords)
        by_position = signature.bind(*names, **keywords).arguments
    except TypeError as error:
        return str(error)
    moved = [name for name in names[bound:] if by_position.get(name, name) != name]
    return f'{moved} moved' if moved else None


def is_field(owner, name):
    """Whether the instances of a class get this attribute."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith('mmevent')]
    return any(re.search(rf'self\.{name}\b[^(\n]* = |^    {name}: ', inspect.getsource(base), re.M) for base in ours)


def faults_of(owner, body, path):
    is_class = inspect.isclass(owner)
    for name, node in public_definitions(body):
        value = getattr(owner, name, _MISSING)
        if value is _MISSING and not (is_class and is_field(owner, name)):
            yield f'{path}.{name} is gone'
        elif isinstance(node, ast.ClassDef):
            yield from faults_of(value, node.body, f'{path}.{name}')
        elif isinstance(node, ast.FunctionDef) and callable(value) and refused_call(node, value, is_class):
            yield f'{path}.{name}: {refused_call(node, value, is_class)}'


@pytest.mark.parametrize('release', RELEASES)
def test_every_module_name_and_argument_is_still_there(release):
    modules = list(released_modules(release))
    assert len(modules) > 100
    faults = [fault for name, tree in modules for fault in faults_of(importlib.import_module(name), tree.body, name)]
    assert not faults, '\n'.join(faults)


def test_an_old_path_gives_the_very_same_object():
    for old, new in _moved.MODULES.items():
        assert importlib.import_module(f'mmevent.{old}') is importlib.import_module(f'mmevent.{new}')
        assert sys.modules[f'mmevent.{old}'].__spec__.name == f'mmevent.{new}'
    for old, new in _moved.NAMES.items():
        before, now = (f'mmevent.{path}'.rpartition('.') for path in (old, new))
        assert getattr(importlib.import_module(before[0]), before[2]) is getattr(sys.modules[now[0]], now[2])


def test_old_paths_work_in_a_fresh_program_without_torch():
    program = """
import pickle, sys, mmevent.events
from mmevent.events import *
from mmevent.events.files.dat import DatFile
from mmevent.outputs.guard import OutputGuard
assert mmevent.events.files.dat.DatFile is mmevent.events.dat.DatFile is DatFile and open_events and read_boxes
assert pickle.loads(b'cmmevent.errors\\nInputError\\n.') is mmevent.errors.InputError is mmevent.InputError
assert 'torch' not in sys.modules
"""
    run([sys.executable, '-c', program])


def test_our_own_code_uses_no_old_path():
    old = {f'mmevent.{path}' for path in [*_moved.MODULES, *_moved.NAMES, *_moved.EMPTIED_PACKAGES]}
    for path in (ROOT / 'mmevent').rglob('*.py'):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not old & {node.module, *(f'{node.module}.{alias.name}' for alias in node.names)}, path
