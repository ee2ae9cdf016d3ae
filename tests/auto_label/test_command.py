"""``labels auto``: its files, a person's labels, resuming, ranks and failures."""

import json
import re
import shutil
import sys

import h5py
import numpy as np
import pytest

from mmevent import (
    DataWarning,
    InputError,
    auto_label,
    declare_empty_frames,
    make_boxes,
    open_events,
    read_boxes,
    real_labels,
    write_boxes,
)
from mmevent.datasets.layouts import LabelRules, PropheseeLayout
from mmevent.labels.model_labels import read_label_files
from mmevent.workflows.auto_label import progress, results
from mmevent.workflows.auto_label.ranks import Rank, find_rank
from mmevent.workflows.auto_label.sources import find_sources
from tests.auto_label.teachers import SIZE, TIMES, WEAK_TIME, WORDS, ScriptedTeacher, contents, write_events
from tests.helpers import ROOT, finish, run, start, torchrun

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
PROGRAM = [sys.executable, '-m', 'tests.auto_label.teachers']
HAND_BOX = [30, 25, 50, 40]


@pytest.fixture
def data(tmp_path):
    write_events(tmp_path / 'data/a_td.dat')
    return tmp_path / 'data'


@pytest.fixture
def out(tmp_path):
    return tmp_path / 'out'


def label(data, out, **options):
    return auto_label(data, out, teacher=options.pop('teacher', None) or ScriptedTeacher(), **options)


def interrupt():
    raise KeyboardInterrupt


def test_a_folder_keeps_its_splits_and_each_file_says_what_it_is(tmp_path, out):
    for seed, split in enumerate(('train', 'val')):
        write_events(tmp_path / f'data/{split}/a_td.dat', seed)
    made = label(tmp_path / 'data', out)
    assert made.paths == {'train/a': out / 'train/a_bbox.npy', 'val/a': out / 'val/a_bbox.npy'}
    boxes, empty = read_label_files(made.paths['val/a'])
    assert boxes['t'].tolist() == [*TIMES[:12], WEAK_TIME]
    assert boxes['ignore'].tolist() == [False] * 12 + [True]
    assert boxes['class_confidence'][0] == pytest.approx(0.94)
    assert empty.times.tolist() == [time for time in TIMES[12:] if time != WEAK_TIME]
    assert (out / 'classes.txt').read_text() == 'car\n'
    record = json.loads((out / 'val/a_labelled_by.json').read_text())
    assert (record['version'], record['labels'], record['model_times']) == (1, WORDS, TIMES)
    assert '12 boxes and 1 ignored ones on 20 frames, of which 7 are empty' in made.recordings[0].summary[0]


def test_a_persons_labels_win_at_their_times_and_beside_them(data, out):
    hand = make_boxes([100_000, 310_000], [HAND_BOX] * 2, 0, track_id=7, distance=2.5)
    write_boxes(data / 'a_bbox.npy', hand)
    declare_empty_frames(data / 'a_bbox.npy', [200_000])
    before = contents(data)
    path = label(data, out, overwrite=True).paths['a']
    assert contents(data) == before
    real = real_labels(path)
    assert real.boxes[list(hand.dtype.names)].tolist() == hand.tolist()
    assert real.empty.times.tolist() == [200_000]
    boxes = read_boxes(path)
    assert boxes['t'][~boxes['ignore']][:6].tolist() == [50_000, 100_000, 150_000, 250_000, 310_000, 350_000]


@pytest.mark.parametrize('name', ['a_bbox.npy', 'a_bbox.csv', 'a_gt.npy', 'a_empty.json'])
@pytest.mark.parametrize('is_own_folder', [True, False])
def test_a_persons_file_is_never_replaced_or_hidden(data, out, name, is_own_folder):
    write_events(data / 'b_td.dat', 1)
    if is_own_folder:
        out = data
    if name.endswith('.json'):
        declare_empty_frames(out / 'a_bbox.npy')
    else:
        write_boxes(out / name, make_boxes(100_000, [HAND_BOX], 0))
    before = contents(out)
    with pytest.warns(DataWarning, match='never replaced'):
        made = label(data, out, overwrite=True)
    assert [recording.outcome for recording in made.recordings] == ['kept', 'labelled']
    after = contents(out)
    assert {name: after[name] for name in after if name.startswith('a_') or name in before} == before


