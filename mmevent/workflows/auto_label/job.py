"""Labelling one recording: the teacher's passes, the cleaner, and the files."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mmevent.labels.boxes import is_ignored
from mmevent.labels.empty_frames import EmptyFrames
from mmevent.labels.frame_table import valid_text
from mmevent.labels.model_labels import Labeller, LabelRecord, Labels, read_label_files, read_record
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import OutputGuard, reading_earlier_results
from mmevent.workflows.auto_label.cleaner import CleaningSettings, RealLabels, clean
from mmevent.workflows.auto_label.journal import Journal, open_journal
from mmevent.workflows.auto_label.persons_labels import (
    LabelFinder,
    PersonsLabels,
    question_passed_over,
    read_persons_labels,
)
from mmevent.workflows.auto_label.progress import showing_progress
from mmevent.workflows.auto_label.results import ResultFiles, digest_of_boxes, digest_of_empty_frames
from mmevent.workflows.auto_label.sources import SourceOptions, content_checksums, open_source
from mmevent.workflows.auto_label.teacher import Source, Teacher
from mmevent.workflows.auto_label.unseen_regions import with_unseen_regions


@dataclass(frozen=True)
class LabelledRecording:
    """What became of one recording.

    Attributes:
        name: The recording's name.
        path: Its box file in the output folder.
        outcome: 'labelled', 'up to date' if an earlier job had done the same, or 'kept' for a person's file.
        summary: The lines that the command prints for it.
    """

    name: str
    path: Path
    outcome: str
    summary: list[str]


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


@dataclass
class Job:
    """All that the recordings of one call share. The names are those of ``auto_label``.

    Attributes:
        root: The folder in which the names of the recordings begin.
        guard: It protects the inputs. Whose a file is, the record tells.
        is_alone: Whether this is the only process of the job.
    """

    teacher: Teacher
    cleaning: CleaningSettings
    options: SourceOptions
    root: Path
    label_root: Path | None
    label_time_unit: str | None
    clock: str
    overwrite: bool
    guard: OutputGuard
    finder: LabelFinder
    is_alone: bool

    def label(self, name: str, path: Path, files: ResultFiles, title: str) -> LabelledRecording:
        """Label one recording, as far as that has not been done."""
        if files.may_be_a_persons():
            return _kept(name, files)
        source = open_source(name, path, self.options)
        persons = self._persons_labels(source, files)
        earlier = files.own_record()
        if earlier is not None and files.found is not None and _is_only_copy(earlier, persons):
            return _kept(name, files)

        _refuse_doubtful_unit(source)
        description = json.loads(json.dumps(self.teacher.describe(source), default=str))
        times = np.asarray(self.teacher.times(source), np.int64)
        if not len(times):
            raise InputError(f'{path} has nothing for the teacher to look at. Move it away.')
        content = _digest(content_checksums(source))
        looking = self._looking_key(content, description, times)
        labeller = self._labeller(source, description, persons, content, looking)
        if earlier is not None and files.is_whole:
            if earlier.labeller.details.get('job') == labeller.details['job']:
                return LabelledRecording(name, files.boxes, 'up to date', [f'{_counts(files)} It was up to date.'])
            self._refuse_another_recording(earlier.labeller, labeller, files)

        with open_journal(files.boxes, looking) as journal:
            real = _for_cleaner(persons, times)
            remarks = []
            if not persons.labels.empty.everywhere and not real.overrule(times).all():
                remarks = self._look(source, times, journal, title)
            labels, model_times = self._cleaned(source, journal, persons, real)
            files.look_again()  # A person may have been at work meanwhile.
            if files.may_be_a_persons():
                return _kept(name, files)
            files.write(labeller, labels, model_times, self.guard)
        summary = [_counts(files), *remarks, *persons.remarks, *_losses(source)]
        return LabelledRecording(name, files.boxes, 'labelled', [valid_text(line) for line in summary])

    def _persons_labels(self, source: Source, files: ResultFiles) -> PersonsLabels:
        folder = self.label_root or self.root
        box_file = self.finder.box_file(folder / source.name)
        # The labels that are to be replaced are no source, even where they lie beside the events.
        if box_file is not None and box_file.resolve() == files.boxes.resolve():
            box_file = None
        persons = read_persons_labels(source, box_file, folder, self.teacher.classes, self.label_time_unit, self.clock)
        if self.label_root is not None:
            beside = self.finder.box_file(self.root / source.name)
            if beside is not None and beside.resolve() != files.boxes.resolve():
                question_passed_over(beside, persons.labels, self.label_root, self.label_time_unit)
        return persons

    def _looking_key(self, content: str, description: object, times: np.ndarray) -> str:
        """Give a digest of all that decides what the teacher sees."""
        options = asdict(self.options) | dict(pictures=None)  # The content of those counts, and not their place.
        teacher = [description, list(self.teacher.classes), list(self.teacher.views)]
        return _digest(content, options, teacher, times.tolist())

    def _labeller(
        self, source: Source, description: dict[str, object], persons: PersonsLabels, content: str, looking: str
    ) -> Labeller:
        cleaning = asdict(self.cleaning)
        real = [digest_of_boxes(persons.labels.boxes), digest_of_empty_frames(persons.labels.empty), persons.shift]
        details: dict[str, object] = dict(
            made_by='mmevent labels auto',
            source=str(source.path.absolute()),
            size=source.size,
            teacher=description,
            cleaning=cleaning,
            content=content,
            job=_digest(looking, cleaning, real),
        )
        if source.events is None and source.pictures is not None:
            details['video'] = dict(
                fps=self.options.fps, pictures=len(source.pictures), last_time=int(source.pictures.times[-1])
            )
        teacher = str(description.get('teacher', type(self.teacher).__name__))
        looks_at = str(description.get('looks_at', 'the recording'))
        return Labeller(teacher, looks_at, list(self.teacher.classes), persons.clock, details)

    def _refuse_another_recording(self, earlier: Labeller, labeller: Labeller, files: ResultFiles) -> None:
        """Keep the labels of a recording from being replaced by those of another one that has its name."""
        before = earlier.details.get('source', '')
        is_same_place = Path(before).resolve() == Path(labeller.details['source']).resolve()
        if not (self.overwrite or is_same_place or earlier.details.get('content') == labeller.details['content']):
            raise InputError(f'{files.boxes} has the labels of {before}. Choose another --out, or pass --overwrite.')

    def _look(self, source: Source, times: np.ndarray, journal: Journal, title: str) -> list[str]:
        """Run what is left of each pass. Give lines that say what became of earlier work."""
        views = self.teacher.views
        total = len(views) * len(times)
        done_before = sum(journal.count_done(view, times) for view in views)
        with showing_progress(title, total, self.is_alone) as report:
            for number, view in enumerate(views):
                done = journal.count_done(view, times)
                if done == len(times):
                    continue
                for sighting in self.teacher.look(source, view, done):
                    journal.add(view, sighting)
                    report(number * len(times) + journal.count_done(view, times))
        if journal.was_of_another_job:
            return ['The teacher, its settings or the input had changed, so the teacher began again.']
        if done_before:
            return [f'An earlier job had done {100 * done_before // total}% of the looking.']
        return []

    def _cleaned(
        self, source: Source, journal: Journal, persons: PersonsLabels, real: RealLabels
    ) -> tuple[Labels, np.ndarray]:
        """Give all labels on the clock of the results, and the times of those that are the model's."""
        seen = journal.times()
        seen = seen[~real.overrule(seen)]
        if persons.labels.empty.everywhere or not len(seen):
            if not (len(persons.labels.times) or persons.labels.empty.everywhere):
                raise InputError(f'The teacher could look at no frame of {source.path}. Copy it again.')
            return persons.labels, seen[:0]
        passes = {view: journal.sightings(view) for view in self.teacher.views}
        boxes = clean(passes, source.size, self.cleaning, real, source.ledger)
        if not np.isin(boxes['t'][~is_ignored(boxes)], seen).any():
            _question_finding_nothing(source, len(np.setdiff1d(seen, boxes['t'])))
        boxes = with_unseen_regions(boxes, self.teacher.unseen(source), seen, len(self.teacher.classes), source.ledger)
        boxes['t'] -= persons.shift
        seen -= persons.shift
        empty = np.setdiff1d(np.union1d(seen, persons.labels.empty.times), boxes['t'])
        return Labels(boxes, EmptyFrames(empty)), seen


