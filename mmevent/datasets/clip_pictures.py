"""Pictures of a clip as the model gets it."""

from typing import Any

import numpy as np
import torch

from mmevent.representations.geometry import map_corners
from mmevent.structures import CompactClip, swap_order
from mmevent.visualization.drawing import draw_boxes, draw_text, enlarge, frame_picture


def clip_pictures(inputs: torch.Tensor | CompactClip, sample: Any, score_threshold: float = 0.3) -> list[np.ndarray]:
    """The frames of a packed clip or single frame as the model sees them, with labels and any predictions."""
    if isinstance(inputs, CompactClip):
        frames = inputs.render()
    else:
        frames = inputs[None] if inputs.ndim == 3 else swap_order(inputs, sample.order)
    pictures = []
    for number in range(sample.num_frames):
        picture, factor = enlarge(frame_picture(frames[number].cpu().numpy(), sample.polarity_layout))
        labels = _of_frame(sample.gt_instances, number)
        draw_boxes(picture, labels['bboxes'] * factor, labels['labels'], sample.dataset['classes'])
        ignored = _of_frame(sample.ignored_instances, number)
        draw_boxes(picture, ignored['bboxes'] * factor, ignored['labels'] * 0, ['ignored'])
        if 'pred_instances' in sample:
            found = _of_frame(sample.pred_instances, number)
            confidences = found.get('confidences', found['scores'])
            shown = confidences >= score_threshold
            # A stock detector has undone only the scale.
            to_input = (
                np.diag([*sample.scale_factor, 1]) if 'scale_factor' in sample else np.linalg.inv(sample.to_sensor)
            )
            corners = map_corners(found['bboxes'][shown], to_input) * factor
            draw_boxes(picture, corners, found['labels'][shown], sample.dataset['classes'], confidences[shown])
        note = '' if sample.labelled[number] else ', unlabelled'
        draw_text(picture, f'{sample.video_name}, frame {sample.start + number}{note}', (0, 0))
        pictures.append(picture)
    return pictures


def _of_frame(instances: Any, number: int) -> dict[str, np.ndarray]:
    if 'frame_inds' in instances:
        instances = instances[instances.frame_inds == number]
    return {name: values.cpu().numpy() for name, values in instances.items()}
