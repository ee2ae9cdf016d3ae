"""``mmevent labels auto``: a teacher looks at each recording, and the cleaner turns what it saw into a box file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from mmevent.datasets.label_checks import CLOCKS
from mmevent.events import Size
from mmevent.events.time_units import stated_unit
from mmevent.labels.frame_table import valid_text
from mmevent.labels.importing import check_classes
from mmevent.labels.recording_files import require_folder
from mmevent.utils.errors import InputError, check_choice, naming_errors, warn
from mmevent.utils.outputs import OutputGuard, make_output_folder, note_input, protecting_inputs
from mmevent.workflows.auto_label.cleaner import CleaningSettings
from mmevent.workflows.auto_label.job import Job, LabelledRecording
from mmevent.workflows.auto_label.next_steps import next_steps
from mmevent.workflows.auto_label.persons_labels import LabelFinder, check_label_root
from mmevent.workflows.auto_label.ranks import Rank, UnfinishedError, find_rank
from mmevent.workflows.auto_label.results import COMMAND, ResultFiles, check_classes_of_folder, write_class_list
from mmevent.workflows.auto_label.sources import SourceOptions, find_sources, root_of
from mmevent.workflows.auto_label.teacher import Teacher
from mmevent.workflows.auto_label.teachers import TeacherOptions, build_teacher

_NAMED_FAILURES = 5


@dataclass(frozen=True)
class AutoLabels:
    """What ``auto_label`` made. Where several processes share a job, each gets its own recordings.

    Attributes:
        recordings: What became of each recording.
        classes: The names of the classes, in the order of their ids.
        summary: The lines that the command prints after those of the recordings.
    """

    recordings: list[LabelledRecording]
    classes: list[str]
    summary: list[str]

    @property
    def paths(self) -> dict[str, Path]:
        """The box file of each recording, by its name."""
        return {recording.name: recording.path for recording in self.recordings}


@protecting_inputs()
def auto_label(
    recording: str | Path,
    out: str | Path,
    *,
    teacher: str | Path | Teacher,
    classes: Sequence[str] = (),
    period: int | None = None,
    config: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    device: str | None = None,
    look_at: str | None = None,
    detector_size: int | None = None,
    mirror: bool = True,
    backwards: bool = False,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    pictures: str | Path | None = None,
    fps: float | None = None,
    cleaning: Mapping[str, Any] | None = None,
    label_root: str | Path | None = None,
    label_time_unit: str | None = None,
    clock: str = 'auto',
    overwrite: bool = False,
    share_out: bool = True,
    on_written: Callable[[LabelledRecording], object] | None = None,
) -> AutoLabels:
    """Let a teacher label recordings, and write ordinary box files, as ``mmevent labels auto`` does.

    Calling it again resumes. If a recording cannot be labelled, the others are done before the error is raised.

    Args:
        recording: An event file or a folder of them. A picture detector also takes a video or a folder of pictures.
        out: The folder for each recording's ``<name>_bbox.npy``.
        teacher: 'motion', a picture detector, one of our checkpoints, or a ``Teacher`` of your own.
        classes: The names of the classes, in the order of their ids.
        period: Microseconds from one label to the next. The default is the teacher's.
        config: A file or a shipped name, for a checkpoint that does not describe its model.
        cfg_options: Settings of that model to change, by their dotted keys.
        device: Where a model runs. The default is a GPU if there is one.
        look_at: What a picture detector sees: 'pictures' or 'reconstruction'. The default is pictures if there are any.
        detector_size: The pixels along the shorter side of what a picture detector sees.
        mirror: Also look at the mirror image, which takes as long again.
        backwards: Also run a detector of ours backwards in time. It suits one that was trained on reversed clips.
        sensor_size, time_unit, camera: What a file leaves open, as for ``open_events``.
        pictures: A video or other pictures of one recording. The default is its own, as ``pictures_of`` finds them.
        fps: The rate of those ``pictures``, or of a plain video or folder of pictures.
        cleaning: Changes to the teacher's settings of the cleaner, such as ``dict(ignore_below=0.8)``.
        label_root: The folder of a person's labels, if they do not lie beside the recordings.
        label_time_unit: The unit of the times in a person's labels, if not microseconds.
        clock: That of a person's labels and of the results, where events have two: 'auto', 'file' or 'shifted'.
        overwrite: Replace a model's labels of other classes, or of another recording of the same name. A person's
            labels are never replaced.
        share_out: Under torchrun, Slurm or MPI, label only this process's share of the recordings.
        on_written: Is called as soon as each recording is done.

    Returns:
        The box files, and a summary.

    Example:
        >>> made = auto_label('road.aedat4', 'labels', teacher='motion', classes=['car'])  # doctest: +SKIP
        >>> boxes = read_boxes(made.paths['road'])  # doctest: +SKIP
    """
    given = Path(recording).expanduser()
    out = Path(out).expanduser()
    check_classes(classes)
    check_choice('--clock', clock, CLOCKS)
    stated_unit(label_time_unit, 'label_time_unit')
    for name in cleaning or ():
        check_choice('--cleaning', name, [field.name for field in fields(CleaningSettings)])
    if label_root is not None:
        label_root = require_folder(Path(label_root).expanduser(), 'Check --label-root.')
    sources = find_sources(given)
    options = SourceOptions(period, sensor_size, time_unit, camera, pictures, fps)
    options.check(sources)
    if label_root is not None:
        check_label_root(label_root, sources)
    for path in sources.values():
        note_input(path)  # The first result is written before the last of these is read.
    rank = find_rank() if share_out else Rank()
    wishes = TeacherOptions(classes, config, cfg_options, device, look_at, detector_size, mirror, backwards)

    own_sources = rank.share_of(sources)
    with rank.at_work(out):
        teacher = _teacher_for(teacher, wishes, rank)
        for name, value in teacher.reader_options.items():
            if getattr(options, name) is None:
                options = replace(options, **{name: value})
        job = Job(
            teacher=teacher,
            cleaning=replace(teacher.cleaning, **(cleaning or {})),
            options=options,
            root=root_of(given, sources),
            label_root=label_root,
            label_time_unit=label_time_unit,
            clock=clock,
            overwrite=overwrite,
            guard=OutputGuard(COMMAND, overwrite=True),
            finder=LabelFinder(),
            is_alone=rank.total == 1,
        )
        results = _prepare_folder(job, out, sources, own_sources)
        recordings = _label_all(job, own_sources, results, on_written)

    summary = []
    if rank.total > 1:
        summary.append(f'Process {rank.number} of {rank.total} had {len(own_sources)} of {len(sources)} recordings.')
    if rank.number == 0:
        summary += next_steps(given, sources, out, options, label_time_unit)
    _question_kept(recordings, out)
    return AutoLabels(recordings, list(teacher.classes), [valid_text(line) for line in summary])


def _teacher_for(teacher: str | Path | Teacher, wishes: TeacherOptions, rank: Rank) -> Teacher:
    if isinstance(teacher, Teacher):
        if wishes.classes and list(wishes.classes) != list(teacher.classes):
            raise InputError(f'classes={wishes.classes!r}, but the teacher has {teacher.classes!r}. Leave out classes.')
        return teacher
    name = str(teacher)
    needs_torch = name.lower() != 'motion' and not name.lower().endswith('.onnx')
    if needs_torch and wishes.device is None:
        wishes = replace(wishes, device=rank.gpu())
    return build_teacher(name, wishes)


def _prepare_folder(job: Job, out: Path, names: Iterable[str], own_names: Iterable[str]) -> dict[str, ResultFiles]:
    """Find what ``out`` has of each recording, and give it the list of classes."""
    results = {name: ResultFiles(out / name, job.finder) for name in names}
    make_output_folder(out)
    if check_classes_of_folder(out, results, job.teacher.classes, job.label_time_unit, job.overwrite):
        for name in own_names:
            results[name].remove()
    write_class_list(out, job.teacher.classes, job.overwrite)
    return results


def _label_all(
    job: Job,
    sources: Mapping[str, Path],
    results: Mapping[str, ResultFiles],
    on_written: Callable[[LabelledRecording], object] | None,
) -> list[LabelledRecording]:
    """Label each recording, and go on after one that cannot be read."""
    recordings = []
    failures = {}
    for number, (name, path) in enumerate(sources.items(), 1):
        try:
            with naming_errors(path):
                labelled = job.label(name, path, results[name], valid_text(f'{name} ({number} of {len(sources)})'))
        except InputError as error:
            if len(results) == 1:
                raise
            failures[name] = error
            warn(f'{name} is not labelled. {error}')
            continue
        recordings.append(labelled)
        if on_written is not None:
            on_written(labelled)
    if failures:
        names = ', '.join(list(failures)[:_NAMED_FAILURES])
        if len(failures) > _NAMED_FAILURES:
            names += ' and others'
        first = next(iter(failures.values()))
        raise UnfinishedError(
            f'{len(failures)} of {len(sources)} recordings could not be labelled: {names}. The same command tries '
            f'them again, and keeps what is done. The first cause: {first}'
        ) from first
    return recordings


def _question_kept(recordings: Sequence[LabelledRecording], out: Path) -> None:
    kept = [recording.path for recording in recordings if recording.outcome == 'kept']
    if kept:
        warn(
            f"{out} has a person's labels for {len(kept)} of {len(recordings)} recordings, such as {kept[0].name}. "
            f'They are never replaced. To label their other frames, give another --out, with --label-root {out}.'
        )
