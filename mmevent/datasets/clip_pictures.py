"""Pictures of a clip as the model gets it."""

from typing import Any

import numpy as np
import torch

from mmevent.representations.geometry import map_corners
from mmevent.runtime.picture_input import PICTURE_LAYER
from mmevent.structures import CompactClip, swap_order
from mmevent.visualization.drawing import draw_boxes, draw_text, enlarge, frame_picture, seconds_text


def clip_pictures(inputs: torch.Tensor | CompactClip, sample: Any, score_threshold: float = 0.3) -> list[np.ndarray]:
    """Draw the frames of a packed clip or single frame as the model sees them, with labels and any predictions."""
    if isinstance(inputs, CompactClip):
        frames = inputs.render()
    elif inputs.ndim == 3:
        frames = inputs[None]
    else:
        frames = swap_order(inputs, sample.order)
    layers = None
    if 'input_layers' in sample:  # Those channels hold no events.
        if PICTURE_LAYER in sample.input_layers:
            layers = frames[:, sample.input_layers[PICTURE_LAYER]].cpu().numpy()
        frames = frames[:, : min(channels.start for channels in sample.input_layers.values())]
    pictures = []
    for number in range(sample.num_frames):
        picture, factor = enlarge(frame_picture(frames[number].cpu().numpy(), sample.polarity_layout))
        _draw_labels(picture, factor, sample, number, score_threshold)
        title = f'{sample.video_name}, frame {sample.start + number}'
        if sample.get('is_reversed'):
            seconds = (sample.frame_times[number] - sample.start_time) / 1e6
            title = f'{sample.video_name}, reversed, {seconds_text(seconds)}'
        if not sample.labelled[number]:
            title += ', unlabelled'
        draw_text(picture, title, (0, 0))
        if layers is not None:
            beside, _ = enlarge(frame_picture(layers[number, :-1], None))
            _draw_labels(beside, factor, sample, number, score_threshold)
            draw_text(beside, _describe_freshness(int(layers[number, -1].max())), (0, 0))
            picture = np.hstack([picture, beside])
        pictures.append(picture)
    return pictures


def _describe_freshness(freshness: int) -> str:
    if freshness:
        return f'picture, freshness {freshness}'
    return 'no picture'


def _draw_labels(picture: np.ndarray, factor: int, sample: Any, number: int, score_threshold: float) -> None:
    """Draw the labels and any predictions of one frame on its picture, which is enlarged by ``factor``."""
    labels = _of_frame(sample.gt_instances, number)
    draw_boxes(picture, labels['bboxes'] * factor, labels['labels'], sample.dataset['classes'])
    ignored = _of_frame(sample.ignored_instances, number)
    draw_boxes(picture, ignored['bboxes'] * factor, ignored['labels'] * 0, ['ignored'])
    if 'pred_instances' in sample:
        found = _of_frame(sample.pred_instances, number)
        confidences = found.get('confidences', found['scores'])
        shown = confidences >= score_threshold
        if 'scale_factor' in sample:  # A stock detector has undone only the scale.
            to_input = np.diag([*sample.scale_factor, 1])
        else:
            to_input = np.linalg.inv(sample.to_sensor)
        corners = map_corners(found['bboxes'][shown], to_input) * factor
        draw_boxes(picture, corners, found['labels'][shown], sample.dataset['classes'], confidences[shown])


def _of_frame(instances: Any, number: int) -> dict[str, np.ndarray]:
    if 'frame_inds' in instances:
        instances = instances[instances.frame_inds == number]
    return {name: values.cpu().numpy() for name, values in instances.items()}
