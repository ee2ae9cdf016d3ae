"""The score of reconstructed pictures."""

from typing import Any

import numpy as np
from mmdet.registry import METRICS

from mmevent.evaluation.clip_metric import ClipMetric
from mmevent.structures.layer_data import TARGET_PICTURE
from mmevent.utils.errors import InputError
from mmevent.visualization.tones import grey_picture


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Give Pearson's correlation of two pictures' pixels, or 0 if one is flat."""
    if first.min() == first.max() or second.min() == second.max():
        return 0.0
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])


@METRICS.register_module()
class ReconstructionMetric(ClipMetric):
    """Correlates each frame's reconstruction, as it is shown, with the picture of ``LoadTargetPictures``.

    ``correlation`` is the mean over all frames, and ``first_correlation`` over the first frame of each recording.
    Events do not tell the overall brightness or contrast, so a flat grey often beats a good picture on MSE and SSIM.

    Args:
        collect_device, prefix: As in ``ClipMetric``.

    Example:
        >>> val_evaluator = dict(type='ReconstructionMetric')
    """

    def clip_result(self, sample: dict[str, Any]) -> list[float]:
        if TARGET_PICTURE not in sample.get('layers', ()) or 'log_brightness' not in sample.get('pred_frames', ()):
            raise InputError('ReconstructionMetric needs a Reconstructor, and LoadTargetPictures in the pipeline.')
        height, width = sample['img_shape']
        made = sample['pred_frames']['log_brightness'][:, :height, :width].numpy()
        wanted = sample['layers'][TARGET_PICTURE][:, :height, :width].cpu().numpy()
        return [correlation(grey_picture(picture), target) for picture, target in zip(made, wanted, strict=True)]

    def score_recordings(self, results: dict[str, list[Any]]) -> dict[str, Any]:
        recordings = [np.concatenate(clips) for clips in results.values()]
        return dict(
            correlation=float(np.concatenate(recordings).mean()),
            first_correlation=float(np.mean([scores[0] for scores in recordings])),
        )