@pytest.mark.parametrize('change', ['box', 'empty', 'source'])
def test_a_result_with_a_persons_only_copy_is_kept(data, out, tmp_path, change):
    write_boxes(data / 'a_bbox.npy', make_boxes(100_000, [HAND_BOX], 0))
    path = label(data, out).paths['a']
    if change == 'box':
        write_boxes(path, np.load(path)[1:])
    elif change == 'empty':
        declare_empty_frames(path, [900_000])
    else:
        (data / 'a_bbox.npy').unlink()
    before = contents(out)
    with pytest.warns(DataWarning, match='--label-root'):
        label(data, out, teacher=ScriptedTeacher(top=11), overwrite=True)
    assert contents(out) == before
    again = label(data, tmp_path / 'again', teacher=ScriptedTeacher(top=11), label_root=out).paths['a']
    assert real_labels(again).boxes['t'].tolist() == [100_000]
    assert set(read_boxes(again)['y'].tolist()) == {11, 25, 30}


def test_labels_that_a_person_saves_while_the_teacher_looks_are_kept(data, out):
    hand = make_boxes(100_000, [HAND_BOX], 0)
    with pytest.warns(DataWarning, match='never replaced'):
        label(data, out, teacher=ScriptedTeacher(after=3, then=lambda: write_boxes(out / 'a_bbox.npy', hand)))
    assert read_boxes(out / 'a_bbox.npy').tolist() == hand.tolist()


def test_a_models_labels_beside_the_events_are_replaced_and_are_no_persons(data, out):
    label(data, data)
    assert set(read_boxes(label(data, data, teacher=ScriptedTeacher(top=11)).paths['a'])['y'].tolist()) == {11, 30}
    assert not len(real_labels(label(data, out).paths['a']).times)


def test_a_recording_that_a_person_labelled_throughout_is_only_copied(data, out):
    write_boxes(data / 'a_bbox.npy', make_boxes(100_000, [HAND_BOX], 0))
    declare_empty_frames(data / 'a_bbox.npy')
    teacher = ScriptedTeacher()
    boxes, empty = real_labels(label(data, out, teacher=teacher).paths['a'])
    assert (teacher.looked, len(boxes), empty.everywhere) == (0, 1, True)


def test_a_persons_classes_are_matched_by_name_or_refused(data, out, tmp_path):
    write_boxes(data / 'a_bbox.npy', make_boxes([100_000, 200_000], [HAND_BOX] * 2, [0, 1]))
    with pytest.raises(InputError, match="class 'class_1'"):
        label(data, tmp_path / 'unnamed')
    (data / 'classes.txt').write_text('Bus\ncar\n')
    path = label(data, out, teacher=ScriptedTeacher(['car', 'bus'])).paths['a']
    assert real_labels(path).boxes['class_id'].tolist() == [1, 0]
    with pytest.raises(InputError, match="class 'Bus'"):
        label(data, tmp_path / 'fewer')
    before = contents(data)
    with pytest.raises(InputError, match='in the order Bus car'):
        label(data, data, teacher=ScriptedTeacher(['car', 'bus']), overwrite=True)
    assert contents(data) == before


def test_other_classes_replace_a_folder_only_whole_and_on_request(data, out):
    write_events(data / 'b_td.dat', 1)
    label(data, out)
    with pytest.raises(InputError, match='--overwrite'):
        label(data, out, teacher=ScriptedTeacher(['bus']))
    with pytest.raises(InputError, match=r'another --out\.'):
        label(data / 'a_td.dat', out, teacher=ScriptedTeacher(['bus']), overwrite=True)
    with pytest.raises(KeyboardInterrupt):
        label(data, out, teacher=ScriptedTeacher(['bus'], after=45, then=interrupt), overwrite=True)
    assert (out / 'classes.txt').read_text() == 'bus\n'
    assert [path.name for path in out.glob('*.npy')] == ['a_bbox.npy']


def test_another_recording_of_the_same_name_is_refused(data, out, tmp_path):
    label(data, out)
    assert label(shutil.copytree(data, tmp_path / 'moved'), out).recordings[0].outcome == 'up to date'
    other = write_events(tmp_path / 'other/a_td.dat', 1)
    with pytest.raises(InputError, match='has the labels of'):
        label(other, out)
    assert label(other, out, overwrite=True).recordings[0].outcome == 'labelled'


