"""From the files of the runs to the three tables."""

import csv
import html
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mmevent import InputError
from mmevent.evaluation.score_record import write_record
from mmevent.utils.outputs import OutputGuard
from mmevent.workflows.sweep.plan import Plan
from mmevent.workflows.sweep.run_folder import SCORES, note_failure
from mmevent.workflows.sweep.table_text import for_latex, for_markdown, in_one_line
from mmevent.workflows.sweep.tables import write_tables

MARKDOWN = MarkdownIt('commonmark').enable(['table', 'strikethrough'])


def tables_of(out, rows, key='k', columns=None):
    """Each row is a value, and for each seed its scores, the reason of its failure, or None."""
    tests = []
    for number, (_, runs) in enumerate(rows):
        tests.append([f'runs/{number}_seed_{seed}/test' for seed in range(len(runs))])
        for test, run in zip(tests[-1], runs):
            if isinstance(run, dict):
                write_record(out / test / SCORES, run, {}, OutputGuard('test'))
            elif run is not None:
                note_failure(out / test, run)
    return write_tables(out, Plan(list(range(len(tests[0]))), [{key: value} for value, _ in rows], tests, columns))


def read_csv(path):
    with path.open(encoding='utf-8', newline='') as file:
        return list(csv.DictReader(file))


def shown_cells(markdown):
    """The cells as a browser shows them. Any markup in one fails the test."""
    rows = re.findall(r'<tr>(.*?)</tr>', MARKDOWN.render(markdown), re.DOTALL)
    cells = [re.findall(r'<t[hd][^>]*>(.*?)</t[hd]>', row) for row in rows]
    assert not any('<' in cell for row in cells for cell in row)
    return [[html.unescape(cell) for cell in row] for row in cells]


def test_the_mean_and_the_sample_deviation_leave_out_what_failed(tmp_path):
    def scores(value):
        return {'event/mAP': value, 'event/mAP_l': -1, 'event/score_thr': 0.01, 'event/protocol': 'coco'}

    rows = [
        ('all', [scores(0.1), scores(0.2), scores(0.6)]),
        ('some', [scores(0.5), 'It broke.', scores(float('nan'))]),
        ('none', ['It broke.', scores(float('inf')), {}]),
        ('later', [None, scores(0.25), None]),
    ]
    result = tables_of(tmp_path, rows)
    assert shown_cells((tmp_path / 'results.md').read_text(encoding='utf-8')) == [
        ['k', 'Runs', 'mAP'],
        ['all', '3', '0.300 ± 0.265'],
        ['some', '1 (2 failed)', '0.500'],
        ['none', '0 (3 failed)', 'failed'],
        ['later', '1 (2 unfinished)', '0.250'],
    ]
    whole, some, none, later = read_csv(tmp_path / 'results.csv')
    assert float(whole['event/mAP_std']) == pytest.approx(np.std([0.1, 0.2, 0.6], ddof=1))
    logs = 'runs/1_seed_1/run.log runs/1_seed_2/run.log'
    assert list(some.values()) == ['some', '1', '2', '0', '0.5', '', logs]
    assert (none['event/mAP_mean'], later['unfinished']) == ('', '2')
    each = [(run['status'], run['event/mAP'], run['reason']) for run in read_csv(tmp_path / 'runs.csv')[3:6]]
    assert each == [('done', '0.5', ''), ('failed', '', 'It broke.'), ('failed', '', 'The score event/mAP is nan.')]
    latex = (tmp_path / 'results.tex').read_text()
    assert 'all & 3 & 0.300 $\\pm$ 0.265 \\\\\nsome & 1 (2 failed) & 0.500 \\\\\nnone & 0 (3 failed) & failed' in latex
    assert r'runs/1\_seed\_1/run.log' in latex and 'runs/1_seed_1/run.log' in result.markdown
    assert (len(result.failed), len(result.unfinished)) == (5, 2)


