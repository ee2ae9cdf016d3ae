"""The report and the benchmark of a config."""

import json
import re

import numpy as np
import pytest

from mmevent import Events, make_boxes, write_boxes, write_dat
from mmevent.evaluation import RecordingResult, score


def tables(page):
    """Each section's rows of cells, by its title."""
    sections = re.findall(r'<h2>(.*?)</h2>(.*?)(?=<h2>|</html>)', page.read_text(), re.DOTALL)
    rows = {title: re.findall(r'<tr>(.*?)</tr>', body) for title, body in sections}
    return {title: [re.findall(r'<t[dh]>(.*?)</t[dh]>', row) for row in each] for title, each in rows.items()}


def test_two_runs_and_a_work_dir(trained, tmp_path, mmevent):
    for reset in ('video', 'frame'):
        options = '--work-dir', tmp_path / 'logs', '--cfg-options', f'model.reset_memory={reset}'
        mmevent('test', trained / 'config.py', trained / 'model.pth', '--out', tmp_path / reset, *options)
    (logs := tmp_path / 'work/20260101/vis_data').mkdir(parents=True)
    (logs / 'scalars.json').write_text('{"loss": 3, "step": 50}\n{"loss": 2, "step": 100}\n{"loss": 1, "st')
    mmevent('report', tmp_path / 'video', tmp_path / 'frame', tmp_path / 'work', '--out', tmp_path / 'a.html')
    found, text = tables(tmp_path / 'a.html'), (tmp_path / 'a.html').read_text()
    for column, run in enumerate(('video', 'frame'), 1):
        scores = json.loads(mmevent('score', tmp_path / run / 'labels', tmp_path / run, '--json').out)
        assert [row[column] for row in found['Scores'][1:3]] == [f'{scores[key]:.4f}' for key in ('mAP', 'mAP_50')]
        assert found['AP by class and size'][column][3] == f'{scores["AP_box"]:.4f}'
    assert len(found['mAP by events in the box']) > 3 and 'Training loss' in text and text.count('image/png') == 16
    assert all(source.startswith('data:') for source in re.findall(r'(?:src|href)="([^"]*)', text))


def test_each_table_on_a_scene_whose_answers_are_known(tmp_path, mmevent):
    """One object has 200 events in each frame, and is found. The other has none, and is missed or misnamed."""
    times, busy, quiet, names = [200_000, 2_000_000], (0, 0, 20, 20), (30, 0, 50, 20), ['<script>', '$a_b$']
    write_dat(
        tmp_path / 'data/<i>_td.dat', Events(np.repeat(times, 200) - 5, [5] * 400, [5] * 400, [1] * 400), (64, 48)
    )
    write_boxes(tmp_path / 'data/<i>_bbox.npy', make_boxes(np.repeat(times, 2), [busy, quiet] * 2, 0))
    write_boxes(tmp_path / 'found/<i>_bbox.npy', make_boxes([*times, times[1]], [busy, busy, quiet], [0, 0, 1], 0.9))
    mmevent(
        'report', tmp_path / 'found', '--labels', tmp_path / 'data', '--classes', *names, '--out', tmp_path / 'a.html'
    )
    found, text = tables(tmp_path / 'a.html'), (tmp_path / 'a.html').read_text()
    assert [row[1:] for row in found['mAP by events in the box'][1:]] == [['2', '0.0000'], ['2', '1.0000']]
    assert [row[1:] for row in found["mAP by time since the recording's start"][1:]] == [['2', '0.5050']] * 2
    assert found['Confusion'][1] == ['&lt;script&gt;', '2', '1', '1']
    assert '<script>' not in text and '&lt;i&gt; at 0.20 s: 1 missed, 0 false' in text


def test_dagr_scores_a_frame_only_after_one_with_a_box():
    times = 50_000 * np.arange(1, 7)
    large, small = (0, 0, 40, 40), (0, 0, 10, 10)
    labels = make_boxes(times[[0, 1, 2, 3, 5]], [large, large, small, large, large], 0)
    result = RecordingResult('a', labels, make_boxes(times[[1, 4]], [large] * 2, 0, [0.5, 0.9]), times)
    assert score([result], ['car'], 'dsec_dagr')['mAP'] == pytest.approx(1) and score([result], ['car'])['mAP'] < 0.2


def test_benchmark(mmevent):
    def facts(config, *options):
        return json.loads(mmevent('benchmark', config, '--json', '--frames', 2, '--device', 'cpu', *options).out)

    small, large = facts('convlstm_demo'), facts('convlstm_demo', '--cfg-options', 'setup.sensor_size=(256,192)')
    assert small['parameters'] == 276_437 and large['flops'] == 4 * small['flops'] > 2 * small['parameters']
    assert small['latency_ms'] > 0 and (small['device'][:3], small['precision']) == ('cpu', 'fp32')
    assert facts('evrtdetr_demo', '--precision', 'bf16')['input_shape'] == [4, 96, 128]
