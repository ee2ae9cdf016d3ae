"""Taking labels that a model made into a simulation, so that its recordings say so too."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mmevent.io.pictures import Pictures
from mmevent.labels.formats.tool_labels import Drawn
from mmevent.labels.model_labels import ModelLabels, read_label_files
from mmevent.utils.errors import InputError
from mmevent.workflows.simulate.source_labels import LabelOptions, Labels

_ROUNDING = 500
"""How many microseconds a label may have moved to its picture's own time."""


def options_for(by_model: ModelLabels, options: LabelOptions) -> LabelOptions:
    """Add to the user's options what the record says about the labels."""
    labeller = by_model.labeller
    label_size = options.label_size
    if label_size is None and 'size' in labeller.details:
        label_size = tuple(labeller.details['size'])
    classes = options.classes or [name for name in labeller.classes if name not in options.skip]
    return replace(options, classes=classes, label_size=label_size, label_time_unit=None, clock=labeller.clock)


def check_clock(path: Path, by_model: ModelLabels, pictures: Pictures) -> None:
    """Refuse labels that were made while the pictures had other times, as with another ``--fps``."""
    video = by_model.labeller.details.get('video')
    if video is None or [video['pictures'], video['last_time']] == [len(pictures), pictures.times[-1]]:
        return
    remedy = 'Leave out --fps, as for `labels auto`'
    if video['fps'] is not None:
        remedy = f'Give --fps {video["fps"]:g}, as for `labels auto`'
    raise InputError(
        f'{path} was made for {video["pictures"]:,} pictures up to t={video["last_time"]} us, but {pictures.name} has '
        f'{len(pictures):,} up to t={pictures.times[-1]}. {remedy}, and check that both are of one video.'
    )


def name_classes(drawn: Drawn, by_model: ModelLabels) -> None:
    """Give each box the name that its id has in the record, so that ``--classes`` may have any order."""
    names = dict(enumerate(by_model.labeller.classes))
    drawn.boxes = [box._replace(label=names.get(box.label, box.label)) for box in drawn.boxes]  # type: ignore[arg-type]


def on_pictures(
    path: Path, by_model: ModelLabels, drawn: Drawn, labels: Labels, classes: list[str]
) -> ModelLabels | None:
    """Find the model's frames among ``labels``, which have been moved to the pictures' clock."""
    if not len(by_model.times):
        return None
    shift = min(drawn.seen) - read_label_files(path).times[0]
    stored = by_model.times + shift
    times = np.union1d(labels.boxes['t'], labels.empty_times)
    is_models = np.searchsorted(stored, times + _ROUNDING, 'right') > np.searchsorted(stored, times - _ROUNDING)
    labeller = replace(by_model.labeller.carried_on('mmevent simulate', classes), clock='file')
    return ModelLabels(labeller, times[is_models])