def _refuse_doubtful_unit(source: Source) -> None:
    """In a wrong unit, the teacher would look at a thousand times the frames, and find nothing in them."""
    if source.events is not None and source.events.unit_doubt():
        raise InputError(
            f'{source.path} gets no labels, since its time unit was guessed, and {source.events.unit_doubt()}. '
            'State the unit with --time-unit s, ms, us or ns.'
        )


def _question_finding_nothing(source: Source, empty_count: int) -> None:
    """Warn that a recording becomes background."""
    warn(
        f'The teacher is sure of no object in {source.path}, so {empty_count:,} frames are declared empty, and would '
        'be trained as background. If it has objects, try another --teacher.'
    )


def _for_cleaner(persons: PersonsLabels, times: np.ndarray) -> RealLabels:
    """Put a person's labels on the file's clock. Each takes the place of the teacher's time that is nearest to it."""
    boxes = persons.labels.boxes.copy()
    boxes['t'] += persons.shift
    reach = 0
    if len(times) > 1:
        reach = (int(np.median(np.diff(times))) - 1) // 2
    return RealLabels(boxes, persons.labels.times + persons.shift, reach)


def _is_only_copy(earlier: LabelRecord, persons: PersonsLabels) -> bool:
    """Whether an earlier result holds a person's frames that are no longer where they were copied from."""
    if earlier.labeller.details['written'].get('is_all_labelled') and not persons.labels.empty.everywhere:
        return True
    return not np.isin(earlier.person_times, persons.labels.times).all()


def _kept(name: str, files: ResultFiles) -> LabelledRecording:
    path = files.found or files.boxes
    line = f"{path}: left as it is, since it may hold a person's labels."
    return LabelledRecording(name, path, 'kept', [valid_text(line)])


@reading_earlier_results()
def _counts(files: ResultFiles) -> str:
    """Say what the model has labelled in the written files."""
    record = read_record(files.boxes)
    assert record is not None
    boxes = read_label_files(files.boxes).boxes
    boxes = boxes[np.isin(boxes['t'], record.model_times)]
    ignored = int(is_ignored(boxes).sum())
    empty = len(np.setdiff1d(record.model_times, boxes['t']))
    line = (
        f'{files.boxes}: {len(boxes) - ignored:,} boxes and {ignored:,} ignored ones on {len(record.model_times):,} '
        f'frames, of which {empty:,} are empty, {record.labeller}.'
    )
    if not len(record.model_times):
        line = f'{files.boxes}: a person has labelled it in full, so it has only their labels.'
    elif len(record.person_times):
        line += f" {len(record.person_times):,} further frames have a person's labels."
    return valid_text(line)


def _losses(source: Source) -> Sequence[str]:
    ledgers = [part.ledger for part in (source, source.events, source.pictures) if part is not None]
    return [line for ledger in ledgers for line in ledger.summary()]
