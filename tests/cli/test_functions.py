"""Each command is one call of a public function, which gives a program what the command gives a user."""

import ast
import inspect
import json
import sys

import pytest

import mmevent as package
from mmevent import InputError
from mmevent.cli import COMMANDS, build_parser
from tests.helpers import ROOT, random_events, run
from tests.io import writers

FUNCTIONS = {
    'demo': ['run_demo'],
    'inspect': ['inspect_path'],
    'frames': ['write_frames'],
    'labels': ['import_labels', 'export_labels', 'auto_label'],
    'browse': ['browse_data'],
    'simulate': ['simulate_recordings'],
    'init': ['init_config'],
    'config': ['list_configs', 'flatten_config'],
    'train': ['train_model'],
    'self-train': ['self_train'],
    'test': ['evaluate_model'],
    'sweep': ['run_sweep'],
    'score': ['score_files'],
    'report': ['write_report'],
    'benchmark': ['benchmark_model'],
    'convert': ['convert_events', 'convert_checkpoint'],
    'infer': ['infer_files'],
    'track': ['track_files'],
    'export': ['export_model'],
    'check': ['check_device'],
    'cache': ['list_cache', 'clear_cache'],
}
# What a command may take from the package beside its functions, its constants and its types.
FOR_ARGUMENTS_AND_PRINTING = {'InputError', 'import_user_modules', 'cache_folder'}
OTHER_KEYWORDS = {'score_thr': 'score_threshold', 'work_dir': 'work_dirs'}
FLAGS_WITHOUT_KEYWORD = {'help', 'json', 'modules', 'local_rank'}


def source_of(command):
    return (ROOT / 'mmevent/cli' / f'{command}.py'.replace('-', '_')).read_text()


def imported_names(command):
    """The names that a command's module takes from outside cli/, other than for annotations."""
    tree = ast.parse(source_of(command))
    tree.body = [node for node in tree.body if not isinstance(node, ast.If)]  # That is TYPE_CHECKING.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            assert {alias.name for alias in node.names} <= sys.stdlib_module_names
        elif isinstance(node, ast.ImportFrom):
            is_standard = node.module.partition('.')[0] in sys.stdlib_module_names
            if not is_standard and not node.module.startswith(('mmevent.cli', 'rich')):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize('command', COMMANDS)
def test_a_command_calls_only_its_public_functions(command):
    used = {name for name in imported_names(command) if not name.isupper()}
    assert used - FOR_ARGUMENTS_AND_PRINTING == set(FUNCTIONS[command])
    source = source_of(command)
    for name in FUNCTIONS[command]:
        assert source.count(f'{name}(') == 1
        assert name in package.__all__ and 'Example:' in getattr(package, name).__doc__


def flags_of(parser):
    for action in parser._actions:
        if action.option_strings:
            yield action.dest
        elif isinstance(action.choices, dict):
            for inner in action.choices.values():
                yield from flags_of(inner)


def test_every_flag_is_a_keyword_of_the_function():
    for command, parser in build_parser()._subparsers._group_actions[0].choices.items():
        keywords = set()
        for name in FUNCTIONS[command]:
            keywords.update(inspect.signature(getattr(package, name)).parameters)
        for flag in set(flags_of(parser)) - FLAGS_WITHOUT_KEYWORD:
            assert flag in keywords or OTHER_KEYWORDS.get(flag) in keywords, f'{command} {flag}'


def test_help_and_the_light_functions_load_no_torch(simulated, tmp_path):
    program = f"""
import contextlib, sys, mmevent, mmevent.cli
with contextlib.suppress(SystemExit):
    mmevent.cli.main(['--help'])
assert 'numpy' not in sys.modules
folder = {str(simulated / 'test')!r}
assert mmevent.inspect_path(folder)['recordings'] == 3 and mmevent.flatten_config('convlstm_demo')
assert mmevent.score_files(folder, folder, 'coco').scores['mAP'] > 0.99
mmevent.infer_files, mmevent.write_frames, mmevent.convert_events, mmevent.check_device, mmevent.list_cache
assert 'torch' not in sys.modules
"""
    run([sys.executable, '-c', program], cwd=tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob('[!.]*')}


def test_the_functions_write_what_the_commands_write(mmevent, trained, simulated, tmp_path):
    events = str(simulated / 'test/simulated_000_td.dat')
    data = str(simulated)
    model = str(trained / 'model.pth')
    cases = {
        f'frames {events} --period 20000 --start 0.1 --out OUT': lambda out: (
            package.write_frames(events, out, period=20_000, start=0.1).paths
        ),
        f'browse {data} --split val --out OUT': lambda out: package.browse_data(data, out, split='val'),
        f'convert events {data}/test OUT': lambda out: [
            file.path for file in package.convert_events(f'{data}/test', out)
        ],
        f'init {data} --from {model} --classes a b --iters 7 --out OUT/mine.py': lambda out: (
            package.init_config(data, model, f'{out}/mine.py', classes=['a', 'b'], iters=7).paths
        ),
        f'infer {model} {events} --stop 0.3 --score-thr 0.05 --out OUT': lambda out: (
            package.infer_files(model, events, out, stop=0.3, score_threshold=0.05)[0].paths
        ),
    }
    for number, (line, call) in enumerate(cases.items()):
        by_command = tmp_path / f'command_{number}'
        by_function = tmp_path / f'function_{number}'
        mmevent(*line.replace('OUT', str(by_command)).split())
        paths = call(str(by_function))
        assert contents(by_function) == contents(by_command), line
        assert {path.name for path in paths} == set(contents(by_command)) - {'frames.json'}


def test_the_functions_give_what_the_commands_print(mmevent, trained, simulated, tmp_path):
    assert package.flatten_config('convlstm_demo') == mmevent('config', 'convlstm_demo').out
    report = json.dumps(package.inspect_path(str(simulated), full=True), indent=2)
    assert report + '\n' == mmevent('inspect', simulated, '--full', '--json').out
    model = trained / 'config.py', trained / 'model.pth'
    printed = mmevent('test', *model, '--work-dir', tmp_path, '--cfg-options', f'data_root={simulated}').out
    scores = package.evaluate_model(*model, work_dir=tmp_path, cfg_options={'data_root': str(simulated)})
    assert scores['event/mAP'] > 0 and f'event/mAP: {scores["event/mAP"]}\n' in printed


def test_a_function_never_replaces_an_input_that_it_reads_later(tmp_path):
    (tmp_path / 'in').mkdir()
    (tmp_path / 'out').mkdir()
    for name in 'ab':
        later = writers.dat(tmp_path / f'in/{name}_td.dat', random_events(100))
    (tmp_path / 'out/a_td.dat').hardlink_to(later)
    with pytest.raises(InputError, match='overwrite the input'):
        package.convert_events(tmp_path / 'in', tmp_path / 'out', overwrite=True)


@pytest.mark.parametrize('options', [dict(video='avi'), dict(clock='wall'), dict(period=0), dict(window=0)])
def test_a_function_refuses_what_the_parser_would(simulated, tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        package.write_frames(simulated / 'test/simulated_000_td.dat', tmp_path, **options)