def test_results_are_on_the_clock_and_in_microseconds_whatever_a_persons_unit(data, out):
    start, shift = 1_600_000_000_000_000, 1_600_000_000_000_000 - 10_000
    events = open_events(data / 'a_td.dat').read()
    (data / 'a_td.dat').unlink()
    with h5py.File(data / 'a.h5', 'w') as file:
        file.attrs.update(width=SIZE[0], height=SIZE[1], time_shift=shift)
        file.update(t=events.t + start, x=events.x, y=events.y, p=events.p)
    stored = open_events(data / 'a.h5')
    first = stored.first_time - events.t[0] - stored.time_shift
    write_boxes(data / 'a_bbox.npy', make_boxes(first // 1000 + 100, [[6, 10, 17, 20]], 0))
    path = label(data, out, label_time_unit='ms').paths['a']
    assert real_labels(path).times.tolist() == [first + 100_000]
    recording = next(PropheseeLayout(label_time_unit='ms').read_split(data, out, '', LabelRules()))
    assert recording.source.shift == stored.time_shift != 0
    assert (recording.frame_times[recording.labelled] - first).tolist() == TIMES


@pytest.mark.parametrize('after', [0, 7, 20, 33])
def test_an_interrupted_job_goes_on_where_it_was(data, out, tmp_path, after):
    label(data, tmp_path / 'whole')
    with pytest.raises(KeyboardInterrupt):
        label(data, out, teacher=ScriptedTeacher(after=after, then=interrupt))
    assert not list(out.glob('a_*'))
    with (out / '.mmevent-sightings/a_bbox').open('ab') as journal:
        journal.write(bytes(50))  # As after a power cut.
    teacher = ScriptedTeacher()
    label(data, out, teacher=teacher)
    assert teacher.looked == 40 - after
    assert contents(out) == contents(tmp_path / 'whole')


@pytest.mark.parametrize('step', ['write_record', 'write_boxes', 'declare_empty_frames'])
def test_a_job_that_ends_between_its_files_leaves_no_labels_for_a_persons(data, out, tmp_path, monkeypatch, step):
    label(data, tmp_path / 'whole')
    label(data, out, teacher=ScriptedTeacher(top=11))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(results, step, lambda *arguments: interrupt())
        label(data, out)
    assert not len(real_labels(out / 'a_bbox.npy').times)
    label(data, out)
    assert contents(out) == contents(tmp_path / 'whole')


def test_only_what_has_changed_is_done_again(data, out):
    def looks(top=10, **options):
        teacher = ScriptedTeacher(top=top)
        return label(data, out, teacher=teacher, **options).recordings[0].outcome, teacher.looked

    assert looks() == ('labelled', 40)
    assert looks() == ('up to date', 0)
    assert looks(cleaning=dict(ignore_below=0.9)) == ('labelled', 0)
    assert read_boxes(out / 'a_bbox.npy')['ignore'].sum() > 1
    write_boxes(data / 'a_bbox.npy', make_boxes(100_000, [HAND_BOX], 0))
    assert looks() == ('labelled', 0)
    assert looks(top=11) == ('labelled', 40)
    write_events(data / 'a_td.dat', seed=1)
    assert looks(top=11) == ('labelled', 40)


def test_one_bad_recording_costs_only_itself(data, out):
    (data / 'b.aedat4').write_bytes(b'#!AER-DAT4.0\r\nbroken')
    write_events(data / 'c_td.dat')
    with pytest.warns(DataWarning, match='b is not labelled'), pytest.raises(InputError, match=r'1 of 3 .*: b\.'):
        label(data, out)
    assert sorted(path.name for path in out.glob('*.npy')) == ['a_bbox.npy', 'c_bbox.npy']


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(fps=10), '--fps'),
        (dict(period=0), 'period'),
        (dict(cleaning=dict(ignore=1)), 'ignore_below'),
        (dict(cleaning=dict(ignore_below=2)), 'out of range'),
        (dict(label_root='nowhere'), '--label-root'),
        (dict(classes=['bus']), 'the teacher has'),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(data, out, options, message):
    with pytest.raises(InputError, match=message):
        label(data, out, **options)
    assert not out.exists()


def test_the_labels_of_another_layout_are_not_passed_over_in_silence(shared):
    with pytest.warns(DataWarning) as caught:
        find_sources(shared / 'samples/pedro')
    assert "layout 'pedro'" in str(caught[0].message)


def test_a_log_gets_lines_of_progress(data, out, monkeypatch, capsys):
    monkeypatch.setattr(progress, 'SECONDS_BETWEEN_LINES', 0)
    label(data, out)
    lines = capsys.readouterr().err.splitlines()
    assert (lines[19], lines[-1]) == ('a (1 of 1): 50%', 'a (1 of 1): 100%')


@pytest.mark.parametrize(
    ('variables', 'rank'),
    [
        ('RANK=3 WORLD_SIZE=4 LOCAL_RANK=1 SLURM_PROCID=0 SLURM_NTASKS=2', Rank(3, 4, 1)),
        ('SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=2', Rank(1, 2)),
        ('SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_LOCALID=1', Rank(1, 2, 1)),
        ('SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=8', Rank()),
    ],
)
def test_the_launchers_variables(monkeypatch, variables, rank):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split('='))
    assert find_rank() == rank


