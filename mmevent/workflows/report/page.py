"""The sections of the report's page."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import pairwise

import cv2
import numpy as np

from mmevent.evaluation.matching import RECALL_STEPS
from mmevent.evaluation.scoring import mean_precision, scores_of_parts, summarise
from mmevent.labels.boxes import corners_of
from mmevent.visualization.drawing import draw_boxes, enlarge, seconds_text
from mmevent.workflows.report.analysis import EVENT_COUNTS, MATCHING_IOU, SECONDS, Analysis, WorstFrame, by_range
from mmevent.workflows.report.curves import Curves
from mmevent.workflows.report.html_parts import chart, figure, legend_name, row, score_cell, table
from mmevent.workflows.report.recording_frames import Frames

MOST_DRAWN_CLASSES = 40
_CURVE_TITLES = {'loss': 'Training loss', 'event/mAP': 'Validation mAP', 'lr': 'Learning rate'}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ddd }
table { border-collapse: collapse; margin: .6em 0; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid #e4e4e4 }
th:first-child { text-align: left }
.row { display: flex; flex-wrap: wrap; gap: 1em 2em; align-items: start }
figure { margin: 0 } figcaption { color: #555; font-size: 90%; overflow-wrap: anywhere }
img { max-width: 100% } .frame { width: 340px } .frame img { border: 1px solid #ccc; width: 100% }
"""


def render_page(runs: Sequence[Analysis], curves: Mapping[str, Curves]) -> str:
    """Give the HTML of a page that compares these runs and shows these learning curves. It needs no other file."""
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<title>Detection report</title><style>{_STYLE}</style><h1>Detection report</h1>',
    ]
    if runs:
        names = [legend_name(number, run.name) for number, run in enumerate(runs)]
        precisions = [run.by_area.precision() for run in runs]
        parts.extend(_scores(runs, names, precisions))
        parts.extend(_by_class_and_size(runs, names, precisions))
        parts.extend(_precision_and_recall(runs[0], precisions))
        parts.extend(_by_time_and_events(runs, names))
        parts.extend(_confusions(runs, names))
        parts.extend(_worst_frames(runs, names))
    if curves:
        parts.extend(_learning_curves(curves))
    parts.append('</html>')
    return '\n'.join(parts)


def _scores(runs: Sequence[Analysis], names: Sequence[str], precisions: Sequence[np.ndarray]) -> Iterator[str]:
    scores = [summarise(precision, run.classes) for precision, run in zip(precisions, runs)]
    rows = []
    for key in scores[0]:
        if key.startswith('mAP'):
            cells = [score_cell(each[key]) for each in scores]
            rows.append([key, *cells])
    of_parts = [scores_of_parts(run.by_area, run.classes) for run in runs]
    for part in sorted({part.name for run in runs for part in run.by_area.parts}):
        for key in (f'{part}/mAP', f'{part}/mAP_50'):
            cells = [score_cell(each.get(key, -1)) for each in of_parts]
            rows.append([escape(key), *cells])
    facts: dict[str, object] = {}
    for run in runs:
        facts.update(run.facts)
    for key in facts:
        cells = [escape(str(run.facts.get(key, ''))) for run in runs]
        rows.append([escape(key), *cells])
    yield '<h2>Scores</h2>' + table(['', *names], rows)
    for run, name in zip(runs, names):
        for line in run.ledger.summary():
            yield f'<p>{name}: {escape(line)}</p>'


def _by_class_and_size(
    runs: Sequence[Analysis], names: Sequence[str], precisions: Sequence[np.ndarray]
) -> Iterator[str]:
    rows = []
    for class_id, class_name in enumerate(runs[0].classes):
        for run, name, precision in zip(runs, names, precisions):
            cells = [score_cell(mean_precision(precision[:, :, class_id, size])) for size in range(4)]
            rows.append([escape(class_name), name, run.by_area.label_counts[class_id, 0], *cells])
    yield '<h2>AP by class and size</h2>'
    yield '<p>Small boxes are under 32&times;32 pixels, and large ones over 96&times;96.</p>'
    yield table(['Class', 'Run', 'Labels', 'All', 'Small', 'Medium', 'Large'], rows)


def _precision_and_recall(first_run: Analysis, precisions: Sequence[np.ndarray]) -> Iterator[str]:
    charts = []
    for class_id, class_name in enumerate(first_run.classes[:MOST_DRAWN_CLASSES]):
        if first_run.by_area.label_counts[class_id, 0]:
            lines = [np.column_stack([RECALL_STEPS, each[0, :, class_id, 0].clip(0)]) for each in precisions]
            charts.append(chart(lines, class_name, xlim=(0, 1), ylim=(0, 1), xlabel='Recall', ylabel='Precision'))
    yield '<h2>Precision and recall</h2><p>At an IoU of 0.5.</p>'
    yield row(charts)


