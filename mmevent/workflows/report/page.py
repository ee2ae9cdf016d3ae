"""The page. Names appear only in escaped HTML: never in a chart, where ``$`` and ``_`` would have a meaning."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import pairwise

import cv2
import numpy as np
from matplotlib.figure import Figure

from mmevent.evaluation.matching import RECALL_STEPS
from mmevent.evaluation.scoring import mean_precision, summarise
from mmevent.labels.boxes import corners_of
from mmevent.visualization.drawing import draw_boxes, enlarge
from mmevent.workflows.report.analysis import EVENT_COUNTS, MATCHING_IOU, SECONDS, Analysis, WorstFrame, by_range
from mmevent.workflows.report.curves import Curves
from mmevent.workflows.report.recording_frames import Frames

COLOURS = ('#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000', '#999999')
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


def _named(number: int, name: str) -> str:
    return f'<span style="color:{COLOURS[number % len(COLOURS)]}">&#9632;</span> {escape(name)}'


def _value(value: float) -> str:
    return '&ndash;' if value < 0 else f'{value:.4f}'


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The cells are HTML already."""
    body = ''.join(f'<tr><th>{name}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>' for name, *cells in rows)
    return f'<table><tr>{"".join(f"<th>{cell}</th>" for cell in header)}</tr>{body}</table>'


def _row(parts: Iterable[str]) -> str:
    return f'<div class="row">{"".join(parts)}</div>'


def _figure(content: bytes, kind: str, caption: str, style: str = '') -> str:
    source, caption = f'data:image/{kind};base64,{base64.b64encode(content).decode()}', escape(caption)
    return f'<figure class="{style}"><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'


def _chart(lines: Sequence[np.ndarray], caption: str, ticks: Sequence[str] = (), **settings: object) -> str:
    """Each line is (N, 2) points, in the colour of its run."""
    axes = (figure := Figure(figsize=(4.4 if ticks else 3.5, 2.7), layout='constrained')).subplots()
    for number, points in enumerate(lines):
        marker = 'o' if len(points) < 30 else None
        axes.plot(*np.reshape(points, (-1, 2)).T, color=COLOURS[number % len(COLOURS)], marker=marker, clip_on=False)
    if ticks:
        axes.set_xticks(range(len(ticks)), ticks, fontsize=8)
    axes.set(**settings)
    axes.spines[['top', 'right']].set_visible(False)
    axes.grid(alpha=0.3)
    figure.savefig(content := io.BytesIO(), format='svg')
    return _figure(content.getvalue(), 'svg+xml', caption)


def _scores(runs: Sequence[Analysis], names: Sequence[str]) -> Iterator[str]:
    tables = [run.by_area.precision() for run in runs]
    scores = [summarise(table, run.classes) for table, run in zip(tables, runs)]
    facts = dict.fromkeys(key for run in runs for key in run.facts)
    rows: list[list[str]] = [
        [key, *(_value(each[key]) for each in scores)] for key in scores[0] if key.startswith('mAP')
    ]
    rows += [[escape(key), *(escape(str(run.facts.get(key, ''))) for run in runs)] for key in facts]
    yield '<h2>Scores</h2>' + _table(['', *names], rows)
    for run, run_name in zip(runs, names):
        for line in run.ledger.summary():
            yield f'<p>{run_name}: {escape(line)}</p>'
    yield '<h2>AP by class and size</h2>'
    yield '<p>Small boxes are under 32&times;32 pixels, and large ones over 96&times;96.</p>'
    rows = [
        [escape(name), run_name, str(run.by_area.label_counts[number, 0])]
        + [_value(mean_precision(table[:, :, number, size])) for size in range(4)]
        for number, name in enumerate(runs[0].classes)
        for run, run_name, table in zip(runs, names, tables)
    ]
    yield _table(['Class', 'Run', 'Labels', 'All', 'Small', 'Medium', 'Large'], rows)
    yield '<h2>Precision and recall</h2><p>At an IoU of 0.5.</p>'
    limits = dict(xlim=(0, 1), ylim=(0, 1), xlabel='Recall', ylabel='Precision')
    yield _row(
        _chart([np.c_[RECALL_STEPS, table[0, :, number, 0].clip(0)] for table in tables], name, (), **limits)
        for number, name in enumerate(runs[0].classes[:MOST_DRAWN_CLASSES])
        if runs[0].by_area.label_counts[number, 0]
    )


