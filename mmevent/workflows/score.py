"""Scoring a folder of saved detections against a folder of labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmevent.evaluation.protocols import PROTOCOLS, ProtocolConfig, get_protocol
from mmevent.evaluation.saved_runs import RUN_FILE, SavedResults, read_run
from mmevent.evaluation.score_record import RUN_RECORD, read_record, record_beside, write_record, write_scores
from mmevent.evaluation.scoring import RecordingResult, score
from mmevent.evaluation.tracking_scores import TrackingTally
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.ledger import Ledger
from mmevent.utils.outputs import OutputGuard, protecting_inputs


@dataclass(frozen=True)
class FileScores:
    """What ``score_files`` found.

    Attributes:
        scores: Each score by its name, such as ``mAP``, ``AP_<class>`` or ``HOTA``.
        protocol: The name of the protocol, with any changes to it.
        num_recordings: How many recordings were scored.
        follows_run: Whether the labels were filtered and thinned as ``run.json`` says.
        provenance: What ``run.json`` says was tested, such as the checkpoint. ``labels`` names a model that made those.
        ledger: The boxes that could not be scored.
    """

    scores: dict[str, float]
    protocol: str
    num_recordings: int
    follows_run: bool
    provenance: dict[str, Any]
    ledger: Ledger

    def as_mapping(self) -> dict[str, Any]:
        """Give the scores, the protocol and the provenance in one flat mapping, as ``--json`` prints them."""
        return self.scores | dict(protocol=self.protocol) | self.provenance


@protecting_inputs()
def score_files(
    labels: str | Path,
    detections: str | Path,
    protocol: ProtocolConfig | None = None,
    *,
    classes: Sequence[str] | None = None,
    time_tolerance: int = 0,
    scale: float = 1,
    label_time_unit: str | None = None,
    ignore_run: bool = False,
    tracking: bool = False,
    metrics: str | Path | None = None,
    overwrite: bool = False,
) -> FileScores:
    """Score saved detections against labels, as ``mmevent score`` does. Files are paired by name.

    Args:
        labels: The folder of the label files.
        detections: The folder of the detections.
        protocol: A name, or a dict of rules. The default is that of the ``run.json`` beside the detections.
        classes: The names, in the order of their ids. The default is those of the run, or of the protocol.
        time_tolerance: Also match a label time with detections this many microseconds away.
        scale: Multiplies all boxes. It is 2 for files that are in half-resolution pixels.
        label_time_unit: The unit of the labels' times, if not microseconds: 's', 'ms' or 'ns'.
        ignore_run: Take the labels as they are, despite ``run.json``.
        tracking: Add HOTA, IDF1 and MOTA.
        metrics: A JSON file to save the scores in. Their record goes beside it, as ``<name>_record.json``.
        overwrite: Replace files that this function did not write. An input is never replaced.

    Returns:
        The scores, and how they came about.

    Example:
        >>> result = score_files('data/test', 'detections', 'coco')  # doctest: +SKIP
        >>> print(result.scores['mAP'])  # doctest: +SKIP
    """
    check_range('--scale', scale, 1e-3)
    guard = OutputGuard('score', overwrite=overwrite)
    if metrics:
        guard.check(Path(metrics), record_beside(metrics))
    run: dict[str, Any] = {}
    if not ignore_run:
        run = read_run(Path(detections)) or {}
    protocol = protocol or run.get('protocol')
    if protocol is None:
        raise InputError(f'Give --protocol: one of {", ".join(PROTOCOLS)}.')
    rules = get_protocol(protocol)
    results = SavedResults(Path(labels), Path(detections), run, label_time_unit, needs_start=rules.skip is not None)
    classes = results.class_names(classes or run.get('classes') or rules.classes)
    provenance = results.provenance(run)
    ledger = Ledger()
    tracks = TrackingTally(rules, len(classes[: rules.max_classes]), 'tracker' in provenance, ledger)

    def recordings() -> Iterator[RecordingResult]:
        """Both kinds of score take each recording while it is in memory."""
        for result in results:
            _scale(result, scale)
            if tracking:
                tracks.add(result)
            yield result

    scores = score(recordings(), classes, protocol, time_tolerance, ledger)
    name = scores.pop('protocol')
    if tracking:
        scores |= tracks.scores()
    found = FileScores(scores, name, len(results), bool(run), provenance, ledger)
    if metrics:
        options = dict(
            labels=labels,
            detections=detections,
            protocol=protocol,
            classes=classes,
            time_tolerance=time_tolerance,
            scale=scale,
            label_time_unit=label_time_unit,
            ignore_run=ignore_run,
            tracking=tracking,
        )
        _save(found, Path(metrics), Path(detections), options, guard)
    return found


def _save(found: FileScores, path: Path, detections: Path, options: dict[str, Any], guard: OutputGuard) -> None:
    """Write the scores and their record, with that of the test which saved the detections, if they have one."""
    folder = detections
    if not (folder / RUN_FILE).is_file():  # A dataset's part lies in a subfolder of its run.
        folder = detections.resolve().parent
    facts: dict[str, Any] = dict(seed=None, config=options, test=None)
    if found.follows_run and (folder / RUN_RECORD).is_file():
        test = read_record(folder / RUN_RECORD)
        facts.update(seed=test.get('seed'), test=test)
    guard.check(path, record_beside(path))
    write_scores(path, found.as_mapping(), guard)
    write_record(record_beside(path), found.as_mapping(), facts, guard)


def _scale(result: RecordingResult, scale: float) -> None:
    if scale != 1:
        for field in 'xywh':
            result.labels[field] *= scale
            result.detections[field] *= scale
