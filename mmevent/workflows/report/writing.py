"""From folders of detections and work dirs to the report's file."""

import os
from collections.abc import Sequence
from pathlib import Path

from mmevent.evaluation.protocols import ProtocolConfig, get_protocol, protocol_name
from mmevent.evaluation.saved_runs import RUN_FILE, SavedResults, read_run
from mmevent.labels.recording_files import require_folder
from mmevent.utils.errors import InputError, check_range, warn
from mmevent.utils.outputs import OutputGuard, progress_bar, protecting_inputs, write_text
from mmevent.workflows.report.analysis import Analysis
from mmevent.workflows.report.curves import Curves, log_files, read_curves
from mmevent.workflows.report.page import render_page
from mmevent.workflows.report.recording_frames import find_recordings


@protecting_inputs()
def write_report(
    folders: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    work_dirs: Sequence[str | Path] = (),
    labels: str | Path | None = None,
    data: str | Path | None = None,
    protocol: ProtocolConfig | None = None,
    classes: Sequence[str] | None = None,
    score_threshold: float = 0.3,
    label_time_unit: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one HTML page on saved detections, as ``mmevent report`` does.

    Args:
        folders: Folders of detections, which are compared, and work dirs, whose learning curves are added.
        out: The page to write.
        work_dirs: Further work dirs.
        labels: The folder of the labels. The default is those that were saved with each run.
        data: The dataset, if it has moved since the run.
        protocol: A name, or a dict of rules. The default is the run's, or else 'coco'.
        classes: The names, in the order of their ids. The default is those of the run, or of the protocol.
        score_threshold: The least score of the detections whose errors are shown.
        label_time_unit: The unit of the labels' times, if not microseconds: 's', 'ms' or 'ns'.
        overwrite: Replace a file that this function did not write. An input is never replaced.

    Returns:
        The path of the page.

    Example:
        >>> write_report(['detections', 'work_dirs/demo'], 'report.html')  # doctest: +SKIP
    """
    check_range('--score-thr', score_threshold, 0, 1)
    if isinstance(folders, str | Path):
        folders = [folders]
    out = Path(out)
    given = [require_folder(Path(folder)) for folder in folders]
    trained = [folder for folder in given if log_files(folder)]
    sign_of_detections = '*_bbox.*' if labels else RUN_FILE  # A work dir may hold detections too.
    tested = [folder for folder in given if folder not in trained or any(folder.glob(sign_of_detections))]

    runs = []
    for name, folder in _names(tested).items():
        runs.append(_open_run(name, folder, labels, data, protocol, classes, score_threshold, label_time_unit))
    curves = _read_all_curves(trained + [Path(folder) for folder in work_dirs])
    analyses = [analysis for analysis, _ in runs]
    for other in analyses[1:]:
        if tuple(other.classes) != tuple(analyses[0].classes):
            raise InputError(f'{other.name} and {analyses[0].name} have other classes. Report on each by itself.')
    # The inputs are known by now, and the long work is still to come.
    with OutputGuard('report', overwrite=overwrite).writing(out):
        for analysis, results in runs:
            _analyse(analysis, results)
        _question_comparison(analyses)
        write_text(out, render_page(analyses, curves))
    return out


def _names(folders: list[Path]) -> dict[str, Path]:
    """Give each folder a name that is as short as still tells it from the others."""
    paths = list(dict.fromkeys(folder.resolve() for folder in folders))
    if len({path.name for path in paths}) == len(paths):
        return {path.name: path for path in paths}
    above = os.path.commonpath([path.parent for path in paths])
    return {path.relative_to(above).as_posix(): path for path in paths}


def _open_run(
    name: str,
    folder: Path,
    labels: str | Path | None,
    data: str | Path | None,
    protocol: ProtocolConfig | None,
    classes: Sequence[str] | None,
    score_threshold: float,
    label_time_unit: str | None,
) -> tuple[Analysis, SavedResults]:
    """Make an empty analysis of one folder of detections, and open the results that will fill it."""
    run = read_run(folder) or {}
    if not run and labels is None:
        raise InputError(f'{folder} has no {RUN_FILE} from `mmevent test --out`. Give its labels with --labels GT_DIR.')
    protocol = protocol or run.get('protocol') or 'coco'
    rules = get_protocol(protocol)
    results = SavedResults(Path(labels or run.get('label_folder', folder / 'labels')), folder, run, label_time_unit)
    classes = results.class_names(classes or run.get('classes') or rules.classes)
    entries = run.get('recordings', {})
    if not any('part' in entry for entry in entries.values()):  # Each part counts max_classes in its own order.
        classes = classes[: rules.max_classes]
    if not any(entry.get('origin') for entry in entries.values()):
        data = data or labels
    recordings = find_recordings(entries, Path(data) if data else None)
    facts = dict(protocol=protocol_name(protocol), recordings=len(results), **results.provenance(run))
    return Analysis(name, classes, rules, facts, score_threshold, recordings), results


def _analyse(analysis: Analysis, results: SavedResults) -> None:
    with analysis.ledger.deferred(), progress_bar(analysis.name, len(results)) as report:
        for done, result in enumerate(results, 1):
            analysis.add(result)
            report(done)


def _question_comparison(analyses: Sequence[Analysis]) -> None:
    for other in analyses[1:]:
        first = analyses[0]
        if other.rules != first.rules or (other.by_area.label_counts != first.by_area.label_counts).any():
            warn(f'{other.name} and {first.name} are scored on other labels, so their scores do not compare.')


def _read_all_curves(work_dirs: list[Path]) -> dict[str, Curves]:
    found = {}
    for name, folder in _names(work_dirs).items():
        curves = read_curves(folder)
        if curves:
            found[name] = curves
        else:
            warn(f'{name} holds no log of training. A loss is logged every 50 steps.')
    return found
