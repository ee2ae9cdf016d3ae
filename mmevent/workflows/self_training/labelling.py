"""One round's labelling: the last round's model looks at the training set, and its boxes join the existing labels."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmengine.config import Config
from mmengine.dist import all_gather_object, get_rank, get_world_size, is_main_process

from mmevent.apis import StreamingDetector
from mmevent.labels.boxes import (
    concatenate_boxes,
    corners_of,
    is_ignored,
    read_boxes,
    split_by_time,
    write_boxes,
)
from mmevent.labels.class_lists import FILE_NAME
from mmevent.labels.empty_frames import EmptyFrames, declare_empty_frames
from mmevent.labels.model_labels import Labeller, Labels, write_record
from mmevent.utils.errors import warn
from mmevent.utils.ledger import Ledger
from mmevent.utils.outputs import make_output_folder, write_text
from mmevent.workflows.auto_label.checkpoint_teacher import CheckpointTeacher
from mmevent.workflows.auto_label.cleaner import NOT_FINITE, RealLabels, clean
from mmevent.workflows.auto_label.progress import showing_progress
from mmevent.workflows.auto_label.ranks import Rank
from mmevent.workflows.auto_label.teacher import Sighting, Source, View
from mmevent.workflows.self_training import consensus, second_opinion
from mmevent.workflows.self_training.training_data import TrainingData, TrainingRecording

LABELS = 'labels'
CANDIDATES = 'candidates'
_LEAST_SCORE = 0.02


def _shift_of(recording: TrainingRecording, period: int) -> int:
    """Give the time, from ``-period`` to 0, from which frames are counted so that one ends on the first label."""
    times = recording.labels.times
    if not len(times):
        return 0
    return -(-int(times[0]) % period)


class _AlignedTeacher(CheckpointTeacher):
    """A teacher whose frames end on the labels that a recording has, and not on the multiples of the period.

    It begins where the training stretch does, so that its memory holds nothing of a held-out stretch before it.
    """

    shifts: dict[str, int]
    starts: dict[str, int | None]

    def start(self, source: Source) -> int | None:
        return self.starts[source.name]

    def shift(self, source: Source) -> int:
        return self.shifts[source.name]


class Labelling:
    """Writes the labels that one round trains on. Each rank takes a share of the recordings.

    Args:
        cfg: The config of the model.
        weights: The checkpoint that teaches.
        data: The training set.
        folder: The round's folder, which gets the subfolders ``candidates`` and ``labels``.
        motion: Check the boxes against the teacher ``motion``, if that agrees with the existing labels.
        known_motion: What earlier rounds have found out with that teacher. This round adds to it.

    Attributes:
        ledger: After ``run``, what the cleaner dropped, ignored and made up on all ranks.
        remarks: After ``run``, sentences on how the labels were made.
    """

    def __init__(
        self,
        cfg: Config,
        weights: Path,
        data: TrainingData,
        folder: Path,
        motion: bool,
        known_motion: second_opinion.KnownMotion | None = None,
    ) -> None:
        detector = StreamingDetector(cfg, weights, score_threshold=_LEAST_SCORE)
        name = f'{weights.parent.name} of self-training'
        self._teacher = _AlignedTeacher(detector, name)
        self._teacher.shifts = {each.name: _shift_of(each, detector.frame_period) for each in data.recordings}
        self._teacher.starts = {each.name: each.span.start for each in data.recordings}
        self._period = detector.frame_period
        self._data = data
        self._folder = folder
        self._asks_motion = motion
        self._known_motion = known_motion or second_opinion.KnownMotion()
        self.ledger = Ledger()
        self.remarks: list[str] = []

    def _source(self, recording: TrainingRecording) -> Source:
        settings = self._teacher.detector.settings
        pictures = None
        if settings.picture_input is not None:
            pictures = settings.pictures_of(recording.events)
        events = recording.events
        return Source(recording.name, recording.path, events.size, events, pictures, ledger=Ledger(recording.path))

    def _existing(self, recording: TrainingRecording) -> RealLabels:
        return RealLabels(recording.labels.boxes, recording.labels.times, self._period // 2)

    def _times(self, recording: TrainingRecording) -> np.ndarray:
        if recording.events.first_time is None:
            return np.zeros(0, np.int64)
        events = recording.events
        times = self._teacher.times(Source(recording.name, recording.path, events.size, events))
        return times[recording.span.frames_within(times, recording.window)]

    def _open_times(self, recording: TrainingRecording) -> np.ndarray:
        """Give the times that the model is to label."""
        times = self._times(recording)
        if recording.is_held_out:
            return times[:0]
        return times[~self._existing(recording).overrule(times)]

    def run(self) -> Counter[str]:
        """Label all that is left. The result counts the 'frames', 'boxes' and 'ignored' boxes of all ranks.

        If no frame lacks labels, nothing is written.
        """
        paths = {each.name: each.path for each in self._data.recordings}
        own_names = Rank(get_rank(), get_world_size()).share_of(paths)
        own = [each for each in self._data.recordings if each.name in own_names]
        if not any(all_gather_object(any(len(self._open_times(each)) for each in own))):
            return Counter()
        usual = self._look_at_all(own)
        if self._asks_motion:
            self._asks_motion = self._motion_is_reliable(own)
        counts: Counter[str] = Counter(unlabelled=sum(len(self._open_times(each)) for each in own))
        for recording in own:
            counts.update(self._write(recording, usual))
        if is_main_process():
            for subfolders in self._data.subfolders:
                for subfolder in subfolders:
                    folder = make_output_folder(self._folder / LABELS / subfolder)
                    write_text(folder / FILE_NAME, ''.join(f'{name}\n' for name in self._data.classes))
        self.ledger.entries = sum(all_gather_object(self.ledger.entries), Counter())
        return sum(all_gather_object(counts), Counter())

    def _look_at_all(self, own: Sequence[TrainingRecording]) -> np.ndarray | None:
        """Find each recording's candidates. Give the model's usual scores, or None if it finds no labelled object."""
        found = [np.zeros((0, 2))]
        for number, recording in enumerate(own, 1):
            times = self._times(recording)
            if not len(times):
                continue
            path = self._candidate_file(recording)
            if not path.exists():
                write_boxes(path, self._look(recording, times, f'{recording.name} ({number} of {len(own)})'))
            found.append(consensus.scores_of_labelled(read_boxes(path), times, recording.labels.boxes))
        of_all_ranks = np.concatenate(all_gather_object(np.concatenate(found)))
        if not len(of_all_ranks):
            warn(
                f'The model of {self._teacher.name} finds none of the objects that it was trained on, so it labels '
                'nothing. Train it for more steps, and look at the labels with `mmevent browse`.'
            )
            return None
        return consensus.usual_scores(of_all_ranks, len(self._teacher.classes))

    def _try_motion(self, own: Sequence[TrainingRecording]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for recording in own:
            if len(self._times(recording)):
                counts += second_opinion.try_motion(self._source(recording), recording.labels.boxes, self._known_motion)
        return sum(all_gather_object(counts), Counter())

    def _motion_is_reliable(self, own: Sequence[TrainingRecording]) -> bool:
        if self._known_motion.trial is None:
            self._known_motion.trial = self._try_motion(own)
        counts = self._known_motion.trial
        is_reliable = second_opinion.is_reliable(counts)
        verdict = 'That is too poor, so the model labels alone.'
        if is_reliable:
            verdict = "So it checks the model's boxes. --no-motion turns that off."
        self.remarks.append(
            f'The teacher motion finds {counts["found"]:,} of {counts["objects"]:,} labelled objects, with '
            f'{counts["boxes"]:,} boxes. {verdict}'
        )
        return is_reliable

    def _candidate_file(self, recording: TrainingRecording) -> Path:
        return self._folder / CANDIDATES / f'{recording.name}.npy'

    def _look(self, recording: TrainingRecording, times: np.ndarray, title: str) -> np.ndarray:
        source = self._source(recording)
        views = self._teacher.views
        passes: list[list[Sighting]] = []
        with showing_progress(title, len(views) * len(times), get_world_size() == 1) as report:
            for view in views:
                sightings: list[Sighting] = []
                for sighting in self._teacher.look(source, view):
                    if sighting.time > times[-1]:
                        break
                    if sighting.time >= times[0]:
                        sightings.append(sighting)
                    report(len(passes) * len(times) + len(sightings))
                passes.append(sightings)
        for sightings in passes:
            self.ledger.enter(NOT_FINITE, sum(int((~np.isfinite(each.corners).all(1)).sum()) for each in sightings))
        return concatenate_boxes([consensus.average_passes(sightings) for sightings in zip(*passes)])

    def _cleaned(self, recording: TrainingRecording, usual: np.ndarray) -> np.ndarray:
        times = self._times(recording)
        boxes = consensus.smooth_along_tracks(read_boxes(self._candidate_file(recording)), times, usual)
        sightings = []
        for time, rows in zip(times.tolist(), split_by_time(boxes, times)):
            sightings.append(Sighting(time, corners_of(rows), rows['class_confidence'], rows['class_id']))
        settings = consensus.cleaning_for(usual)
        return clean({View(): sightings}, recording.events.size, settings, self._existing(recording), self.ledger)

    def _write(self, recording: TrainingRecording, usual: np.ndarray | None) -> dict[str, int]:
        """Write a recording's existing labels together with the model's, and count the model's."""
        boxes = recording.labels.boxes
        new_times = np.zeros(0, np.int64)
        if usual is not None:
            new_times = self._open_times(recording)
            if len(new_times):
                boxes = self._cleaned(recording, usual)
                if self._asks_motion:
                    source = self._source(recording)
                    boxes = second_opinion.check_with_motion(
                        boxes, source, new_times, self.ledger, self._known_motion, len(self._data.classes)
                    )
        times = np.union1d(recording.labels.times, new_times)
        if not len(times):
            return {}
        labels = Labels(boxes, EmptyFrames(np.setdiff1d(times, boxes['t'])))
        path = self._folder / LABELS / f'{recording.name}_bbox.npy'
        looks_at = self._teacher.describe(self._source(recording))['looks_at']
        details = dict(
            made_by='mmevent self-train', with_motion=self._asks_motion, earlier_labels=recording.labeller_words
        )
        labeller = Labeller(self._teacher.name, looks_at, self._data.classes, 'file', details)
        write_record(path, labeller, labels, np.union1d(recording.model_times, new_times))
        write_boxes(path, boxes)
        declare_empty_frames(path, labels.empty.times.tolist())
        ignored = is_ignored(boxes[np.isin(boxes['t'], new_times)])
        return dict(frames=len(new_times), boxes=int((~ignored).sum()), ignored=int(ignored.sum()))