def _by_time_and_events(runs: Sequence[Analysis], names: Sequence[str]) -> Iterator[str]:
    yield "<h2>mAP by time since the recording's start</h2><p>A memory is empty at the start.</p>"
    yield _chart_and_table([by_range(run.by_time) for run in runs], SECONDS, 'Seconds', names)
    yield '<h2>mAP by events in the box</h2>'
    if any(run.by_events.label_counts.any() for run in runs):
        yield '<p>An object at rest makes few events, and is found only by a memory. '
        yield 'In a stored picture, each pixel that differs from the background counts as an event.</p>'
        yield _chart_and_table([by_range(run.by_events) for run in runs], EVENT_COUNTS, 'Events', names)
    else:
        yield '<p>The recordings were not found. Give their folder with <code>--data</code>.</p>'


def _chart_and_table(
    results: Sequence[list[tuple[float, int]]], starts: Sequence[float], unit: str, names: Sequence[str]
) -> str:
    """Show the mAP of each run in each range that has labels. ``results`` are those of ``by_range``."""
    titles = [f'{low:g}\N{EN DASH}{high:g}' for low, high in pairwise(starts)]
    titles.append(f'{starts[-1]:g}+')
    ticks: list[str] = []
    rows = []
    points_of_runs: list[list[tuple[int, float]]] = [[] for _ in results]
    for number, title in enumerate(titles):
        in_range = [result[number] for result in results]
        most_labels = max(count for _, count in in_range)
        if not most_labels:
            continue
        for points, (score, count) in zip(points_of_runs, in_range):
            if count:
                points.append((len(ticks), score))
        ticks.append(title)
        cells = [score_cell(score) for score, _ in in_range]
        rows.append([title, most_labels, *cells])
    lines = [np.array(points) for points in points_of_runs]
    drawn = chart(lines, '', ticks, ylim=(0, 1), xlabel=unit, ylabel='mAP')
    return row([drawn, table([unit, 'Labels', *names], rows)])


def _confusions(runs: Sequence[Analysis], names: Sequence[str]) -> Iterator[str]:
    yield '<h2>Confusion</h2>'
    yield f'<p>Of detections with a score of {runs[0].threshold:g} or more, at an IoU of {MATCHING_IOU}.</p>'
    yield row(_confusion(run, name) for run, name in zip(runs, names) if len(run.classes) <= MOST_DRAWN_CLASSES)


def _confusion(run: Analysis, name: str) -> str:
    classes = [escape(class_name) for class_name in run.classes]
    rows = [[true, *counts] for true, counts in zip([*classes, '<i>Background</i>'], run.confusion.tolist())]
    rows[-1][-1] = ''  # Background that is left alone cannot be counted.
    header = ['True &darr;, detected &rarr;', *classes, '<i>Missed</i>']
    return f'<div>{name}{table(header, rows)}</div>'


def _worst_frames(runs: Sequence[Analysis], names: Sequence[str]) -> Iterator[str]:
    yield '<h2>The worst frames</h2><p>Those with most errors at that score. Labels are thin and green.</p>'
    for run, name in zip(runs, names):
        yield f'<h3>{name}</h3>'
        if run.worst:
            yield row(_worst_frame(run, frame) for frame in run.worst)
        else:
            yield '<p>No errors.</p>'


def _worst_frame(run: Analysis, frame: WorstFrame) -> str:
    caption = f'{frame.recording} at {seconds_text(frame.seconds)}: '
    caption += f'{frame.missed} missed, {frame.errors - frame.missed} false'
    if frame.recording not in run.recordings:
        return f'<figure class="frame"><figcaption>{escape(caption)}</figcaption></figure>'
    picture, factor = enlarge(Frames(run.recordings[frame.recording]).picture(frame.time))
    for boxes, scores in ((frame.labels, None), (frame.detections, frame.detections['class_confidence'])):
        draw_boxes(picture, corners_of(boxes) * factor / frame.scale, boxes['class_id'], run.classes, scores)
    return figure(cv2.imencode('.png', picture)[1].tobytes(), 'png', caption, 'frame')


def _learning_curves(curves: Mapping[str, Curves]) -> Iterator[str]:
    legend = ' '.join(legend_name(number, name) for number, name in enumerate(curves))
    charts = []
    for key, title in _CURVE_TITLES.items():
        if any(key in each for each in curves.values()):
            lines = [np.array(each.get(key, []), float) for each in curves.values()]
            charts.append(chart(lines, title, xlabel='Step or epoch'))
    yield f'<h2>Learning curves</h2><p>{legend}</p>'
    yield row(charts)
