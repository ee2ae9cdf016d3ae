"""What self-training reports of its rounds."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmevent.workflows.self_training.training_data import TrainingData

_SHOWN_SCORES = ('mAP', 'mAP_50')


@dataclass(frozen=True)
class SelfTrainingRound:
    """One round of ``self_train``.

    Attributes:
        number: Round 0 trains on the existing labels alone.
        checkpoint: The model after its last step.
        label_root: The folder of the labels that it trained on. Round 0 has none.
        frames, boxes, ignored_boxes: How many of those labels the model of the round before made.
        scores: By name, on the frames of the validation set that a person labelled. Without any, it is empty.
    """

    number: int
    checkpoint: Path
    label_root: Path | None
    frames: int
    boxes: int
    ignored_boxes: int
    scores: dict[str, float]


def _main_scores(scores: dict[str, float]) -> dict[str, float]:
    """Choose mAP and AP50, or the first two scores of another metric."""
    names = [name for name in scores if name.rpartition('/')[2] in _SHOWN_SCORES] or list(scores)[:2]
    return {name.rpartition('/')[2]: scores[name] for name in names}


def describe_round(done: SelfTrainingRound) -> str:
    """Say what a round trained on, and what it scored."""
    labels = 'the existing labels'
    if done.number:
        labels += (
            f' and {done.frames:,} model-labelled frames, with {done.boxes:,} boxes and {done.ignored_boxes:,} ignored'
        )
    scores = ', '.join(f'{name} {value:.3f}' for name, value in _main_scores(done.scores).items())
    return f'Round {done.number}, on {labels}: {scores or "no score"}.'


def _what_was_scored(data: TrainingData) -> str:
    if data.real_frames is None:
        return 'The scores are those of the validation set.'
    if not data.real_frames:
        return (
            'No validation frame was labelled by a person, so there is no score, and nothing tells whether '
            'self-training has helped. Label some frames of a recording that is not trained on.'
        )
    line = f'The scores are on the {data.real_frames:,} validation frames that a person labelled.'
    if data.model_frames:
        line += f' {data.model_frames:,} model-labelled ones are left out.'
    if data.scores_training_data:
        line += ' Their recordings are trained on too, so the scores are too high, and cannot show what was gained.'
    return line


def closing_lines(done: Sequence[SelfTrainingRound], rounds: int, data: TrainingData, checkpoint: Path) -> list[str]:
    """Sum up all rounds, of the ``rounds`` after round 0 that were asked for."""
    lines = [describe_round(each) for each in done]
    if len(done) <= rounds:
        lines.append('No frame of the training set is left to label, so there was no further round.')
    lines.append(_what_was_scored(data))
    deciding = [_main_scores(each.scores).get('mAP', 0) for each in done]
    if max(deciding) > deciding[-1] and not data.scores_training_data:
        best = done[deciding.index(max(deciding))]
        lines.append(f'Round {best.number} has a higher mAP than the last. Its model is {best.checkpoint}.')
    lines.append(f'Wrote {checkpoint}. Next: mmevent infer {shlex.quote(str(checkpoint))} RECORDING --out DIR')
    return lines