def test_scores_of_parts_and_of_other_metrics(tmp_path):
    first = {'event/mAP': 0.5, 'event/gen1/mAP': 0.25, 'own/error': 2e-5, 'own/bias': -1, 'own/each': np.array([1, 2])}
    second = {**first, 'event/HOTA': 0.75, 'event/labels': 'model-labelled by motion'}
    result = tables_of(tmp_path, [(1, [first, second]), (2, [{'event/mAP': 0.5}] * 2)])
    shown = dict(zip(*shown_cells(result.markdown)[:2]))
    assert shown['event/gen1/mAP'] == '0.250 ± 0.000' and shown['own/each.1'] == '2.000 ± 0.000'
    assert shown['own/error'] == '0.000020 ± 0.000000' and shown['own/bias'] == '-1.000 ± 0.000'
    assert shown['event/HOTA'] == '0.750 (of 1)' and shown_cells(result.markdown)[2][3] == 'n/a'
    assert [row['event/HOTA_runs'] for row in read_csv(tmp_path / 'results.csv')] == ['1', '0']
    assert 'labels model-labelled by motion in some rows' in result.markdown
    chosen = tables_of(tmp_path, [(1, [first, second])], columns=['gen1/mAP', 'event/mAP'])
    assert shown_cells(chosen.markdown)[0] == ['k', 'Runs', 'gen1/mAP', 'mAP']


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    texts = ['=1+1', '@SUM(A1)', '-2+3', '+a', 'a|b\\|', '<img src=x>', '[a](b) *c* `d`', r'\input{x} 5% & $#^~_']
    values = [*texts, 'two\nlines, "x"', -1, 1e-3, [-1, 2]]
    name = '=cmd|<b>_&'
    result = tables_of(tmp_path, [(value, [{name: 0.5}, f'{value}']) for value in values], key='@key|%')
    heading, *body = shown_cells(result.markdown)
    assert heading == ['@key|%', 'Runs', name]
    assert [row[0] for row in body] == [*texts, r'two\nlines, "x"', '-1', '0.001', '[-1, 2]']
    tags = set(re.findall(r'<(\w+)', MARKDOWN.render(result.markdown)))
    assert tags == {'table', 'thead', 'tbody', 'tr', 'th', 'td', 'p'}
    for table in ('results.csv', 'runs.csv'):
        rows = read_csv(tmp_path / table)
        cells = {cell for row in rows for cell in (*row, *row.values())}
        assert {cell for cell in cells if cell.startswith(('=', '+', '-', '@'))} == {'-1'}
        assert {"'=1+1", "'-2+3", '0.001', "'@key|%"} <= cells
    latex = (tmp_path / 'results.tex').read_text()
    assert r'\textbackslash{}input\{x\} 5\% \& \$\#\textasciicircum{}\textasciitilde{}\_ & 1' in latex
    assert '\n-1 & 1' in latex and '\n{[}-1, 2{]} & 1' in latex


def test_a_slurm_task_shows_the_values_as_the_sweep_does(tmp_path):
    values = [(64, 48), [(1, 'a')], dict(size=(2,)), np.int64(-3), np.float32(0.1), np.True_, True, None, Path('-a')]
    paths = tables_of(tmp_path, [(value, [{'a': 0.5}]) for value in values]).paths
    from_the_values = [path.read_bytes() for path in paths]
    assert [path.read_bytes() for path in write_tables(tmp_path).paths] == from_the_values


def test_the_notes_are_plain_to_read_and_claim_no_spread_for_one_seed(tmp_path):
    notes = tables_of(tmp_path, [(1, ['Step 2: see https://a.example'])]).markdown.split('\n\n')[1:]
    assert notes[0].startswith('Scores of seed 0 alone')
    assert notes[1].startswith(r'Failed: seed 0 k=1. Step 2: see https\://a.example')


AWKWARD = st.text('ab1 _*`[]()<>&|\\~$#%^{}!-:/.;\'"\n\t\x00\N{SNOWMAN}', max_size=12)


@given(AWKWARD)
def test_any_text_is_shown_as_it_is(text):
    assert shown_cells(f'| a | b |\n|---|---|\n| {for_markdown(text)} | 1 |\n')[1] == [in_one_line(text).strip(), '1']
    harmless = r'\\text[a-z]+\{\}|\\texttt\{\\char34\}|\\[&%$#_{}]|\{[][*]?\}'
    assert not re.search(r'[][\\{}&%$#_^~<>|\n\x00]', re.sub(harmless, '', for_latex(text)))


def test_an_edited_table_and_a_newer_format_are_refused(tmp_path):
    tables_of(tmp_path, [(1, [{'a': 1}])])
    (tmp_path / 'results.tex').write_text('polished by hand')
    with pytest.raises(InputError, match='has been changed'):
        write_tables(tmp_path)
    write_tables(tmp_path, overwrite=True)
    for path in (tmp_path / 'runs/0_seed_0/test' / SCORES, tmp_path / 'sweep.json'):
        path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
        with pytest.raises(InputError, match=f'{path.name} has format version 2'):
            write_tables(tmp_path)