def _ranged(
    results: Sequence[list[tuple[float, int]]], starts: Sequence[float], unit: str, names: Sequence[str]
) -> str:
    ranges = [*(f'{low:g}\N{EN DASH}{high:g}' for low, high in pairwise(starts)), f'{starts[-1]:g}+']
    used = [number for number in range(len(ranges)) if any(each[number][1] for each in results)]
    points = [[(x, each[number][0]) for x, number in enumerate(used) if each[number][1]] for each in results]
    rows = ([ranges[n], max(each[n][1] for each in results), *(_value(each[n][0]) for each in results)] for n in used)
    chart = _chart(list(map(np.array, points)), '', [ranges[n] for n in used], ylim=(0, 1), xlabel=unit, ylabel='mAP')
    return _row([chart, _table([unit, 'Labels', *names], rows)])


def _confusion(run: Analysis, name: str) -> str:
    names = list(map(escape, run.classes))
    rows = [[true, *counts] for true, counts in zip([*names, '<i>Background</i>'], run.confusion.tolist())]
    rows[-1][-1] = ''
    return f'<div>{name}{_table(["True &darr;, detected &rarr;", *names, "<i>Missed</i>"], rows)}</div>'


def _worst_frame(run: Analysis, frame: WorstFrame) -> str:
    caption = f'{frame.recording} at {frame.seconds:.2f} s: {frame.missed} missed, {frame.errors - frame.missed} false'
    if frame.recording not in run.recordings:
        return f'<figure class="frame"><figcaption>{escape(caption)}</figcaption></figure>'
    picture, factor = enlarge(Frames(run.recordings[frame.recording]).picture(frame.time))
    for boxes, scores in ((frame.labels, None), (frame.detections, frame.detections['class_confidence'])):
        draw_boxes(picture, corners_of(boxes) * factor / run.rules.scale, boxes['class_id'], run.classes, scores)
    return _figure(cv2.imencode('.png', picture)[1].tobytes(), 'png', caption, 'frame')


def _sections(runs: Sequence[Analysis]) -> Iterator[str]:
    names = [_named(number, run.name) for number, run in enumerate(runs)]
    yield from _scores(runs, names)
    yield "<h2>mAP by time since the recording's start</h2><p>A memory is empty at the start.</p>"
    yield _ranged([by_range(run.by_time) for run in runs], SECONDS, 'Seconds', names)
    yield '<h2>mAP by events in the box</h2>'
    if any(run.by_events.label_counts.any() for run in runs):
        yield '<p>An object at rest makes few events, and is found only by a memory. '
        yield 'In a stored picture, each pixel that differs from the background counts as an event.</p>'
        yield _ranged([by_range(run.by_events) for run in runs], EVENT_COUNTS, 'Events', names)
    else:
        yield '<p>The recordings were not found. Give their folder with <code>--data</code>.</p>'
    yield '<h2>Confusion</h2>'
    yield f'<p>Of detections with a score of {runs[0].threshold:g} or more, at an IoU of {MATCHING_IOU}.</p>'
    yield _row(_confusion(run, name) for run, name in zip(runs, names) if len(run.classes) <= MOST_DRAWN_CLASSES)
    yield '<h2>The worst frames</h2><p>Those with most errors at that score. Labels are thin and green.</p>'
    for run, name in zip(runs, names):
        yield f'<h3>{name}</h3>'
        yield _row(_worst_frame(run, frame) for frame in run.worst) if run.worst else '<p>No errors.</p>'


def _learning(curves: Mapping[str, Curves]) -> Iterator[str]:
    yield f'<h2>Learning curves</h2><p>{" ".join(map(_named, range(len(curves)), curves))}</p>'
    yield _row(
        _chart([np.array(each.get(key, []), float) for each in curves.values()], title, xlabel='Step or epoch')
        for key, title in _CURVE_TITLES.items()
        if any(key in each for each in curves.values())
    )


def render_page(runs: Sequence[Analysis], curves: Mapping[str, Curves]) -> str:
    head = '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    title = f'<title>Detection report</title><style>{_STYLE}</style><h1>Detection report</h1>'
    return '\n'.join(
        [head, title, *(_sections(runs) if runs else ()), *(_learning(curves) if curves else ()), '</html>']
    )