@pytest.mark.slow
def test_a_killed_job_gives_the_same_bytes(data, out, tmp_path):
    write_events(data / 'b_td.dat', 1)
    label(data, tmp_path / 'whole')
    run([*PROGRAM, data, out], ROOT, succeeds=False, KILLED_AFTER='67')
    assert 'a,b with 13 looks' in run([*PROGRAM, data, out], ROOT)
    assert contents(out) == contents(tmp_path / 'whole')


@pytest.mark.slow
@pytest.mark.parametrize('launcher', ['torchrun', 'slurm'])
def test_processes_share_the_recordings_out(data, out, tmp_path, launcher):
    for seed, name in enumerate('bcde', 1):
        write_events(data / f'{name}_td.dat', seed)
    label(data, tmp_path / 'alone')
    if launcher == 'torchrun':
        printed = torchrun(2, '-m', 'tests.auto_label.teachers', data, out)
    else:
        ranks = [start([*PROGRAM, data, out], ROOT, SLURM_PROCID=rank, SLURM_NTASKS='2') for rank in '01']
        printed = ''.join(finish(rank) for rank in ranks)
    assert sorted(re.findall(r'labelled (\S+) with', printed)) == ['a,c,e', 'b,d']
    assert contents(out) == contents(tmp_path / 'alone')


@pytest.mark.slow
def test_a_process_with_a_bad_recording_lets_the_others_finish(data, out):
    (data / 'b.aedat4').write_bytes(b'#!AER-DAT4.0\r\nbroken')
    printed = torchrun(2, '-m', 'tests.auto_label.teachers', data, out, 'slow', succeeds=False)
    assert 'could not be labelled: b.' in printed
    assert (out / 'a_bbox.npy').exists()


@pytest.mark.slow
def test_the_command_shares_out_motion_without_torch(data, out, tmp_path, mmevent):
    write_events(data / 'b_td.dat', 1)
    words = ['labels', 'auto', data, '--teacher', 'motion', '--classes', 'car', '--cleaning', 'shortest_track=0']
    assert 'mmevent init' in mmevent(*words, '--out', tmp_path / 'alone').out
    program = 'import sys; from mmevent.cli import main; assert not main() and "torch" not in sys.modules'
    command = [sys.executable, '-c', program, *words, '--out', out]
    for process in [start(command, ROOT, RANK=rank, WORLD_SIZE=2) for rank in range(2)]:
        assert 'had 1 of 2 recordings' in finish(process)
    assert contents(out) == contents(tmp_path / 'alone')


def test_motion_resumes_within_a_real_recording(shared, out, mmevent):
    words = ['labels', 'auto', shared / 'samples/road/road.aedat4', '--teacher', 'motion', '--classes', 'car']
    mmevent(*words, '--out', out)
    whole = contents(out)
    for path in out.glob('road_*'):
        path.unlink()
    journal = out / '.mmevent-sightings/road_bbox'
    journal.write_bytes(journal.read_bytes()[:2000])
    assert re.search(r'had done \d\d% of', mmevent(*words, '--out', out).out)
    assert contents(out) == whole
